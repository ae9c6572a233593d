// The allocator's segments, what lies in them, and what keeps each from going back to the driver.
import { cell, choice, el, figure, refill, section, svg, table } from "./dom.js";
import { badge, fillOf, STANDINGS, swatch } from "./fills.js";
import { counted, digits, placeOf, sentence, size, wordsOf } from "./format.js";
import { siteLine } from "./frames.js";
import { listing, matches } from "./search.js";

/** About how many rows the segments fill, were none widened to be seen. */
const SEGMENT_ROWS = 4;

/** @param {Past} past @param {number} number */
function wordsOfGroup({ charts, chart }, number) {
  const { standing, owner, site } = chart.groups[number];
  return [standing, owner, wordsOf(charts.frames[site])].join(" ");
}

/** @param {Past} past @param {Segment} segment */
function segmentText({ charts, chart }, segment) {
  const where = `${size(segment.size)} at 0x${segment.address.toString(16)}` +
    (segment.private ? ", in a private pool" : "");
  if (segment.oldest === null) return `${where}: empty`;
  const { standing, owner, site } = chart.groups[segment.oldest];
  const place = placeOf(charts.frames[site]);
  return `${where}: ${counted(segment.blocks, "block")}, ${size(segment.free)} free. The oldest ` +
    `is ${standing}${owner === place ? "" : `, ${owner}`}, from ${place}`;
}

/** @param {Past} past @param {Segment} segment @param {number} row The bytes in one. */
function segmentBox(past, segment, row) {
  const share = (/** @type {number} */ bytes) => `${bytes / segment.size * 100}%`;
  const pieces = segment.pieces.map(([offset, bytes, group]) => {
    const { standing } = past.chart.groups[group];
    const box = { x: share(offset), width: share(bytes), height: "100%" };
    return svg("rect", { ...box, fill: fillOf(standing), class: `is-${standing}` });
  });
  // Most of it is free, and yet it cannot be returned.
  const isPinned = segment.blocks > 0 && !segment.private && segment.free > segment.size / 2;
  const box = el(
    "div",
    {
      class: `segment${isPinned ? " pinned" : ""}`,
      role: "img",
      tabindex: -1,
      "aria-label": segmentText(past, segment),
    },
    svg("svg", {}, ...pieces),
  );
  box.style.width = `${Math.min(segment.size / row, 1) * 100}%`;
  return box;
}

/** One stop for the Tab key, and the arrows move within it. @param {HTMLElement[]} boxes */
function segmentGrid(boxes) {
  const status = el(
    "p",
    "readout",
    el("span", "faint", "Point at a segment, or use the arrow keys."),
  );
  boxes.forEach((box, i) => {
    for (const type of ["pointerenter", "focus"]) {
      box.addEventListener(type, () => refill(status, box.ariaLabel));
    }
    box.addEventListener("keydown", (event) => {
      const next =
        boxes[i + ({ ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key] ?? NaN)];
      if (!next) return;
      event.preventDefault();
      [box.tabIndex, next.tabIndex] = [-1, 0];
      next.focus();
    });
  });
  if (boxes.length) boxes[0].tabIndex = 0;
  return [el("div", "segments", ...boxes), status];
}

/** Groups that differ only in their callers are one row. @param {Past} past @param {SegmentMap} map */
function pinsBySite({ chart }, map) {
  /** @type {Map<string, SegmentMap["pins"][0]>} */
  const rows = new Map();
  for (const pin of map.pins) {
    const { standing, owner, site } = chart.groups[pin.group];
    const key = [standing, site, owner].join();
    const row = rows.get(key) ?? { group: pin.group, bytes: 0, free: 0, segments: 0 };
    for (const field of /** @type {const} */ (["bytes", "free", "segments"])) {
      row[field] += pin[field];
    }
    rows.set(key, row);
  }
  return [...rows.values()].sort((a, b) => b.free - a.free);
}

/** @param {Scene} scene @param {Past} past @param {SegmentMap} map @returns {Content[]} */
function mapParts(scene, past, map) {
  const { charts, chart } = past;
  const row = Math.max(map.segments[0].size, map.reserved / SEGMENT_ROWS);
  const boxes = map.segments.map((segment) => segmentBox(past, segment, row));
  const list = el("tbody");
  const foot = listing(scene, {
    id: "segments",
    noun: "pinning site",
    list,
    items: pinsBySite(past, map),
    first: 4,
    words: (pin) => wordsOfGroup(past, pin.group),
    make: ({ group, bytes, free, segments }) =>
      el(
        "tr",
        "",
        figure(size(free)),
        figure(digits(segments)),
        figure(size(bytes)),
        cell(badge(chart.groups[group].standing)),
        cell(chart.groups[group].owner),
        cell(!chart.groups[group].pooled && siteLine(charts.frames[chart.groups[group].site])),
      ),
  });
  const searchPins = scene.searchers.get("segments");
  const search = () => {
    const found = chart.groups.map((_, i) =>
      !scene.terms.length || matches(scene, wordsOfGroup(past, i))
    );
    const has = map.segments.map(({ pieces }) => pieces.some(([, , group]) => found[group]));
    boxes.forEach((box, i) => box.classList.toggle("dimmed", scene.terms.length > 0 && !has[i]));
    const pins = searchPins?.() ?? "";
    return has.includes(true) ? counted(has.filter(Boolean).length, "segment") : pins;
  };
  scene.searchers.set("segments", search);
  if (scene.terms.length) search();

  const present = new Set(
    map.segments.flatMap(({ pieces }) => pieces.map(([, , i]) => chart.groups[i].standing)),
  );
  const summary = `${counted(map.count, "segment")} of ${size(map.reserved)} in all: ` +
    `${size(map.empty)} in empty ones, and ${size(map.stranded)} free in ones that blocks pin.` +
    (map.private ? ` Private pools keep ${size(map.private)} more free.` : "") +
    (map.count > boxes.length ? ` The largest ${boxes.length} are drawn.` : "");
  return [
    el("p", "", summary),
    el(
      "ul",
      "legend",
      ...STANDINGS.filter((name) => present.has(name)).map((name) => el("li", "", badge(name))),
      el("li", "", swatch("free"), "free"),
      el("li", "", "▾ pinned, and mostly free"),
    ),
    ...segmentGrid(boxes),
    map.pins.length > 0 &&
    table([">Free but pinned", ">Segments", ">By", "Verdict", "Owner", "Made at"], list),
    foot,
  ];
}

/** @param {Scene} scene */
export function segmentsSection(scene) {
  const { past } = scene;
  const maps = past?.chart.maps;
  if (!past || !maps?.length) return null;
  const body = el("div");
  const show = (/** @type {number} */ index) => refill(body, ...mapParts(scene, past, maps[index]));
  const failure = maps.findIndex((map) => map.label === "at the failure" && scene.oom);
  const first = failure >= 0
    ? failure
    : Math.max(maps.findLastIndex((map) => map.label !== "at the peak"), 0);
  show(first);
  const labels = maps.map((map) => sentence(map.label).slice(0, -1));
  return section("segments", "Segments", [choice("When", labels, first, show)], body);
}
