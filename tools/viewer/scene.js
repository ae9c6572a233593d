// Chooses what of a process to show first.
import { pastOf } from "./past.js";

/** A program that went on to other folds has other news first. @param {Process} process */
function leadingOom({ ooms: [last], charts }) {
  const hasGoneOn = last?.survived &&
    charts?.folds.some((fold) => fold.begin > last.time && fold.end !== null);
  return hasGoneOn ? undefined : last;
}

/** The cards come first. @param {Process} process */
export function devicesOf(process) {
  const names = new Set([
    ...Object.keys(process.devices),
    ...Object.keys(process.live_at_end?.devices ?? {}),
    ...Object.keys(process.charts?.devices ?? {}),
    ...process.ooms.map((oom) => oom.device),
  ]);
  const order = (/** @type {string} */ name) => name === "cpu" ? 1e9 : Number(name.split(":")[1]);
  return [...names].sort((a, b) => order(a) - order(b));
}

/** The one that failed, or else keeps most, or else does most. @param {Process} process */
export function firstDevice(process) {
  const kept = (/** @type {string} */ name) => {
    const bytes = (process.devices[name]?.verdicts ?? [])
      .reduce((sum, one) => sum + (one.verdict === "library" ? 0 : one.bytes), 0);
    // Beside a card, a few CPU tensors are not the news.
    return name !== "cpu" ? bytes : bytes < 2 ** 20 ? -1 : bytes / 100;
  };
  const events = (/** @type {string} */ name) => process.charts?.devices[name]?.events ?? 0;
  const [best] = devicesOf(process).sort((a, b) => kept(b) - kept(a) || events(b) - events(a));
  return leadingOom(process)?.device ?? best ?? "";
}

/** @param {Process} process @param {string} name @returns {Scene} */
export function sceneOf(process, name) {
  const oom = leadingOom(process);
  return {
    process,
    name,
    device: process.devices[name],
    past: pastOf(process.charts, name),
    oom: oom?.device === name ? oom : undefined,
    terms: [],
    searchers: new Map(),
    followers: [],
  };
}
