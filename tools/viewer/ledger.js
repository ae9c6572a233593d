// The card's memory as one bar.
import { el, svg } from "./dom.js";
import { fillOf, swatch } from "./fills.js";
import { percent, size } from "./format.js";
import { totalOf } from "./past.js";

/** By LedgerRow::Kind. */
const LEDGER_FILLS = ["0", "2", "1", "3", "6", "4", "unlisted", "5", "rest"];

/** A bar of a nearly empty card would show nothing, so it is then of what is in use. */
const LEAST_TO_SCALE = 0.25;

/** Without the driver's figures, the allocator's own are all there is. @param {Scene} scene */
function ownRows({ device, name }) {
  if (!device || name === "cpu") return [];
  return [
    { kind: 0, name: "live tensors", bytes: device.allocated },
    { kind: 1, name: "cache and fragmentation", bytes: device.reserved - device.allocated },
    { kind: 4, name: "other allocators", bytes: device.other_allocators },
  ].filter((row) => row.bytes > 0);
}

/** @param {Scene} scene */
export function ledgerBar(scene) {
  const ledger = scene.oom ? scene.oom.ledger : scene.device?.ledger;
  const rows = (ledger?.rows ?? (scene.oom ? [] : ownRows(scene)))
    .map((row) => ({ ...row, fill: LEDGER_FILLS[row.kind] ?? "rest" }));
  if (!rows.length) return null;
  const used = ledger ? ledger.total - ledger.free : totalOf(rows);
  const isToScale = !!ledger && used >= ledger.total * LEAST_TO_SCALE;
  if (ledger && isToScale) rows.push({ kind: -1, name: "free", bytes: ledger.free, fill: "free" });

  const drawn = rows.filter((row) => row.bytes > 0);
  const whole = totalOf(drawn);
  let left = 0;
  const parts = drawn.map(({ name, bytes, fill }) => {
    const box = { x: `${left / whole * 100}%`, width: `${bytes / whole * 100}%`, height: "100%" };
    left += bytes;
    const paint = fill === "free" ? { class: "free" } : { fill: fillOf(fill) };
    return svg("rect", { ...box, ...paint }, svg("title", {}, `${name}: ${size(bytes)}`));
  });
  const caption = ledger
    ? `${size(used)} of ${size(ledger.total)} in use (${percent(used / ledger.total)})` +
      (scene.oom ? " at the failure" : "") + (isToScale ? "" : "; the bar is of that part")
    : `${size(used)} taken from the driver`;
  const legend = rows.map(({ name, bytes, fill }) =>
    el("li", "", swatch(fill), name, el("b", "", size(bytes)))
  );
  return el(
    "figure",
    { id: "ledger" },
    el("figcaption", "", el("b", "", ledger?.name || scene.name), " ", caption),
    svg("svg", { class: "bar", "aria-hidden": true }, ...parts),
    el("ul", "legend", ...legend),
    ledger?.note && el("p", "faint", `${ledger.note}.`),
  );
}
