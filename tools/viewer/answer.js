// The top of the page: the answer in a sentence, what to do, and the figures behind it.
import { el } from "./dom.js";
import { badge } from "./fills.js";
import { findingsOf, firstPlace, fixBox } from "./findings.js";
import { placeOf, sentence, signed, size } from "./format.js";
import { siteLine } from "./frames.js";
import { ledgerBar } from "./ledger.js";

const SIGNS = { bad: "✕", warning: "!", good: "✓", plain: "i" };

/** @param {keyof SIGNS} tone @param {string} text @param {"h1" | "h2"} [tag] */
export function headline(tone, text, tag = "h1") {
  const sign = el("span", { class: `sign ${tone}`, "aria-hidden": true }, SIGNS[tone]);
  return el("div", "headline", sign, el(tag, "", text));
}

/** @param {Scene} scene @returns {[keyof SIGNS, string]} */
function judge({ process, device, name, oom }) {
  if (oom) return ["bad", oom.headline];
  if (device?.ledger?.stray_context) {
    return ["warning", `${name} has a stray context: the process never used this card.`];
  }
  if (!device) {
    const none = process.fold_count
      ? "No tensor or CUDA memory was allocated."
      : "No fold ended, so there is no snapshot to report on.";
    return ["plain", process.ending ?? none];
  }
  const isKept = device.verdicts.some((one) => one.verdict !== "library");
  const grows = process.fold_count > 1 ? device.growth_per_fold : device.growth_per_step;
  const isLost = device.verdicts.some((one) => one.verdict === "leaked");
  if ((grows ?? 0) > 0 || isLost || (process.is_diff && isKept)) {
    return ["warning", device.headline];
  }
  const isJudged = (process.fold_count > 0 || process.is_diff) && !process.ending;
  return [isJudged && !isKept ? "good" : "plain", device.headline];
}

/** @param {Content} label @param {string} value @param {string} remark */
function tile(label, value, remark) {
  return el(
    "div",
    "tile",
    el("dt", "", label),
    el("dd", "", el("b", "", value), el("span", "", remark)),
  );
}

/** @param {Oom} oom */
function failureTiles(oom) {
  const limit = { device: "", budget: "the budget of ", fraction: "the allowed " };
  const site = oom.stack.find((frame) => frame.user);
  const { free_bytes: free, total_bytes: total } = oom;
  return [
    tile(
      "request",
      oom.requested_bytes ? size(oom.requested_bytes) : "not known",
      site ? `at ${placeOf(site)}` : "",
    ),
    free !== null &&
    tile(
      "free",
      size(free),
      total === null ? "" : `of ${limit[oom.limit ?? "device"]}${size(total)}`,
    ),
    ...oom.remedies.filter((remedy) => remedy.would_fit).slice(0, 2)
      .map((remedy) => tile("would fit", size(remedy.bytes), remedy.text)),
  ];
}

/** @param {Scene} scene @param {Device} device */
function deviceTiles({ process, name }, device) {
  const unit = process.fold_count > 1 ? "fold" : device.growth_per_step ? "step" : "";
  const tiles = device.verdicts.map(({ verdict, bytes, growth }) =>
    tile(badge(verdict), size(bytes), !unit ? "" : growth ? `${signed(growth)} a ${unit}` : "once")
  );
  const { by_empty_cache: cached, by_gc_and_empty_cache: collected } = device.reclaimable;
  const hasCache = name !== "cpu" && device.reserved > 0;
  if (hasCache && cached !== null) {
    tiles.push(tile("reclaimable", size(cached), "by empty_cache()"));
  }
  if (collected !== null && collected > (cached ?? 0)) {
    const how = hasCache ? "by gc.collect(), then empty_cache()" : "by gc.collect()";
    tiles.push(tile("reclaimable", size(collected), how));
  }
  return tiles;
}

/** @param {Scene} scene @param {keyof SIGNS} tone */
function advice(scene, tone) {
  const stray = scene.device?.ledger?.stray_context;
  if (stray && !scene.oom) {
    const fix = "Choose the device before the first CUDA call, with torch.cuda.set_device() or " +
      "cudaSetDevice(), or hide this one with CUDA_VISIBLE_DEVICES.";
    return [el("p", "lead", "Made at ", siteLine(stray)), fixBox(fix)];
  }
  const { oom } = scene;
  const [top] = oom ? (oom.blames_findings ? oom.findings : []) : findingsOf(scene);
  if (!top || (!oom && (tone !== "warning" || top.rule === "library"))) {
    return [oom && fixBox(oom.fix)];
  }
  const root = top.holder_details[0]?.kind === "root" && top.holders[0][0];
  const place = firstPlace(top);
  const lead = el(
    "p",
    "lead",
    el(
      "a",
      { href: oom?.survived ? "#failure" : "#findings" },
      `${size(top.bytes)} ${top.verdict}`,
    ),
    `: ${top.what}`,
    root && ", held by ",
    root && el("code", "", root),
    place && ", made at ",
    place && el("code", "", place),
    ".",
  );
  return [lead, fixBox(top.fix)];
}

/** @param {Scene} scene @param {boolean} isOfJob The job's own headline is then above it. */
export function answerSection(scene, isOfJob) {
  const { process, device, oom } = scene;
  const [tone, text] = judge(scene);
  const tiles = oom ? failureTiles(oom) : device ? deviceTiles(scene, device) : [];
  const remarks = [
    process.ending !== text && process.ending,
    oom?.survived && device?.headline,
    !oom && device?.forecast?.oom_fold && sentence(device.forecast.text),
    !oom && device?.overlap && sentence(device.overlap.text),
  ];
  return el(
    "section",
    { id: "answer", "aria-label": "The answer" },
    headline(tone, text, isOfJob ? "h2" : "h1"),
    ...advice(scene, tone),
    ...remarks.map((remark) => typeof remark === "string" && el("p", "remark", remark)),
    el("div", "figures", tiles.length > 0 && el("dl", "tiles", ...tiles), ledgerBar(scene)),
  );
}
