// Draws the timeline's stripes and axes.
import { svg } from "./dom.js";
import { fillOf } from "./fills.js";
import { unitOf } from "./format.js";

/** @typedef {{ x: number, index: number }} Point From here on, that moment is drawn. */

/**
 * At most two points for each pixel: its highest moment, and the one that lasts beyond it.
 * @param {Ruler} ruler
 * @param {d3.Scale} x
 * @param {Float64Array} heights
 * @param {number} end Where the last moment stops.
 */
export function pointsOf({ places }, x, heights, end) {
  const [from, to] = x.domain();
  const [left, right] = x.range();
  const stop = d3.bisectRight(places, to);
  const pixelOf = (/** @type {number} */ i) => Math.max(Math.floor(x(places[i])), left);
  /** @type {Point[]} */
  const points = [];
  for (let i = Math.max(d3.bisectLeft(places, from) - 1, 0); i < stop;) {
    const pixel = pixelOf(i);
    const next = Math.min(Math.max(d3.bisectLeft(places, x.invert(pixel + 1)), i + 1), stop);
    let highest = i;
    for (; i < next; i++) if (heights[i] > heights[highest]) highest = i;
    points.push({ x: pixel, index: highest });
    const isLasting = next === stop || pixelOf(next) > pixel + 1;
    if (highest !== next - 1 && isLasting) points.push({ x: pixel + 1, index: next - 1 });
  }
  const last = points.at(-1);
  if (last) points.push({ x: Math.max(Math.min(x(end), right), last.x), index: last.index });
  return points;
}

/** @param {Canvas} canvas @param {Layer[]} layers @param {Point[]} points */
export function stripes({ y }, layers, points) {
  let floor = points.map(() => 0);
  return layers.map(({ name, fill, values }) => {
    const below = floor;
    const above = floor = points.map((point, i) => below[i] + values[point.index]);
    /** @type {d3.Shape<Point>} */
    const area = d3.area();
    area.curve(d3.curveStepAfter).x((point) => point.x);
    area.y0((_, i) => y(below[i])).y1((_, i) => y(above[i]));
    return svg("path", { class: "stripe", "data-name": name, d: area(points), fill: fillOf(fill) });
  });
}

/** @param {Canvas} canvas @param {Float64Array} values @param {Point[]} points */
export function reservedLine({ y }, values, points) {
  /** @type {d3.Shape<Point>} */
  const line = d3.line();
  line.curve(d3.curveStepAfter).x((point) => point.x).y((point) => y(values[point.index]));
  return svg("path", { class: "reserved", d: line(points) });
}

/** @param {Canvas} canvas */
export function axes({ ruler, x, y }) {
  const [left, right] = x.range();
  const [from, to] = x.domain();
  const top = y.domain()[1];
  const unit = unitOf(top / 2);
  const sizes = d3.axisLeft(y).tickSize(left - right).tickPadding(8)
    .tickValues(d3.ticks(0, top / unit.bytes, 5).map((value) => value * unit.bytes))
    .tickFormat((bytes) => bytes ? `${+(bytes / unit.bytes).toFixed(2)} ${unit.name}` : "0");
  const vertical = svg("g", { class: "axis sizes", transform: `translate(${left} 0)` });
  d3.select(vertical).call(sizes);
  /** @type {d3.Span} */
  const recorded = [Math.max(from, 0), Math.min(to, ruler.whole[1])];
  const ticks = ruler.ticks(recorded, Math.max((x(recorded[1]) - left) / 130, 2));
  const horizontal = svg("g", { class: "axis places", transform: `translate(0 ${y(0)})` });
  d3.select(horizontal).call(d3.axisBottom(x).tickValues(ticks.values).tickFormat(ticks.label));
  horizontal.append(
    svg("text", { class: "name", x: 0, y: 19, "text-anchor": "start" }, ruler.name),
  );
  return [vertical, horizontal];
}
