// What limits the report, and where it is from.
import { el, folded, prose, section } from "./dom.js";
import { counted } from "./format.js";

/** How many of a process's notes stand beside its answer. They may be why it is wrong. */
export const LEADING_NOTES = 2;

/** @param {string[]} notes */
function noteList(notes) {
  return el("ul", "", ...notes.map((note) => el("li", "", ...prose(note))));
}

/** What is wrong with the whole recording comes before any answer. @param {Index} index */
export function caveats({ notes, unreadable }) {
  const [first, ...rest] = unreadable.map((error) => `Left out: ${error}`);
  return (notes.length > 0 || first) && el(
    "section",
    { id: "caveats", "aria-label": "What this report lacks" },
    noteList(first ? [...notes, first] : notes),
    rest.length > 0 && folded(`${rest.length} more left out`, () => [noteList(rest)]),
  );
}

/** @param {Process} process */
export function notesSection({ notes: own, folds, is_diff: isDiff, retries, charts }) {
  const notes = own.slice(LEADING_NOTES);
  const boundary = folds.find((fold) => fold.boundary)?.boundary;
  if (boundary && !isDiff) notes.push(`Folds were found, one each time that ${boundary}.`);
  if (retries) {
    notes.push(
      `Memory was tight: ${counted(retries, "allocation")} failed at first, and the allocator ` +
        "had to make room.",
    );
  }
  const gaps = charts?.gaps ?? [];
  const summary = "Some native frames in the charts have no names. A page that is written where " +
    "the program ran has them.";
  return notes.length + gaps.length > 0 && section(
    "notes",
    "Notes",
    [],
    noteList(notes),
    gaps.length > 0 && folded(summary, () => [noteList(gaps)]),
  );
}

/** @param {Index} index @param {Process | null} process */
export function footer(index, process) {
  const who = process?.program && `${process.program}, process ${process.pid} on ${process.host}`;
  const path = index.before ? `${index.before} → ${index.path}` : index.path;
  return el(
    "footer",
    "faint",
    [`vramtrace ${index.version}`, path, who].filter(Boolean).join(" · "),
  );
}
