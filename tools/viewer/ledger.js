// The card's memory as one bar.
import { el, svg } from "./dom.js";
import { fillOf, swatch } from "./fills.js";
import { percent, size } from "./format.js";
import { totalOf } from "./past.js";

/** @typedef {Ledger["rows"][0] & { parts?: string }} Row */

/** @type {Record<Row["kind"], string>} */
const LEDGER_FILLS = {
  tensors: "working",
  cache: "cache",
  fragmentation: "fragments",
  graph_pools: "6",
  allocator: "library",
  context: "older",
  remainder: "unlisted",
  process: "processes",
  elsewhere: "elsewhere",
  free: "free",
};

/** A bar of a nearly empty card would show nothing, so it is then of what is in use. */
const LEAST_TO_SCALE = 0.25;

/** Without the driver's figures, the allocator's own are all there is. @param {Scene} scene */
function ownRows({ process, device, name, oom }) {
  const imported = process.pytorch_snapshot?.devices[name];
  if (!device || name === "cpu" || (oom && !imported)) return [];
  const idle = device.reserved - device.allocated;
  /** @type {Row[]} */
  const rows = [
    { kind: "tensors", name: "live tensors", bytes: device.allocated },
    { kind: "remainder", name: "pending free", bytes: imported?.pending_free ?? 0 },
    {
      kind: "cache",
      name: imported ? "cache" : "cache and fragmentation",
      bytes: imported?.cache ?? idle,
    },
    { kind: "fragmentation", name: "fragmentation", bytes: imported?.fragmentation ?? 0 },
    { kind: "graph_pools", name: "private pools", bytes: imported?.private_pools ?? 0 },
    { kind: "allocator", name: "other allocators", bytes: device.other_allocators ?? 0 },
  ];
  return rows.filter((row) => row.bytes > 0);
}

/** Rows of one kind have one fill, so they become one. @param {Row[]} rows @returns {Row[]} */
function mergedByKind(rows) {
  return [...new Set(rows.map((row) => row.kind))].map((kind) => {
    const own = rows.filter((row) => row.kind === kind).sort((a, b) => b.bytes - a.bytes);
    if (own.length === 1) return own[0];
    const name = kind === "process"
      ? `${own.length} other processes`
      : `${own[0].name}, and ${own.length - 1} more`;
    const parts = own.map((row) => `${row.name}: ${size(row.bytes)}`).join("\n");
    return { kind, name, bytes: totalOf(own), parts };
  });
}

/** @param {Scene} scene @returns {{ rows: Row[], name: string, caption: string }} */
function accountOf(scene) {
  const { oom, name } = scene;
  const ledger = oom ? oom.ledger : scene.device?.ledger;
  if (!ledger) {
    const rows = ownRows(scene);
    return {
      rows,
      name,
      caption: `${size(totalOf(rows))} taken from the driver${
        oom ? ", as the snapshot was taken" : ""
      }`,
    };
  }
  const card = ledger.name || name;
  const rows = mergedByKind(ledger.rows);
  const own = rows.filter((row) => row.kind !== "process" && row.kind !== "elsewhere");
  const free = (/** @type {number} */ bytes) => /** @type {Row} */ ({
    kind: "free",
    name: "free",
    bytes,
  });
  // It was the budget that ran out, whatever else the card held.
  if (oom?.limit === "budget" && oom.total_bytes) {
    const caption = `${size(totalOf(own))} of the budget of ${
      size(oom.total_bytes)
    } in use at the failure`;
    return { rows: [...own, free(oom.free_bytes ?? 0)], name: card, caption };
  }
  const used = ledger.total - ledger.free;
  const isToScale = used >= ledger.total * LEAST_TO_SCALE;
  const caption = `${size(used)} of ${size(ledger.total)} in use${oom ? " at the failure" : ""}` +
    (isToScale ? "" : `; the bar is of that ${percent(used / ledger.total)}`);
  return { rows: isToScale ? [...rows, free(ledger.free)] : rows, name: card, caption };
}

/** @param {Scene} scene */
export function ledgerBar(scene) {
  const { rows, name, caption } = accountOf(scene);
  if (!rows.length) return null;
  const drawn = rows.filter((row) => row.bytes > 0);
  const whole = totalOf(drawn);
  let left = 0;
  const boxes = drawn.map(({ name, bytes, kind, parts }) => {
    const box = { x: `${left / whole * 100}%`, width: `${bytes / whole * 100}%`, height: "100%" };
    left += bytes;
    const paint = kind === "free" ? { class: "free" } : { fill: fillOf(LEDGER_FILLS[kind]) };
    return svg("rect", { ...box, ...paint }, svg("title", {}, parts ?? `${name}: ${size(bytes)}`));
  });
  const legend = rows.map(({ name, bytes, kind, parts }) =>
    el("li", { title: parts }, swatch(LEDGER_FILLS[kind]), name, el("b", "", size(bytes)))
  );
  const note = (scene.oom ? scene.oom.ledger : scene.device?.ledger)?.note;
  return el(
    "figure",
    { id: "ledger" },
    el("figcaption", "", el("b", "", name), " ", caption),
    svg("svg", { class: "bar", "aria-hidden": true }, ...boxes),
    el("ul", "legend", ...legend),
    note && el("p", "faint", `${note}.`),
  );
}
