// Chooses what of a process to show first.
import { pastOf } from "./past.js";

/** @param {Process} process */
function leadingOom({ ooms: [last], leads_with_oom }) {
  return leads_with_oom ? last : undefined;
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

/** The one that failed, or has the first finding, or else does most. @param {Process} process */
export function firstDevice(process) {
  const events = (/** @type {string} */ name) =>
    process.devices[name]?.minor ? -1 : process.charts?.devices[name]?.events ?? 0;
  const [busiest] = devicesOf(process).sort((a, b) => events(b) - events(a));
  const first = leadingOom(process) ?? process.findings.find((finding) => finding.leading);
  return first?.device ?? busiest ?? "";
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
