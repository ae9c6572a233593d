// What the pointer and the keys do on the timeline.
import { el, refill } from "./dom.js";
import { swatch } from "./fills.js";
import { instant, size } from "./format.js";
import { indexAt } from "./past.js";

/** @typedef {import("./chart.js").Chart} Picture */

/** @param {Picture} chart @param {MouseEvent} event */
function pixelOf(chart, event) {
  return event.clientX - chart.picture.getBoundingClientRect().left;
}

/** @param {Picture} chart @param {MouseEvent} event */
function isOnPlot(chart, event) {
  const down = event.clientY - chart.picture.getBoundingClientRect().top;
  const end = (chart.points.at(-1)?.x ?? 0) + 2;
  const pixel = pixelOf(chart, event);
  return pixel >= chart.x.range()[0] && pixel <= end && down >= chart.y.range()[1];
}

/** @param {Picture} chart */
function addTip(chart) {
  const tip = el("div", { class: "tip", hidden: "", "aria-hidden": true });
  chart.element.append(tip);
  chart.element.addEventListener("pointerleave", () => tip.hidden = true);
  chart.element.addEventListener("pointermove", (event) => {
    tip.hidden = event.buttons !== 0 || !isOnPlot(chart, event);
    if (tip.hidden) return;
    const pixel = pixelOf(chart, event);
    const index = chart.indexUnder(pixel);
    const { charts, outline, totals } = chart.past;
    const row = (/** @type {Content} */ name, /** @type {number} */ bytes) =>
      el("p", "", el("span", "", name), el("b", "", size(bytes)));
    refill(
      tip,
      row(`live at ${instant(charts, outline.times[index])}`, totals[index]),
      ...chart.layers.toReversed().filter((layer) => layer.values[index] > 0)
        .map((layer) =>
          row(el("span", "badge", swatch(layer.fill), layer.name), layer.values[index])
        ),
      chart.reserved[index] > 0 && row("reserved", chart.reserved[index]),
    );
    const isLeft = pixel > chart.element.clientWidth / 2;
    tip.style.left = `${Math.max(isLeft ? pixel - tip.offsetWidth - 14 : pixel + 14, 0)}px`;
    tip.style.top = `${chart.y.range()[1] + 8}px`;
  });
}

/** The next moment that is drawn a little way off. @param {Picture} chart @param {number} sign */
function stepped(chart, sign) {
  const { cursor, past, ruler, x } = chart;
  if (cursor === null) return past.peak;
  const far = d3.bisectRight(ruler.places, x.invert(x(ruler.places[cursor]) + sign * 10)) - 1;
  const next = sign > 0 ? Math.max(far, cursor + 1) : Math.min(far, cursor - 1);
  return Math.max(Math.min(next, past.totals.length - 1), 0);
}

/** The end of the next fold, or of the one before. @param {Picture} chart @param {number} sign */
function foldEnd({ cursor, past }, sign) {
  const ends = past.charts.folds.flatMap(({ end }) => end === null ? [] : indexAt(past, end));
  const found = sign > 0
    ? ends.find((end) => end > (cursor ?? -1))
    : ends.findLast((end) => end < (cursor ?? Infinity));
  return found ?? cursor;
}

/** @param {Picture} chart @param {(index: number | null) => void} pick */
export function addGestures(chart, pick) {
  const { element, past } = chart;
  addTip(chart);
  element.addEventListener("pointerdown", () => element.focus({ preventScroll: true }));
  element.addEventListener("click", (event) => {
    if (isOnPlot(chart, event)) pick(chart.indexUnder(pixelOf(chart, event)));
  });
  element.addEventListener("dblclick", () => chart.zoom(null));
  // Until the chart is chosen, the wheel scrolls the page.
  element.addEventListener("wheel", (event) => {
    const isSideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
    const isChosen = document.activeElement === element && (event.deltaY < 0 || !!chart.zoomed);
    if (isSideways ? !chart.zoomed : !event.ctrlKey && !isChosen) return;
    event.preventDefault();
    const pace = event.deltaMode === event.DOM_DELTA_PIXEL ? 1 / 400 : 1 / 16;
    if (isSideways) chart.pan(event.deltaX * pace / 2);
    else chart.scale(2 ** (event.deltaY * pace * 2), pixelOf(chart, event));
  }, { passive: false });

  /** @type {Record<string, (event: KeyboardEvent) => void>} */
  const keys = {
    ArrowLeft: (event) => event.shiftKey ? chart.pan(-0.25) : pick(stepped(chart, -1)),
    ArrowRight: (event) => event.shiftKey ? chart.pan(0.25) : pick(stepped(chart, 1)),
    Home: () => pick(0),
    End: () => pick(past.totals.length - 1),
    Enter: () => pick(chart.cursor ?? past.peak),
    Escape: () => pick(null),
    p: () => pick(past.peak),
    "[": () => pick(foldEnd(chart, -1)),
    "]": () => pick(foldEnd(chart, 1)),
    "+": () => chart.scale(0.5),
    "=": () => chart.scale(0.5),
    "-": () => chart.scale(2),
    0: () => chart.zoom(null),
  };
  element.addEventListener("keydown", (event) => {
    if (!Object.hasOwn(keys, event.key) || event.metaKey || event.ctrlKey !== event.altKey) return;
    event.preventDefault();
    keys[event.key](event);
  });
}
