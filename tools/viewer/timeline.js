// Memory over time: the chart, its controls and legend, and what was live at a moment.
import { Chart } from "./chart.js";
import { button, choice, el, refill, section, svg } from "./dom.js";
import { MEANINGS, swatch } from "./fills.js";
import { size } from "./format.js";
import { addGestures } from "./gestures.js";
import { ownerLayers, verdictLayers } from "./layers.js";
import { liveParts } from "./live.js";
import { momentAt } from "./past.js";
import { canCountEvents, eventRuler, isMostlyPauses, timeRuler } from "./ruler.js";

const CHART_KEYS = "Click for what was live, and drag to zoom. Keys: ← → move, [ ] by fold, " +
  "p peak, + − 0 zoom.";

/** @param {Float64Array} values */
function highestOf(values) {
  return values.reduce((most, value) => Math.max(most, value), 0);
}

/**
 * A small leak would be lost under memory that never changes, so that starts hidden.
 * @param {Scene} scene
 * @param {Past} past
 * @param {Layer[]} layers
 */
function dwarfing({ device, oom }, past, layers) {
  const growing = device?.verdicts.filter((one) => one.growth > 0) ?? [];
  const steady = layers.filter((layer) =>
    ["library", "older"].includes(layer.name) && !growing.some((one) => one.verdict === layer.name)
  );
  const peak = past.totals[past.peak];
  const grown = growing.reduce((sum, one) => sum + one.bytes, 0);
  const large = steady.filter((layer) => layer.values[past.peak] > peak / 2);
  // What is not itemised may be the same memory, and would then stand out alone.
  const isItemised = past.charts.events_begin === 0;
  return isItemised && !oom && grown > 0 && grown < peak / 3
    ? large.map((layer) => layer.name)
    : [];
}

/** The legend, whose entries hide and show their stripes. @param {Chart} chart */
function legendOf(chart) {
  const list = el("div", { class: "legend", role: "group", "aria-label": "Stripes to show" });
  const hasSegments = chart.reserved.some(Boolean);
  chart.hasReserved = hasSegments && highestOf(chart.reserved) < highestOf(chart.past.totals) * 3;
  const dashes = svg(
    "svg",
    { width: 20, height: 16 },
    svg("path", { class: "reserved", d: "M0 8h20" }),
  );
  const reserved = button(el("span", "badge", dashes, "reserved"), () => {
    chart.hasReserved = !chart.hasReserved;
    reserved.ariaPressed = String(chart.hasReserved);
    chart.draw();
  }, {
    "aria-pressed": chart.hasReserved,
    title: "PyTorch's segments, in use or not, and other allocators' blocks",
  });

  /** @param {Layer[]} layers @param {string[]} hiddenAtFirst */
  const show = (layers, hiddenAtFirst) => {
    const hidden = new Set(layers.filter((layer) => hiddenAtFirst.includes(layer.name)));
    const restack = () => {
      reserved.hidden = !hasSegments || hidden.size > 0;
      chart.stack(layers.filter((layer) => !hidden.has(layer)), hidden.size === 0);
    };
    const entries = layers.map((layer) => {
      const note = el("span", "when-off", `${size(highestOf(layer.values))}, hidden`);
      const meanings = /** @type {Record<string, string>} */ (MEANINGS);
      const entry = button(el("span", "badge", swatch(layer.fill), layer.name, note), () => {
        if (!hidden.delete(layer)) hidden.add(layer);
        entry.ariaPressed = String(!hidden.has(layer));
        restack();
      }, { "aria-pressed": !hidden.has(layer), title: meanings[layer.fill] });
      return entry;
    });
    refill(list, ...entries, reserved);
    restack();
  };
  return { list, show };
}

/** @param {Scene} scene */
export function timelineSection(scene) {
  const { past } = scene;
  if (!past || past.charts.end === 0) return null;
  const rulers = [timeRuler(past), eventRuler(past)];
  const firstRuler = Number(canCountEvents(past) && isMostlyPauses(past));
  const chart = new Chart(scene, past, rulers[firstRuler]);

  const legend = legendOf(chart);
  const stackBy = (/** @type {number} */ isByOwner) => {
    const layers = isByOwner ? ownerLayers(past) : verdictLayers(past);
    legend.show(layers, isByOwner ? [] : dwarfing(scene, past, layers));
  };
  // With no verdict to tell apart, the owners say more.
  const firstStack = Number(
    past.chart.bands.every((band) => ["working", "unknown", "other"].includes(band.standing)) ||
      scene.oom?.blames_findings === false,
  );
  stackBy(firstStack);

  const live = el("div", { id: "live", hidden: "" });
  const pick = (/** @type {number | null} */ index) => {
    chart.point(index);
    live.hidden = index === null;
    if (index === null) {
      scene.searchers.delete("live");
      chart.element.focus();
      return;
    }
    const moment = momentAt(past, index);
    refill(live, ...liveParts(scene, past, moment, () => pick(null)));
    for (const follow of scene.followers) follow(moment);
  };
  addGestures(chart, pick);

  const tools = [
    choice("Stack", ["By verdict", "By owner"], firstStack, stackBy),
    canCountEvents(past) && choice("Horizontal axis", ["Time", "Events"], firstRuler, (index) => {
      chart.ruler = rulers[index];
      chart.zoom(null);
    }),
    el(
      "div",
      { class: "choice", role: "group", "aria-label": "Zoom" },
      button("+", () => chart.scale(0.5), { "aria-label": "Zoom in" }),
      button("−", () => chart.scale(2), { "aria-label": "Zoom out" }),
      button("All", () => chart.zoom(null), { "aria-label": "Show the whole run" }),
    ),
  ];
  const keys = el("p", { id: "chart-keys", class: "faint" }, CHART_KEYS);
  const below = el("div", "below", legend.list, keys);
  return section("timeline", "Memory over time", tools, chart.element, below, live);
}
