// The top of the page: the answer in a sentence, what to do, and the figures behind it.
import { changeBox } from "./change.js";
import { el, prose } from "./dom.js";
import { badge } from "./fills.js";
import { findingsOf, firstPlace, fixBox, verdictOf } from "./findings.js";
import { counted, placeOf, sentence, signed, size } from "./format.js";
import { siteLine } from "./frames.js";
import { ledgerBar } from "./ledger.js";
import { LEADING_NOTES } from "./notes.js";
import { totalOf } from "./past.js";

const MOST_PEAK_TILES = 4;
const SIGNS = { bad: "✕", warning: "!", good: "✓", plain: "i" };

/** @param {keyof SIGNS} tone @param {string} text @param {"h1" | "h2"} [tag] */
export function headline(tone, text, tag = "h1") {
  const sign = el("span", { class: `sign ${tone}`, "aria-hidden": true }, SIGNS[tone]);
  return el("div", "headline", sign, el(tag, "", ...prose(text)));
}

/** @param {Scene} scene @param {Index} index @returns {[keyof SIGNS, string]} */
function toneAndHeadline({ process, device, name, oom }, index) {
  if (oom) return ["bad", oom.headline];
  if (device?.ledger?.stray_context) {
    return ["warning", `${name} has a stray context: the process never used this card.`];
  }
  if (!device) {
    const none = process.pytorch_snapshot
      ? "PyTorch's allocator holds no memory here, and recorded no events."
      : process.fold_count || process.is_diff
      ? "No tensor or CUDA memory was allocated."
      : "No fold ended, so there is no snapshot to report on.";
    return ["plain", process.ending ?? none];
  }
  const isKept = device.verdicts.some((one) => one.verdict !== "library");
  if (process.is_diff) return [isKept ? "warning" : "good", device.headline];
  const grows = (device.growth_per_fold ?? 0) > 0 || (device.growth_per_step ?? 0) > 0;
  const isFaulty = process.answer === "leak" || process.answer === "held";
  if (isFaulty && (grows || isKept)) return ["warning", device.headline];
  // A tick is only for a whole recording, with nothing to qualify it.
  const isWhole = !index.unreadable.length && !process.notes.length && !index.notes.length;
  return [process.answer === "clean" && isWhole ? "good" : "plain", device.headline];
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
      .map((remedy) => tile("would make room", size(remedy.bytes), remedy.text)),
  ];
}

/** @param {Scene} scene @param {Device} device */
function deviceTiles({ process, name }, device) {
  const unit = process.fold_count > 1 ? process.fold_word : device.growth_per_step ? "step" : "";
  // What a healthy run still has at its end is no news, and its peak is.
  const { rows } = device.peak;
  if (process.answer === "clean" && rows.length > 0) {
    const owners = rows.filter((row) => row.label === rows[0].label).slice(0, MOST_PEAK_TILES);
    return owners.map((row) => tile("at the peak", size(row.bytes), row.text));
  }
  // One of PyTorch's snapshots has no holders, and so only one verdict.
  const tiles = process.pytorch_snapshot
    ? [
      tile("allocated", size(device.allocated), "by tensors"),
      tile("reserved", size(device.reserved), "by the allocator"),
    ]
    : device.verdicts.map(({ verdict, bytes, growth }) =>
      tile(
        badge(verdict),
        size(bytes),
        !unit
          ? ""
          : growth
          ? `${signed(growth)} ${unit === "epoch" ? "an" : "a"} ${unit}${
            device.growth_is_steady ? "" : " on average"
          }`
          : verdict === "library"
          ? "once"
          : "does not grow",
      )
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

/** @param {Scene} scene @param {ImportedDevice} imported */
function importedLead({ device }, { common_frame: frame, bytes_without_stack: nameless }) {
  const named = totalOf(device?.verdicts ?? []) - nameless;
  return (frame || nameless > 0) && el(
    "p",
    "lead",
    frame && el("span", "", `${size(named)} was made under `, siteLine(frame), ". "),
    nameless > 0 && `${size(nameless)} has no stack.`,
  );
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
  const imported = scene.process.pytorch_snapshot?.devices[scene.name];
  if (imported && !oom) return [importedLead(scene, imported)];
  const [top, ...rest] = oom ? (oom.blames_findings ? oom.findings : []) : findingsOf(scene);
  if (!top || (!oom && (tone !== "warning" || top.rule === "library"))) {
    const command = oom?.fit_command &&
      el("p", "lead", "To find the largest number that fits: ", el("code", "", oom.fit_command));
    return [command, oom && fixBox(oom.fix)];
  }
  const root = top.holder_details[0]?.kind === "root" && top.holders[0][0];
  const place = firstPlace(top);
  const others =
    rest.filter((one) => one.verdict !== "library" && one.bytes >= top.bytes / 20).length;
  const lead = el(
    "p",
    "lead",
    el(
      "a",
      { href: oom?.survived ? "#failure" : "#findings" },
      `${size(top.bytes)} ${verdictOf(top)}`,
    ),
    `: ${top.what}`,
    root && ", held by ",
    root && el("code", "", root),
    place && ", made at ",
    place && el("code", "", place),
    ".",
    others > 0 && el("span", "faint", ` And ${counted(others, "more finding")} below.`),
  );
  return [lead, changeBox(top), fixBox(top.fix)];
}

/** @param {Scene} scene @param {Index} index */
export function answerSection(scene, index) {
  const { process, device, oom } = scene;
  const [tone, text] = toneAndHeadline(scene, index);
  const tiles = oom ? failureTiles(oom) : device ? deviceTiles(scene, device) : [];
  const last = process.live_at_end?.devices[scene.name];
  if (last && !oom) tiles.push(tile("live", size(last.bytes), "where the log ends"));
  const remarks = [
    process.ending !== text && process.ending,
    oom?.survived && device?.headline,
    !oom && device?.forecast?.oom_fold && sentence(device.forecast.text),
    !oom && device?.overlap && sentence(device.overlap.text),
    ...process.notes.slice(0, LEADING_NOTES),
  ];
  return el(
    "section",
    { id: "answer", "aria-label": "The answer" },
    headline(tone, text, index.job ? "h2" : "h1"),
    ...advice(scene, tone),
    ...remarks.map((remark) => typeof remark === "string" && el("p", "remark", ...prose(remark))),
    el("div", "figures", tiles.length > 0 && el("dl", "tiles", ...tiles), ledgerBar(scene)),
  );
}
