// The timeline's picture, which knows what is in view, and draws itself again when that changes.
import { el, refill, svg } from "./dom.js";
import { heightsOf } from "./layers.js";
import { ceilingOf, marksOf, projectionOf } from "./marks.js";
import { RESERVED, sumsOf } from "./past.js";
import { axes, pointsOf, reservedLine, stripes } from "./plot.js";
import { STRIP_HEIGHT, stripDrawing, stripsOf } from "./strips.js";

const PLOT_HEIGHT = 280;
const MARGINS = { left: 72, right: 12, top: 18, bottom: 24 };

export class Chart {
  /** @type {Layer[]} Those that are shown. */
  layers = [];
  isWhole = true;
  hasReserved = false;
  /** @type {d3.Span | null} Null for all of it. */
  zoomed = null;
  /** @type {number | null} A moment of the outline. */
  cursor = null;
  /** @type {import("./plot.js").Point[]} */
  points = [];
  x = d3.scaleLinear();
  y = d3.scaleLinear();
  #drawing = svg("g");
  #needle = svg("line", { class: "needle" });
  #brushed = svg("g", { class: "brush" });
  #brush = d3.brushX().on("end", () => this.#zoomToBrush());

  /** @param {Scene} scene @param {Past} past @param {Ruler} ruler */
  constructor(scene, past, ruler) {
    this.scene = scene;
    this.past = past;
    this.ruler = ruler;
    this.heights = past.totals;
    this.reserved = sumsOf(past.outline, (key) => key === RESERVED);
    this.strips = stripsOf(scene, past.charts);
    const top = this.strips.length * STRIP_HEIGHT + MARGINS.top;
    this.y.range([top + PLOT_HEIGHT, top]);
    const height = top + PLOT_HEIGHT + MARGINS.bottom;
    this.picture = svg(
      "svg",
      { height, "aria-hidden": true },
      this.#drawing,
      this.#needle,
      this.#brushed,
    );
    this.element = el("div", {
      id: "chart",
      tabindex: 0,
      role: "application",
      "aria-label": "Memory over time",
      "aria-describedby": "chart-keys",
    }, this.picture);
    new ResizeObserver(() => this.#resize()).observe(this.element);
  }

  /** @param {Layer[]} layers @param {boolean} isWhole */
  stack(layers, isWhole) {
    this.layers = layers;
    this.isWhole = isWhole;
    this.heights = heightsOf(layers, this.past.totals.length);
    this.draw();
  }

  /** With the forecast, or else a margin in which the last moment shows. @returns {d3.Span} */
  get extent() {
    const [begin, end] = this.ruler.whole;
    const projection = projectionOf(this.scene, this.past, this.ruler, this.heights);
    return [begin, end + (projection?.width ?? (end - begin) / 100)];
  }

  /** Keeps its width, and moves it inside the run. @param {d3.Span | null} span */
  zoom(span) {
    const [begin, end] = this.extent;
    const width = span ? Math.max(span[1] - span[0], 2) : Infinity;
    const from = span ? Math.max(Math.min((span[0] + span[1] - width) / 2, end - width), begin) : 0;
    this.zoomed = width < end - begin ? [from, from + width] : null;
    this.draw();
  }

  /** @param {number} factor Of the width. @param {number} [pixel] What stays in its place. */
  scale(factor, pixel) {
    const [from, to] = this.x.domain();
    const cursor = this.cursor === null ? NaN : this.ruler.places[this.cursor];
    const fallback = cursor >= from && cursor <= to ? cursor : (from + to) / 2;
    const pivot = pixel === undefined ? fallback : this.x.invert(pixel);
    this.zoom([pivot - (pivot - from) * factor, pivot + (to - pivot) * factor]);
  }

  /** @param {number} share Of the width. */
  pan(share) {
    const [from, to] = this.x.domain();
    this.zoom([from + (to - from) * share, to + (to - from) * share]);
  }

  /** The moment that is drawn there. @param {number} pixel */
  indexUnder(pixel) {
    return (this.points.findLast((point) => point.x <= pixel) ?? this.points.at(0))?.index ?? 0;
  }

  /** Moves the view if it must. @param {number | null} index */
  point(index) {
    this.cursor = index;
    const [from, to] = this.x.domain();
    const place = index === null ? from : this.ruler.places[index];
    const isDrawn = index === this.points[0]?.index;
    if ((place < from && !isDrawn) || place > to) this.pan((place - (from + to) / 2) / (to - from));
    this.#drawNeedle();
  }

  draw() {
    const { x, y, ruler, heights } = this;
    if (x.range()[1] <= MARGINS.left) return;
    x.domain(this.zoomed ?? this.extent);
    const projection = projectionOf(this.scene, this.past, ruler, heights);
    const end = projection ? ruler.whole[1] : this.extent[1];
    this.points = pointsOf(ruler, x, heights, end);
    const line = (this.hasReserved && this.isWhole ? pointsOf(ruler, x, this.reserved, end) : [])
      .filter((point) => this.past.outline.times[point.index] >= this.past.charts.events_begin);
    const highest = Math.max(
      1,
      ...this.points.map((point) => heights[point.index]),
      ...line.map((point) => this.reserved[point.index]),
      projection && x.domain()[1] > end ? projection.top : 0,
    );
    const ceiling = this.isWhole ? ceilingOf(this.scene, this.past) : 0;
    y.domain([0, Math.max(highest, ceiling < highest * 1.6 ? ceiling : 0) * 1.1]);
    refill(
      this.#drawing,
      ...axes(this),
      ...stripes(this, this.layers, this.points),
      line.length > 0 && reservedLine(this, this.reserved, line),
      ...marksOf(this),
      ...this.strips.map((strip, row) => stripDrawing(this, strip, row)),
    );
    this.element.dataset.zoomed = String(this.zoomed !== null);
    this.#drawNeedle();
  }

  #drawNeedle() {
    const [left, right] = this.x.range();
    const place = this.cursor === null ? NaN : this.x(this.ruler.places[this.cursor]);
    const pixel = this.cursor === this.points[0]?.index ? Math.max(place, left) : place;
    const isShown = pixel >= left && pixel <= right;
    this.#needle.setAttribute("visibility", isShown ? "visible" : "hidden");
    if (!isShown) return;
    const [y1, y2] = this.y.range();
    for (const [name, value] of Object.entries({ x1: pixel, x2: pixel, y1, y2 })) {
      this.#needle.setAttribute(name, String(value));
    }
  }

  #resize() {
    const right = this.element.clientWidth - MARGINS.right;
    if (right <= MARGINS.left) return;
    const [bottom, top] = this.y.range();
    this.x.range([MARGINS.left, right]);
    d3.select(this.#brushed).call(this.#brush.extent([[MARGINS.left, top], [right, bottom]]));
    this.draw();
  }

  #zoomToBrush() {
    const pixels = d3.brushSelection(this.#brushed);
    if (!pixels) return;
    d3.select(this.#brushed).call(this.#brush.move, null);
    if (pixels[1] - pixels[0] > 3) this.zoom([this.x.invert(pixels[0]), this.x.invert(pixels[1])]);
  }
}
