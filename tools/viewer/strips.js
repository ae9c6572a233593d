// The rows above the timeline. To add one, add a function to STRIPS.
import { svg } from "./dom.js";
import { signed, size } from "./format.js";
import { timingStrip } from "./timing.js";

export const STRIP_HEIGHT = 24;
const LETTER_WIDTH = 6.8;

/** @param {Scene} scene @param {Charts} charts @returns {Strip} */
function foldStrip({ name: device }, { folds, end }) {
  const spans = folds.map((fold, i) => {
    const usage = fold.usage[device];
    const before = folds[i - 1]?.index === fold.index - 1 && folds[i - 1].usage[device];
    const name = fold.name || `fold ${fold.index}`;
    const labels = [name, `fold ${fold.index}`, String(fold.index)];
    if (fold.end === null) {
      labels.unshift(`${name}, unfinished`);
    } else if (usage) {
      const change = before && usage.live !== before.live
        ? ` · ${signed(usage.live - before.live)}`
        : "";
      labels.unshift(`${name}${change} · peak ${size(usage.peak)}`, name + change);
    }
    return { begin: fold.begin, end: fold.end ?? end, labels };
  });
  return { name: "folds", spans };
}

/** @param {Scene} _scene @param {Charts} charts @returns {Strip} */
function annotationStrip(_scene, { annotations }) {
  return { name: "ranges", spans: annotations.map((one) => ({ ...one, labels: [one.name] })) };
}

const STRIPS = [foldStrip, timingStrip, annotationStrip];

/** @param {Scene} scene @param {Charts} charts */
export function stripsOf(scene, charts) {
  return STRIPS.map((make) => make(scene, charts)).filter((strip) => strip.spans.length);
}

/** @param {Canvas} canvas @param {Strip} strip @param {number} row */
export function stripDrawing({ ruler, x }, { name, spans }, row) {
  const [left, right] = x.range();
  const height = STRIP_HEIGHT - 4;
  const group = svg(
    "g",
    { class: "strip", "data-name": name, transform: `translate(0 ${row * STRIP_HEIGHT})` },
    svg("text", { class: "name", x: left - 8, y: 14 }, name),
  );
  let taken = left - 1;
  for (const { begin, end, labels, share } of spans) {
    // Spans that overlap, or are too small to see, give way to the earlier.
    const from = Math.max(x(ruler.place(begin)), left, taken);
    const to = Math.min(x(ruler.place(end)), right);
    if (to < from) continue;
    const width = Math.max(to - from - 2, 2);
    taken = from + width + 2;
    const label = labels.find((text) => text.length * LETTER_WIDTH + 6 < width);
    group.append(svg(
      "g",
      { class: "span" },
      svg("title", {}, labels[0]),
      svg("rect", { x: from, width, height, rx: 3 }),
      share !== undefined &&
        svg("rect", {
          class: "share",
          x: from,
          width,
          y: height * (1 - share),
          height: height * share,
        }),
      label && svg("text", { x: from + width / 2, y: 14 }, label),
    ));
  }
  return group;
}
