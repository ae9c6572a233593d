// The bar at the top: which process and device, the search, and the theme.
import { button, el, refill } from "./dom.js";
import { baseName } from "./format.js";

/** @param {string} label @param {(value: string) => void} choose */
function menu(label, choose) {
  const select = el("select", { id: label.toLowerCase() });
  select.addEventListener("change", () => choose(select.value));
  return { select, label: el("label", "", label, select) };
}

function themeButton() {
  const root = document.documentElement;
  const isDark = () =>
    (root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) ===
      "dark";
  const toggle = button("◐", () => root.dataset.theme = isDark() ? "light" : "dark", {
    id: "theme",
    title: "Light or dark",
    "aria-label": "Switch between light and dark",
  });
  return toggle;
}

/** @param {(terms: string[]) => [id: string, text: string][]} find */
function searchBox(find) {
  const input = el("input", {
    id: "search",
    type: "search",
    placeholder: "Search  ( / )",
    "aria-label": "Search names, files and lines",
    autocomplete: "off",
    spellcheck: false,
  });
  const status = el("p", { id: "found", role: "status" });
  const apply = () => {
    const terms = input.value.toLowerCase().split(/\s+/).filter(Boolean);
    const links = find(terms).map(([id, text]) => el("a", { href: `#${id}` }, text));
    refill(status, ...(!terms.length ? [] : links.length ? links : ["Nothing matches."]));
  };
  input.addEventListener("input", apply);
  input.addEventListener("keydown", (event) => {
    if (event.key === "Enter") status.querySelector("a")?.click();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === input || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    input.select();
    input.focus();
  });
  return { input, status, apply };
}

/**
 * @param {HTMLElement} bar
 * @param {Index} index
 * @param {{ chooseProcess: (number: number) => void, chooseDevice: (name: string) => void,
 *           find: (terms: string[]) => [id: string, text: string][] }} actions
 * @returns {(number: number, devices: string[], device: string) => void} Call it with each scene.
 */
export function fillBar(bar, index, { chooseProcess, chooseDevice, find }) {
  const processes = menu(index.job ? "Rank" : "Process", (value) => chooseProcess(Number(value)));
  index.processes.forEach(({ pid, rank }, value) => {
    processes.select.append(el("option", { value }, rank === null ? `pid ${pid}` : `rank ${rank}`));
  });
  const devices = menu("Device", chooseDevice);
  const search = searchBox(find);
  const names = [index.before, index.path].flatMap((path) => path ? baseName(path) : []);
  refill(
    bar,
    el("b", "brand", "vramtrace"),
    el("span", { class: "path", title: index.path }, names.join(" → ")),
    index.processes.length > 1 && processes.label,
    devices.label,
    search.input,
    themeButton(),
    search.status,
  );
  return (number, choices, device) => {
    processes.select.value = String(number);
    refill(devices.select, ...choices.map((name) => el("option", { value: name }, name)));
    devices.select.value = device;
    devices.label.hidden = !choices.length;
    search.apply();
  };
}
