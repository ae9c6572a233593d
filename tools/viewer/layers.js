// The stripes of the timeline, by verdict or by owner, from the bottom up.
import { STANDINGS } from "./fills.js";
import { FIRST_BAND, sumsOf, UNLISTED } from "./past.js";

/** @param {Past} past @param {(band: DeviceChart["bands"][0]) => boolean} has */
function sumOfBands({ chart, outline }, has) {
  const chosen = chart.bands.map(has);
  return sumsOf(outline, (key) => key >= FIRST_BAND && chosen[key - FIRST_BAND]);
}

/** @param {Past} past @returns {Layer[]} */
function unlistedLayer({ outline }) {
  const values = sumsOf(outline, (key) => key === UNLISTED);
  return values.some(Boolean) ? [{ name: "not itemised", fill: "unlisted", values }] : [];
}

/** @param {Past} past @returns {Layer[]} */
export function verdictLayers(past) {
  const layers = STANDINGS.filter((name) => past.chart.bands.some((band) => band.standing === name))
    .map((name) => ({
      name,
      fill: name,
      values: sumOfBands(past, (band) => band.standing === name),
    }));
  return [...layers, ...unlistedLayer(past)];
}

/** The owners that have a stripe. The steadiest is first, and goes at the bottom. @param {Past} past */
export function ownersOf({ chart }) {
  const order = (/** @type {string} */ owner) =>
    Math.min(
      ...chart.bands.filter((band) => band.owner === owner)
        .map((band) => STANDINGS.indexOf(band.standing)),
    );
  return [...new Set(chart.bands.map((band) => band.owner))].filter(Boolean)
    .sort((a, b) => order(a) - order(b));
}

/** @param {Past} past @returns {Layer[]} */
export function ownerLayers(past) {
  const of = (/** @type {string} */ owner) => sumOfBands(past, (band) => band.owner === owner);
  const layers = ownersOf(past).map((name, i) => ({ name, fill: String(i), values: of(name) }));
  if (past.chart.bands.some((band) => !band.owner)) {
    layers.push({ name: "the rest", fill: "rest", values: of("") });
  }
  return [...layers, ...unlistedLayer(past)];
}

/** @param {Layer[]} layers @param {number} length */
export function heightsOf(layers, length) {
  const heights = new Float64Array(length);
  for (const { values } of layers) for (let i = 0; i < length; i++) heights[i] += values[i];
  return heights;
}
