// Lists that follow the search, and that start with their first few items.
import { button, el, refill } from "./dom.js";
import { counted, digits } from "./format.js";

/** Whether it has every word of the search. @param {Scene} scene @param {string} text */
export function matches(scene, text) {
  const lower = text.toLowerCase();
  return scene.terms.every((term) => lower.includes(term));
}

const MOST_AT_ONCE = 200;

/**
 * Fills `list`, and returns the line that goes below it.
 * @template T
 * @param {Scene} scene
 * @param {{ id: string, noun: string, list: HTMLElement, items: T[], first: number,
 *           words: (item: T) => string, make: (item: T) => HTMLElement }} options
 *   `id` is that of its section.
 */
export function listing(scene, { id, noun, list, items, first, words, make }) {
  const foot = el("p", "more");
  let most = first;
  const draw = () => {
    const found = scene.terms.length ? items.filter((item) => matches(scene, words(item))) : items;
    const shown = scene.terms.length ? Math.max(most, 20) : most;
    const more = Math.min(found.length - shown, MOST_AT_ONCE);
    refill(list, ...found.slice(0, shown).map(make));
    refill(
      foot,
      more > 0 && button(`Show ${digits(more)} more`, () => {
        most = shown + more;
        draw();
        // The button is gone, and the keyboard goes on from the first new item.
        const next = list.children[shown];
        next.setAttribute("tabindex", "-1");
        if (next instanceof HTMLElement) next.focus({ preventScroll: true });
      }),
      found.length === 0 && items.length > 0 && `No ${noun} matches the search.`,
    );
    return found.length ? counted(found.length, noun) : "";
  };
  draw();
  scene.searchers.set(id, draw);
  return foot;
}
