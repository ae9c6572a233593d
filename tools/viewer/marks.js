// What is marked on the timeline: folds' ends, the peak, failures, thinning and the forecast.
import { svg } from "./dom.js";
import { digits, size } from "./format.js";
import { indexAt, totalOf } from "./past.js";

/** @param {Canvas} canvas @param {number} pixel */
function isInView({ x }, pixel) {
  return pixel >= x.range()[0] && pixel <= x.range()[1];
}

/** Text beside a place, on the side that has room. @param {Canvas} canvas @param {number} pixel @param {number} y @param {string} text */
function caption({ x }, pixel, y, text) {
  const isLeft = pixel + text.length * 7.5 + 12 > x.range()[1] || pixel > x.range()[1] * 0.6;
  return svg(
    "text",
    { x: pixel + (isLeft ? -9 : 9), y, "text-anchor": isLeft ? "end" : null },
    text,
  );
}

/** @param {Canvas} canvas @param {number} pixel */
function upright({ y }, pixel) {
  return svg("line", { x1: pixel, x2: pixel, y1: y.range()[0], y2: y.range()[1] });
}

/** @param {Canvas} canvas */
function foldEnds(canvas) {
  const { past, ruler, x } = canvas;
  const pixels = past.charts.folds.flatMap((fold) =>
    fold.end === null ? [] : x(ruler.place(fold.end))
  )
    .filter((pixel) => isInView(canvas, pixel));
  const hasRoom = pixels.length < (x.range()[1] - x.range()[0]) / 16;
  return hasRoom && svg("g", { class: "fold-ends" }, ...pixels.map((at) => upright(canvas, at)));
}

/** @param {Canvas} canvas */
function peakMark(canvas) {
  const { past, ruler, x, y, heights } = canvas;
  const pixel = x(ruler.places[past.peak]);
  const top = y(heights[past.peak]);
  const hidden = past.totals[past.peak] - heights[past.peak];
  const text = `peak ${size(past.totals[past.peak])}` +
    (hidden ? `, ${size(hidden)} of it hidden` : "");
  return isInView(canvas, pixel) && svg(
    "g",
    { class: "mark peak" },
    svg("path", { d: `M${pixel} ${top - 2}l-5 -9h10z` }),
    caption(canvas, pixel, top - 5, text),
  );
}

/** @param {Canvas} canvas */
function oomMarks(canvas) {
  const { scene, ruler, x, y } = canvas;
  const top = y.range()[1];
  let taken = Infinity;
  const marks = scene.process.oom_marks.filter((oom) => oom.device === scene.name).flatMap(
    (oom) => {
      const pixel = x(ruler.place(oom.time));
      if (!isInView(canvas, pixel) || pixel > taken - 6) return [];
      const text = `out of memory${oom.bytes ? `, asking for ${size(oom.bytes)}` : ""}`;
      const isLatest = taken === Infinity;
      taken = pixel;
      return svg(
        "g",
        { class: "mark oom" },
        upright(canvas, pixel),
        svg("path", { d: `M${pixel - 5} ${top - 12}l10 10m0 -10l-10 10` }),
        isLatest && caption(canvas, pixel, top - 3, text),
      );
    },
  );
  return svg("g", {}, ...marks);
}

/** @param {Canvas} canvas */
function snapshotMarks(canvas) {
  const { past, ruler, x, y } = canvas;
  return past.charts.snapshots.map(({ time, label }) => {
    const pixel = x(ruler.place(time));
    return isInView(canvas, pixel) && svg(
      "g",
      { class: "mark snapshot" },
      upright(canvas, pixel),
      svg("text", { x: pixel, y: y.range()[1] - 4, "text-anchor": "middle" }, label),
    );
  });
}

/** @param {Canvas} canvas */
function thinnedMark({ past: { charts }, ruler, x, y }) {
  const [left, right] = x.range();
  const [bottom, top] = y.range();
  const width = Math.min(x(ruler.place(charts.events_begin)), right) - left;
  const text = charts.events_begin >= charts.end
    ? "from a snapshot: only the blocks that lasted are itemised"
    : "thinned: only the blocks that lasted are itemised";
  return charts.events_begin > ruler.whole[0] && width > 0 && svg(
    "g",
    { class: "mark thinned" },
    svg("rect", { x: left, y: top, width, height: bottom - top }),
    width > 60 && svg("text", { x: left + 6, y: top + 14 }, width > 400 ? text : "thinned"),
  );
}

/**
 * How high live memory could go, or 0. That is less than the device has: the context and other
 * processes take some.
 * @param {Scene} scene
 * @param {Past} past
 */
export function ceilingOf({ oom, device, name }, past) {
  if (oom?.ledger && oom.free_bytes !== null) {
    const outside = ["context", "remainder", "process", "elsewhere"];
    return totalOf(oom.ledger.rows.filter((row) => !outside.includes(row.kind))) + oom.free_bytes;
  }
  if (oom && name === "cpu") return oom.total_bytes ?? 0;
  const last = past.charts.folds.findLast((fold) => fold.usage[name]?.capacity);
  return device?.forecast?.capacity_bytes ?? last?.usage[name].capacity ?? 0;
}

/** @param {Canvas} canvas */
function ceilingMark({ scene, past, x, y, isWhole }) {
  const ceiling = ceilingOf(scene, past);
  const [left, right] = x.range();
  return isWhole && ceiling > 0 && ceiling <= y.domain()[1] && svg(
    "g",
    { class: "mark ceiling" },
    svg("line", { x1: left, x2: right, y1: y(ceiling), y2: y(ceiling) }),
    svg("text", { x: left + 6, y: y(ceiling) - 5 }, `room for ${size(ceiling)}`),
  );
}

/**
 * The peaks of the next folds, at the present rate. They take a sixth of the width.
 * @param {Scene} scene
 * @param {Past} past
 * @param {Ruler} ruler
 * @param {Float64Array} heights
 */
export function projectionOf({ device, oom }, past, ruler, heights) {
  const forecast = device?.forecast;
  const last = past.charts.folds.at(-1);
  if (!forecast || oom || !last?.end || past.charts.snapshots.length) return null;
  const whole = ruler.whole[1] - ruler.whole[0];
  const count = last.index + 1;
  const left = (forecast.oom_fold ?? Infinity) - last.index;
  const folds = Math.max(left <= Math.max(count, 4) ? left : Math.max(Math.ceil(count / 5), 3), 1);
  const during = heights.subarray(indexAt(past, last.begin), indexAt(past, last.end) + 1);
  const base = during.reduce((most, height) => Math.max(most, height), 0);
  const width = whole / 5;
  return { forecast, folds, base, width, top: base + folds * forecast.bytes_per_fold };
}

/** @param {Canvas} canvas */
function forecastMark({ scene, past, ruler, x, y, heights }) {
  const projection = projectionOf(scene, past, ruler, heights);
  const [left, right] = x.range();
  if (!projection || x(ruler.whole[1]) >= right - 4) return null;
  const { forecast, folds, base, width, top } = projection;
  const steps = Math.min(folds, 20);
  const at = (/** @type {number} */ step) =>
    Math.max(Math.min(x(ruler.whole[1] + width * step / steps), right), left);
  const level = (/** @type {number} */ step) => y(base + (top - base) * step / steps);
  let d = `M${at(0)} ${level(1)}`;
  for (let step = 1; step <= steps; step++) d += `V${level(step)}H${at(step)}`;
  const text = forecast.oom_fold === null
    ? "forecast"
    : `forecast: full in fold ${digits(forecast.oom_fold)}`;
  return svg(
    "g",
    { class: "mark forecast" },
    svg("path", { class: "ground", d: `${d}V${y(0)}H${at(0)}` }),
    svg("path", { d }),
    svg("text", { x: at(steps), y: level(steps) - 8, "text-anchor": "end" }, text),
  );
}

/** @param {Canvas} canvas @returns {Content[]} */
export function marksOf(canvas) {
  return [
    thinnedMark(canvas),
    foldEnds(canvas),
    ceilingMark(canvas),
    forecastMark(canvas),
    ...snapshotMarks(canvas),
    oomMarks(canvas),
    peakMark(canvas),
  ];
}
