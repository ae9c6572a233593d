// The flame graph: callers above, and widths in bytes.
import { addShares, changesOf, newCall, SIEVES } from "./calls.js";
import { choice, el, refill, section } from "./dom.js";
import { instant, percent, size } from "./format.js";
import { siteLine } from "./frames.js";
import { indexAt, momentAt, totalOf } from "./past.js";
import { matches } from "./search.js";

/** @typedef {d3.Tree<import("./calls.js").Call>} Cell */

const FLAME_ROW = 22;
const NARROWEST = 1 / 500;

/** @param {Cell} cell */
function mainStanding({ data: { standings } }) {
  return Object.entries(standings).reduce((a, b) => b[1] > a[1] ? b : a, ["working", 0])[0];
}

class Flame {
  element = el("div", { class: "flame", role: "group", "aria-label": "Stacks" });
  status = el("p", { class: "readout", role: "status" });
  /** @type {Map<Cell, HTMLElement>} */
  #buttons = new Map();
  /** @type {Cell | undefined} */
  #root;

  /** @param {Scene} scene */
  constructor(scene) {
    this.scene = scene;
  }

  /** @param {import("./calls.js").Call} calls */
  show(calls) {
    const tree = d3.hierarchy(calls, (call) => [...call.callees.values()]);
    const root = tree.sum((call) => call.own).sort((a, b) => b.value - a.value);
    this.#root = /** @type {Cell} */ (d3.partition()(root));
    this.#zoom(root);
  }

  /** Marks what the search finds, and says how much that is. */
  search() {
    const isFound = (/** @type {Cell} */ cell) =>
      this.scene.terms.length > 0 && cell.depth > 0 && matches(this.scene, cell.data.words);
    for (const [cell, button] of this.#buttons) button.classList.toggle("found", isFound(cell));
    this.element.classList.toggle("searched", this.scene.terms.length > 0);
    /** @type {(cell: Cell) => number} */
    const bytesIn = (cell) =>
      isFound(cell)
        ? cell.value
        : (cell.children ?? []).reduce((sum, one) => sum + bytesIn(one), 0);
    const bytes = this.#root ? bytesIn(this.#root) : 0;
    return bytes ? `${size(bytes)} in the flame graph` : "";
  }

  /** @param {Cell} top */
  #zoom(top) {
    const width = top.x1 - top.x0 || 1;
    const cells = [...top.ancestors().reverse(), ...top.descendants().slice(1)]
      .filter((cell) => cell === top || (cell.x1 - cell.x0) / width >= NARROWEST);
    this.#buttons = new Map(cells.map((cell) => {
      const button = this.#button(cell);
      const isAbove = cell.depth <= top.depth;
      button.style.left = isAbove ? "0" : `${(cell.x0 - top.x0) / width * 100}%`;
      button.style.width = isAbove ? "100%" : `${(cell.x1 - cell.x0) / width * 100}%`;
      button.style.top = `${cell.depth * FLAME_ROW}px`;
      button.classList.toggle("above", cell.depth < top.depth);
      button.tabIndex = cell === top ? 0 : -1;
      return [cell, button];
    }));
    const rows = cells.reduce((most, cell) => Math.max(most, cell.depth + 1), 0);
    this.element.style.height = `${rows * FLAME_ROW}px`;
    const all = document.createDocumentFragment();
    for (const button of this.#buttons.values()) all.append(button);
    refill(this.element, all);
    refill(
      this.status,
      el("span", "faint", "Click a frame to widen it. Keys: arrows, Enter, Esc."),
    );
    this.search();
  }

  /** @param {Cell} cell */
  #button(cell) {
    const button = el(
      "button",
      { type: "button", class: `is-${mainStanding(cell)}${cell.children ? "" : " leaf"}` },
      el("span", "", cell.data.label),
      el("span", "amount", size(cell.value)),
    );
    const open = (/** @type {Cell} */ top) => {
      this.#zoom(top);
      this.#buttons.get(top)?.focus({ preventScroll: true });
    };
    button.addEventListener("click", () => open(cell));
    button.addEventListener("pointerenter", () => this.#describe(cell));
    button.addEventListener("focus", () => this.#describe(cell));
    button.addEventListener("keydown", (event) => {
      if (event.key === "Escape" && this.#root) open(this.#root);
      if (!event.key.startsWith("Arrow")) return;
      event.preventDefault();
      const row = [...this.#buttons.keys()].filter((one) => one.depth === cell.depth);
      const next = {
        ArrowUp: cell.parent,
        ArrowDown: cell.children?.find((one) => this.#buttons.has(one)),
        ArrowLeft: row[row.indexOf(cell) - 1],
        ArrowRight: row[row.indexOf(cell) + 1],
      }[event.key];
      const target = next && this.#buttons.get(next);
      if (!target) return;
      [button.tabIndex, target.tabIndex] = [-1, 0];
      target.focus();
    });
    return button;
  }

  /** @param {Cell} cell */
  #describe({ data, value }) {
    const parts = Object.entries(data.standings).map(([name, bytes]) => `${size(bytes)} ${name}`);
    refill(
      this.status,
      el("b", "", `${size(value)} (${percent(value / (this.#root?.value || 1))})`),
      " ",
      data.frame ? siteLine(data.frame) : data.label,
      " ",
      el("span", "faint", parts.join(", ")),
    );
  }
}

/** @typedef {{ label: string, calls: (sieve: import("./calls.js").Sieve) => import("./calls.js").Call }} Subject */

/** @param {Charts} charts @param {string} label @param {() => Moment} moment @returns {Subject} */
function momentSubject(charts, label, moment) {
  return {
    label,
    calls: (sieve) => {
      const { shares, unlisted } = moment();
      const root = addShares(newCall(`all, ${label.toLowerCase()}`), charts, shares, sieve);
      if (unlisted) root.callees.set("", { ...newCall("not itemised"), own: unlisted });
      return root;
    },
  };
}

/** @param {Charts} charts @param {string} device @returns {Subject[]} */
function diffSubjects(charts, device) {
  return /** @type {const} */ ([["grown", "Grew"], ["shrunk", "Shrank"]])
    .filter(([side]) =>
      side === "grown" || totalOf(changesOf(charts, device, SIEVES["Your code"])[side]) > 0
    )
    .map(([side, label]) => ({
      label,
      calls: (sieve) => {
        const root = newCall(`all that ${label.toLowerCase()}, net for each stack`);
        return addShares(root, charts, changesOf(charts, device, sieve)[side], sieve);
      },
    }));
}

/** @param {Scene} scene */
export function flameSection(scene) {
  const { past, process: { charts, is_diff: isDiff }, name } = scene;
  if (!charts || (!past && !isDiff)) return null;
  const subjects = isDiff ? diffSubjects(charts, name) : [];
  if (past) {
    // Of a snapshot alone, only the last moment is whole.
    const isAlone = charts.events_begin >= charts.end;
    const time = scene.oom?.time ?? charts.snapshots.at(-1)?.time ??
      (scene.process.ending ? null : charts.last_fold_end) ?? charts.end;
    const label = scene.oom
      ? "At the failure"
      : isAlone || charts.snapshots.length
      ? "In the snapshot"
      : "At the end";
    const last = momentSubject(charts, label, () => momentAt(past, indexAt(past, time)));
    const peak = momentSubject(charts, "At the peak", () => momentAt(past, past.peak));
    subjects.push(...isAlone ? [last] : scene.oom ? [last, peak] : [peak, last]);
  }
  const flame = new Flame(scene);
  let [subject] = subjects;
  const hasPython = charts.frames.some((frame) => !frame.user && SIEVES.Python(frame));
  const sieves = Object.keys(SIEVES).filter((name) => hasPython || name !== "Python");
  const firstSieve = hasPython ? 1 : 0;
  let sieve = SIEVES[sieves[firstSieve]];
  const draw = () => flame.show(subject.calls(sieve));
  const moments = el("div");
  const offer = (/** @type {Subject[]} */ all, /** @type {number} */ first) => {
    const choose = (/** @type {number} */ index) => {
      subject = all[index];
      draw();
    };
    refill(moments, choice("What to show", all.map((one) => one.label), first, choose));
    choose(first);
  };
  offer(subjects, 0);
  scene.searchers.set("flame", () => flame.search());
  scene.followers.push((moment) => {
    const picked = momentSubject(charts, `At ${instant(charts, moment.time)}`, () => moment);
    offer([...subjects, picked], subjects.length);
  });
  const frames = choice("Frames", sieves, firstSieve, (index) => {
    sieve = SIEVES[sieves[index]];
    draw();
  });
  return section("flame", "Flame graph", [moments, frames], flame.status, flame.element);
}
