// A job's ranks side by side.
import { headline } from "./answer.js";
import { button, cell, el, figure, meter, table } from "./dom.js";
import { digits, signed, size } from "./format.js";

/** @type {Record<string, string>} */
const DIFFERENCES = {
  out_of_memory: "ran out of memory",
  leaks_alone: "keeps what most do not",
  leaks_more: "keeps far more than most",
  exited: "exited while most were killed",
  killed: "was killed",
  behind: "finished fewer folds",
  unreadable: "could not be read",
  missing: "left no recording",
};

const MOST_RANKS = 8;

/** @param {Job} job @param {number} shown @param {(process: number) => void} choose */
export function jobSection(job, shown, choose) {
  const oddities = (/** @type {number} */ rank) =>
    new Set(job.differences.filter((one) => one.ranks.includes(rank)).map((one) => one.kind));
  const rows = job.ranks.map((rank) => ({ ...rank, kinds: [...oddities(rank.rank)] }))
    .sort((a, b) =>
      Number(b.process === shown) - Number(a.process === shown) ||
      b.kinds.length - a.kinds.length || b.kept - a.kept
    )
    .slice(0, MOST_RANKS)
    .sort((a, b) => a.rank - b.rank);
  const most = Math.max(1, ...rows.map((rank) => rank.kept));
  const body = rows.map(({ rank, process, peak, kept, growth, kinds }) =>
    el(
      "tr",
      "",
      cell(button(`rank ${rank}`, () => choose(process), {
        id: `rank-${rank}`,
        "aria-pressed": process === shown,
      })),
      figure(size(peak)),
      figure(growth === null ? "–" : signed(growth)),
      figure(size(kept)),
      cell(meter(kept / most)),
      cell(kinds.map((kind) => DIFFERENCES[kind] ?? kind).join("; ")),
    )
  );
  const absent = job.differences.filter((one) => ["missing", "unreadable"].includes(one.kind));
  const hasFailed = job.differences.some((one) => one.kind === "out_of_memory");
  const grows = job.ranks.some((rank) => (rank.growth ?? 0) > 0);
  return el(
    "section",
    { id: "job", "aria-label": "The job" },
    headline(
      hasFailed ? "bad" : grows || job.differences.length ? "warning" : "plain",
      job.headline,
    ),
    table(["Rank", ">Peak", `>Each ${job.unit}`, ">Kept", "", "Differs"], el("tbody", "", ...body)),
    ...absent.map((one) => el("p", "remark", `${one.text} ${DIFFERENCES[one.kind]}.`)),
    job.ranks.length > rows.length &&
      el(
        "p",
        "faint",
        `The other ${digits(job.ranks.length - rows.length)} are in the list above.`,
      ),
  );
}
