// What was live at the moment that the reader picked.
import { button, cell, el, figure, meter, table } from "./dom.js";
import { badge } from "./fills.js";
import { counted, digits, instant, size, wordsOf } from "./format.js";
import { siteLine } from "./frames.js";
import { totalOf } from "./past.js";
import { listing } from "./search.js";

/** Groups that differ only in their callers are one row. @param {Share[]} shares */
function mergedBySite(shares) {
  /** @type {Map<string, Required<Share>>} */
  const rows = new Map();
  for (const { group, bytes, blocks = 0 } of shares) {
    const key = [group.standing, group.site, group.owner].join();
    const row = rows.get(key) ?? { group, bytes: 0, blocks: 0 };
    rows.set(key, { group, bytes: row.bytes + bytes, blocks: row.blocks + blocks });
  }
  return [...rows.values()].sort((a, b) => b.bytes - a.bytes);
}

/**
 * @param {Scene} scene
 * @param {Past} past
 * @param {Moment} moment
 * @param {() => void} close
 * @returns {Content[]}
 */
export function liveParts(scene, { charts }, { shares, unlisted, time, isExact }, close) {
  const total = totalOf(shares) + unlisted;
  const blocks = shares.reduce((sum, share) => sum + (share.blocks ?? 0), 0);
  const fold = charts.folds.findLast((one) => one.begin <= time && time <= (one.end ?? Infinity));
  const list = el("tbody");
  const foot = listing(scene, {
    id: "live",
    noun: "live site",
    list,
    items: mergedBySite(shares),
    first: 6,
    words: ({ group }) =>
      [group.standing, group.owner, wordsOf(charts.frames[group.site])].join(" "),
    make: ({ group, bytes, blocks }) =>
      el(
        "tr",
        "",
        figure(size(bytes)),
        cell(meter(bytes / total)),
        figure(digits(blocks)),
        cell(badge(group.standing)),
        cell(group.owner),
        cell(!group.pooled && siteLine(charts.frames[group.site])),
      ),
  });
  const title = `${size(total)} live at ${instant(charts, time)}` +
    (fold ? `, in fold ${fold.index}` : "");
  return [
    el(
      "div",
      "head",
      el("h3", { role: "status" }, title),
      el(
        "span",
        "faint",
        counted(blocks, "block"),
        !isExact && ", at the nearest moment that is kept",
      ),
      button("Close", close),
    ),
    unlisted > 0 &&
    el("p", "remark", `Of ${size(unlisted)} of it, the recording keeps only the sum.`),
    shares.length > 0 && table([">Size", "Share", ">Blocks", "Verdict", "Owner", "Made at"], list),
    foot,
  ];
}
