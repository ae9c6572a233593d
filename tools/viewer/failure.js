// A failed allocation: who asked, what would have made room, and what the work itself held.
import { cell, el, figure, folded, meter, prose, section, table } from "./dom.js";
import { findingCard, fixBox } from "./findings.js";
import { counted, size } from "./format.js";
import { siteLine, sourceLines } from "./frames.js";
import { rowTable } from "./peak.js";

/** @param {Oom} oom */
function remedyTable(oom) {
  const row = (
    /** @type {boolean} */ fits,
    /** @type {string} */ text,
    /** @type {string} */ bytes,
  ) =>
    el("tr", "", el("td", fits ? "yes" : "no", fits ? "✓ yes" : "✕ no"), cell(text), figure(bytes));
  const rows = oom.remedies.map((one) => row(one.would_fit, one.text, size(one.bytes)));
  if (oom.needs_several) rows.push(row(true, "without all of these", ""));
  return table(["Fits", "When", ">Frees"], el("tbody", "", ...rows));
}

/** @param {Oom} oom */
function workingTable({ working_set: parts, working_bytes: whole }) {
  const rows = parts.filter((part) => part.bytes >= whole / 200).map((part) =>
    el(
      "tr",
      "",
      figure(size(part.bytes)),
      cell(meter(part.bytes / whole)),
      cell(part.role === "other" ? "" : part.role.replace("_", " ")),
      cell([part.model, part.layer].filter(Boolean).join(".")),
      cell(siteLine(part.site)),
    )
  );
  return rows.length > 0 && el(
    "div",
    "",
    el("h4", "", `The largest parts of the ${size(whole)} in use`),
    table([">Size", "Share", "Role", "Layer", "Made at"], el("tbody", "", ...rows)),
  );
}

/** @param {Scene} scene @param {Oom} oom @returns {Content[]} */
function failureBody(scene, oom) {
  const short = oom.free_bytes === null ? 0 : oom.needed_bytes - oom.free_bytes;
  const pins = oom.pins.filter((pin) => pin.pinned_bytes >= oom.needed_bytes / 20).slice(0, 2).map((
    pin,
  ) =>
    el(
      "div",
      "",
      el(
        "h4",
        "",
        `${size(pin.pinned_bytes)} of free space is pinned by ${size(pin.bytes)} made at`,
      ),
      sourceLines(pin.stack),
    )
  );
  // Those of a fatal failure are the page's own findings.
  const hasFindings = oom.blames_findings && (oom.survived || oom !== scene.oom);
  return [
    oom !== scene.oom && el("p", "lead", ...prose(oom.headline)),
    el(
      "div",
      "columns",
      el(
        "div",
        "",
        el(
          "h4",
          "",
          `${oom.requested_bytes ? size(oom.requested_bytes) : "Memory"} was asked for at`,
        ),
        sourceLines(oom.stack),
      ),
      oom.remedies.length > 0 && el(
        "div",
        "",
        el("h4", "", short > 0 ? `It was ${size(short)} short. Would it fit?` : "Would it fit?"),
        remedyTable(oom),
      ),
    ),
    rowTable(oom.ahead, oom.total_bytes ?? oom.working_bytes, "First step"),
    pins.length > 0 && !oom.blames_findings && el("div", "columns", ...pins),
    !oom.blames_findings && workingTable(oom),
    ...oom.remarks.map((remark) => el("p", "remark", ...prose(remark))),
    ...(hasFindings ? oom.findings.slice(0, 3).map((one, i) => findingCard(scene, one, !i)) : []),
    oom !== scene.oom && !hasFindings && fixBox(oom.fix),
  ];
}

/** @param {Scene} scene */
export function failureSection(scene) {
  const [last, ...earlier] = scene.process.ooms.filter((oom) => oom.device === scene.name);
  if (!last) return null;
  const count = scene.process.oom_count;
  return section(
    "failure",
    count > 1 ? `The last of ${counted(count, "failed allocation")}` : "The failed allocation",
    [],
    ...failureBody(scene, last),
    ...earlier.map((oom) =>
      folded(`Earlier, at ${(oom.time / 1e6).toFixed(3)} s`, () => failureBody(scene, oom))
    ),
  );
}
