// The two measures of the timeline's horizontal axis.
import { digits } from "./format.js";
import { indexAt } from "./past.js";

/** @param {d3.Span} span @param {number} count */
function countTicks([from, to], count) {
  return { values: d3.ticks(from, to, count).filter(Number.isInteger), label: digits };
}

/** @param {d3.Span} span @param {number} count */
function clockTicks([from, to], count) {
  const [unit, name] = to - from > 4 * 3600e6
    ? [3600e6, "h"]
    : to - from > 600e6
    ? [60e6, "min"]
    : [1e6, "s"];
  const values = d3.ticks(from / unit, to / unit, count);
  const places = Math.min(Math.max(-Math.floor(Math.log10(values[1] - values[0]) + 1e-6), 0), 6);
  return {
    values: values.map((value) => value * unit),
    label: (/** @type {number} */ time) => `${(time / unit).toFixed(places || 0)} ${name}`,
  };
}

/** @param {Past} past @returns {Ruler} */
export function timeRuler({ charts, outline }) {
  const begin = Math.min(outline.times[0], charts.folds[0]?.begin ?? Infinity);
  return {
    name: charts.has_clock ? "time" : "events",
    places: outline.times,
    whole: [begin, Math.max(charts.end, outline.times[outline.times.length - 1], begin + 1)],
    place: (time) => time,
    ticks: charts.has_clock ? clockTicks : countTicks,
  };
}

/** @param {Past} past @returns {Ruler} */
export function eventRuler(past) {
  const { events, times } = past.outline;
  // What was there before a trace began has time 0, and did not arrive one block at a time.
  const first = times[0] === 0 ? events[indexAt(past, 0)] : 0;
  return {
    name: "events",
    places: events,
    whole: [first, past.chart.events + 1],
    // A time lies between two events.
    place: (time) => (time < times[0] ? 0 : events[indexAt(past, time)]) + 0.5,
    ticks: countTicks,
  };
}

/** Where events were thinned away, they cannot be counted. @param {Past} past */
export function canCountEvents({ charts }) {
  return charts.has_clock && charts.events_begin === 0;
}

/**
 * Whether a few pauses, such as loading a library or taking a snapshot, would squeeze the rest.
 * @param {Past} past
 */
export function isMostlyPauses(past) {
  const { times } = past.outline;
  const [begin, end] = timeRuler(past).whole;
  const pauses = times.map((time, i) => (times[i + 1] ?? end) - time).sort();
  const longest = pauses.slice(-10).reduce((sum, pause) => sum + pause, times[0] - begin);
  return longest > (end - begin) / 2;
}
