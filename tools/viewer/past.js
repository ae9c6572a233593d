// Answers questions about a device's past: how much, and of what, at a moment.

export const RESERVED = 0;
export const UNLISTED = 1;
export const FIRST_BAND = 2;

/** @param {number[]} steps */
function runningSums(steps) {
  const sums = new Float64Array(steps.length);
  for (let i = 0, sum = 0; i < steps.length; i++) sums[i] = sum += steps[i];
  return sums;
}

/** @param {PackedSeries} packed @returns {Series} */
function seriesOf(packed) {
  const ends = Uint32Array.from(runningSums(packed.counts));
  const keys = new Uint32Array(packed.keys.length);
  for (let i = 0, next = 0; i < ends.length; i++) {
    for (let key = 0; next < ends[i]; next++) keys[next] = key += packed.keys[next];
  }
  return {
    packed,
    times: runningSums(packed.times),
    events: runningSums(packed.events),
    keys,
    ends,
  };
}

/**
 * The sum of some keys at each moment.
 * @param {Series} series
 * @param {(key: number) => boolean} counts
 */
export function sumsOf({ packed, keys, ends }, counts) {
  const sums = new Float64Array(ends.length);
  for (let i = 0, next = 0, sum = 0; i < ends.length; i++) {
    for (; next < ends[i]; next++) if (counts(keys[next])) sum += packed.bytes[next];
    sums[i] = sum;
  }
  return sums;
}

/** @param {Charts | undefined} charts @param {string} device @returns {Past | null} */
export function pastOf(charts, device) {
  const chart = charts?.devices[device];
  if (!charts || !chart?.outline.times.length) return null;
  const outline = seriesOf(chart.outline);
  const totals = sumsOf(outline, (key) => key !== RESERVED);
  const peak = totals.reduce((best, total, i) => total > totals[best] ? i : best, 0);
  return { charts, chart, outline, detail: seriesOf(chart.detail), totals, peak };
}

/** The moment that holds at `time`. @param {Past} past @param {number} time */
export function indexAt(past, time) {
  return Math.max(d3.bisectRight(past.outline.times, time) - 1, 0);
}

/**
 * What was live at a moment of the outline. In a long run it may be the nearest that was kept.
 * @param {Past} past
 * @param {number} index
 * @returns {Moment}
 */
export function momentAt({ charts, chart, outline, detail, totals }, index) {
  const event = outline.events[index];
  let at = d3.bisectRight(detail.events, event) - 1;
  const isSampled = outline.times[index] < charts.events_begin;
  const isExact = detail.packed.exact || detail.events[at] === event || isSampled;
  if (!isExact && (at < 0 || detail.events[at + 1] - event < event - detail.events[at])) at++;
  const bytes = new Float64Array(chart.groups.length);
  const blocks = new Float64Array(chart.groups.length);
  for (let i = 0; i < (detail.ends[at] ?? 0); i++) {
    bytes[detail.keys[i]] += detail.packed.bytes[i];
    blocks[detail.keys[i]] += detail.packed.blocks[i];
  }
  const shares = chart.groups.map((group, i) => ({ group, bytes: bytes[i], blocks: blocks[i] }))
    .filter((share) => share.bytes > 0);
  return {
    shares,
    unlisted: isSampled ? Math.max(totals[index] - totalOf(shares), 0) : 0,
    time: isExact ? outline.times[index] : detail.times[at],
    isExact,
  };
}

/** @param {{ bytes: number }[]} items */
export function totalOf(items) {
  return items.reduce((sum, item) => sum + item.bytes, 0);
}

/** Innermost first. @param {Charts} charts @param {number} node */
export function stackOf(charts, node) {
  const stack = [];
  for (; node !== 0; node = charts.callers[node]) stack.push(charts.frames[charts.calls[node]]);
  return stack;
}
