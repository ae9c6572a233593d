// Builds elements. A string only ever becomes a text node, so no name can be taken for markup.

/** @typedef {Record<string, string | number | boolean | null | undefined>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Content[]} children
 */
function furnish(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== null && value !== undefined) element.setAttribute(name, String(value));
  }
  for (const child of children) if (child) element.append(child);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Attributes} [attributes] A string is the class.
 * @param {Content[]} children
 */
export function el(tag, attributes = {}, ...children) {
  const all = typeof attributes === "string" ? { class: attributes || null } : attributes;
  return furnish(document.createElement(tag), all, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {Content[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {Element} element @param {Content[]} children */
export function refill(element, ...children) {
  element.replaceChildren();
  furnish(element, {}, children);
}

/** @param {Content} label @param {() => void} act @param {Attributes} [attributes] */
export function button(label, act, attributes = {}) {
  const element = el("button", { type: "button", ...attributes }, label);
  element.addEventListener("click", act);
  return element;
}

/**
 * Buttons of which one is pressed.
 * @param {string} name
 * @param {string[]} labels
 * @param {number} first
 * @param {(index: number) => void} choose
 */
export function choice(name, labels, first, choose) {
  const buttons = labels.map((label, index) =>
    button(label, () => {
      buttons.forEach((one, i) => one.setAttribute("aria-pressed", String(i === index)));
      choose(index);
    }, { "aria-pressed": index === first })
  );
  return el("div", { class: "choice", role: "group", "aria-label": name }, ...buttons);
}

/** @param {string} id @param {string} title @param {Content[]} tools @param {Content[]} body */
export function section(id, title, tools, ...body) {
  const head = el("div", "head", el("h2", { id: `${id}-title` }, title), ...tools);
  return el("section", { id, "aria-labelledby": `${id}-title` }, head, ...body);
}

/** @param {string} summary @param {() => Content[]} make Called when it is first opened. */
export function folded(summary, make) {
  const details = el("details", "", el("summary", "", summary));
  details.addEventListener("toggle", () => furnish(details, {}, make()), { once: true });
  return details;
}

/**
 * A heading that starts with ">" is of numbers, and is set to the right.
 * @param {string[]} headings
 * @param {HTMLElement} body
 */
export function table(headings, body) {
  const cells = headings.map((text) =>
    el("th", { scope: "col", class: text[0] === ">" ? "number" : null }, text.replace(/^>/, ""))
  );
  return el("div", "scroll", el("table", "", el("thead", "", el("tr", "", ...cells)), body));
}

/** @param {Content[]} content */
export function cell(...content) {
  return el("td", "", ...content);
}

/** @param {Content[]} content */
export function figure(...content) {
  return el("td", "number", ...content);
}

/** @param {number} share From 0 to 1. */
export function meter(share) {
  const filled = el("span");
  filled.style.width = `${Math.max(0, Math.min(share, 1)) * 100}%`;
  return el("span", { class: "meter", "aria-hidden": true }, filled);
}

/** A sentence of the report, with what is between backticks as code. @param {string} text */
export function prose(text) {
  return text.split(/`([^`]+)`/).map((part, i) => i % 2 ? el("code", "", part) : part);
}
