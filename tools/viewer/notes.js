// What limits the report, and where it is from.
import { el, section } from "./dom.js";
import { counted } from "./format.js";

/** @param {Index} index @param {Process | null} process */
export function notesSection(index, process) {
  const boundary = process?.folds.find((fold) => fold.boundary)?.boundary;
  const notes = new Set([
    ...index.notes,
    ...index.unreadable.map((error) => `Left out: ${error}`),
    ...process?.notes ?? [],
    ...process?.charts?.gaps ?? [],
    boundary && !process.is_diff && `Folds were found, one each time that ${boundary}.`,
    process?.retries &&
    `Memory was tight: ${counted(process.retries, "allocation")} failed at first, and the ` +
      "allocator had to make room.",
  ]);
  const items = [...notes].flatMap((note) =>
    note && typeof note === "string" ? el("li", "", note) : []
  );
  return items.length > 0 && section("notes", "Notes", [], el("ul", "", ...items));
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
