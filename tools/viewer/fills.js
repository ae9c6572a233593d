// Each colour has a pattern of its own, so that nothing is told by colour alone.
import { el, svg } from "./dom.js";

/** From the bottom of the chart, where a leak's steps are easiest to see. @type {Standing[]} */
export const STANDINGS = [
  "leaked",
  "retained",
  "collectable",
  "unknown",
  "library",
  "older",
  "working",
  "other",
];

/** @type {Record<Standing, string>} */
export const MEANINGS = {
  leaked: "The program cannot reach it, and no collection frees it",
  retained: "A global, a running function or a thread still leads to it",
  collectable: "It hangs from a dead Python cycle, which gc.collect() frees",
  unknown: "Its holders are not known",
  library: "A library keeps it for itself",
  older: "Allocated before the first fold began",
  working: "In no finding: it was freed, or its fold had not ended",
  other: "Not judged: it is not new between these snapshots, or not in this one",
};

const RISING = "M-1 1l2-2M0 8l8-8M7 9l2-2";
const FALLING = "M-1 7l2 2M0 0l8 8M7-1l2 2";
const DOTS = "M2 2h.4M6 6h.4";
const ROWS = "M0 4h8";
const COLUMNS = "M4 0v8";

/** base.css has their colours. */
const PATTERNS = {
  leaked: RISING + FALLING,
  retained: RISING,
  collectable: FALLING,
  unknown: ROWS + COLUMNS,
  library: DOTS,
  older: ROWS,
  working: "",
  unlisted: COLUMNS,
  rest: "M2 4h4M4 2v4",
  other: "",
  cache: RISING,
  fragments: FALLING,
  processes: RISING + FALLING,
  elsewhere: "M2 4h4",
  0: "",
  1: RISING,
  2: DOTS,
  3: FALLING,
  4: ROWS,
  5: RISING + FALLING,
  6: ROWS + COLUMNS,
};

export function fillDefinitions() {
  const patterns = Object.entries(PATTERNS).map(([name, d]) =>
    svg(
      "pattern",
      {
        id: `fill-${name}`,
        class: `is-${name}`,
        width: 8,
        height: 8,
        patternUnits: "userSpaceOnUse",
      },
      svg("rect", { width: 8, height: 8 }),
      d && svg("path", { d, class: d === DOTS ? "dots" : null }),
    )
  );
  return svg("svg", { class: "fills", "aria-hidden": true }, svg("defs", {}, ...patterns));
}

/** @param {string} name */
export function fillOf(name) {
  return `url(#fill-${name})`;
}

/** @param {string} name One of the patterns, or "free". */
export function swatch(name) {
  const paint = name === "free" ? { class: "free" } : { fill: fillOf(name) };
  return svg(
    "svg",
    { class: "swatch", width: 16, height: 16, "aria-hidden": true },
    svg("rect", { width: 16, height: 16, rx: 3, ...paint }),
  );
}

/** @param {Standing} standing @param {string} [label] */
export function badge(standing, label = standing) {
  return el("span", { class: "badge", title: MEANINGS[standing] }, swatch(standing), label);
}
