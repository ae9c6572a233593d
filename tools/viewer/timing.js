// What --timing adds: each fold's limit on the timeline, and why the GPU was idle.
import { cell, el, figure, meter, prose, section, table } from "./dom.js";
import { fixBox } from "./findings.js";
import { percent, size } from "./format.js";
import { siteLine } from "./frames.js";

/** @type {Record<string, string>} */
const WAITS = {
  gpu: "the GPU is busy",
  input: "waiting for the data loader",
  launch: "launching small kernels",
  sync: "waiting for the GPU",
  allocator: "in the driver's allocation calls",
  cpu: "other work on the CPU",
};

/** @param {Time} time */
function limitOf({ limit, confidence }) {
  return limit === null ? "unknown" : limit + (confidence === "weak" ? "?" : "");
}

/** Its spans are filled as far as the card was busy. @param {Scene} scene @param {Charts} charts @returns {Strip} */
export function timingStrip({ process, name }, charts) {
  const times = new Map(process.folds.map((fold) => [fold.index, fold.time]));
  const stretches = charts.folds.length
    ? charts.folds.map((fold) => ({
      begin: fold.begin,
      end: fold.end,
      time: times.get(fold.index),
    }))
    : [{ begin: 0, end: charts.end, time: process.time }];
  const spans = stretches.flatMap(({ begin, end, time }) => {
    if (!time || end === null) return [];
    const share = time.devices[name]?.busy_share ?? time.busy_share ?? undefined;
    const limit = limitOf(time);
    const busy = share === undefined ? "" : percent(share);
    const labels = busy
      ? [`GPU ${busy} busy · limit: ${limit}`, `${busy} busy · ${limit}`, `${busy} ${limit}`, busy]
      : [`limit: ${limit}`, limit];
    return { begin, end, labels, share };
  });
  return { name: "speed", spans };
}

/** @param {Time} time */
function sharesTable(time) {
  const shares = time.idle_shares
    ? { gpu: time.busy_share ?? 0, ...time.idle_shares }
    : time.thread_shares;
  const rows = Object.entries(shares).filter(([name, share]) => name === "gpu" || share >= 0.005)
    .map(([name, share]) =>
      el("tr", "", cell(name), figure(percent(share)), cell(meter(share)), cell(WAITS[name]))
    );
  return table(["Limit", ">Time", "", "While"], el("tbody", "", ...rows));
}

/** @param {Scene} scene */
export function timingSection({ process: { time } }) {
  if (!time) return null;
  const busy = time.busy_share === null
    ? ""
    : `The GPU is busy ${percent(time.busy_share)} of the time. `;
  const perhaps = time.confidence === "weak" ? "perhaps " : "";
  const lead = time.limit === null
    ? `What limits the speed is not known: ${time.reason}.`
    : `${busy}The limit is ${perhaps}${time.limit}: ${time.reason}.`;
  const lines = time.lines.map((line) =>
    el("li", "", el("span", "number", percent(line.share)), siteLine(line))
  );
  const batch = time.larger_batch;
  const room = batch &&
    `A larger batch ${batch.fits ? "would" : "may not"} fit: the peak is ${
        size(batch.peak_bytes)
      } ` +
      `of the ${size(batch.capacity_bytes)} to be had on ${batch.device}.`;
  return section(
    "speed",
    "Speed",
    [],
    el("p", "lead", lead),
    el(
      "div",
      "columns",
      sharesTable(time),
      lines.length > 0 && el("div", "", el("h4", "", "Most at"), el("ul", "sized", ...lines)),
    ),
    time.advice && fixBox(time.advice, "Advice"),
    ...[room, ...time.remarks].map((remark) => remark && el("p", "remark", ...prose(remark))),
  );
}
