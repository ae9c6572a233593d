// Stacks and their source lines.
import { el, folded } from "./dom.js";
import { counted, placeOf } from "./format.js";

/** A place and its line, or else its function. @param {Frame} frame */
export function siteLine(frame) {
  return el(
    "span",
    { class: "site", title: frame.file ?? frame.module },
    el("span", "place", placeOf(frame)),
    " ",
    el("code", "", frame.source ?? frame.function),
  );
}

/** @param {Frame[]} frames */
export function frameList(frames) {
  const item = (/** @type {Frame} */ frame) =>
    el(
      "li",
      frame.user ? "own" : "",
      el("span", { class: "place", title: frame.file ?? frame.module }, placeOf(frame)),
      " ",
      el("span", "function", frame.function),
      frame.source && el("code", "", frame.source),
    );
  return el("ol", "frames", ...frames.map(item));
}

/**
 * The user's innermost lines, with the whole stack folded below.
 * @param {Frame[]} stack
 * @param {Frame} [site] What to show if none is the user's.
 */
export function sourceLines(stack, site = stack[0]) {
  const own = stack.filter((frame) => frame.user).slice(0, 3);
  if (!site) return el("p", "faint", "It has no stack.");
  return el(
    "div",
    "",
    frameList(own.length ? own : [site]),
    stack.length > Math.max(own.length, 1) &&
      folded(`All ${counted(stack.length, "frame")}`, () => [frameList(stack)]),
  );
}
