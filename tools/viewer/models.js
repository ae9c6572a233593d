// What each fold's models still hold, by role.
import { el, figure, section, table } from "./dom.js";
import { counted, size } from "./format.js";
import { listing } from "./search.js";

/** @param {Scene} scene */
export function modelsSection(scene) {
  const { models, model_count: count } = scene.process;
  const items = models.filter((model) => model.device === scene.name);
  if (!items.length) return null;
  const roles = Object.keys(items[0].bytes)
    .filter((role) => items.some((model) => model.bytes[role] > 0))
    .sort((a, b) => Number(a === "other") - Number(b === "other"));
  const list = el("tbody");
  const foot = listing(scene, {
    id: "models",
    noun: "model",
    list,
    items,
    first: 10,
    words: (model) => [model.model, ...roles.filter((role) => model.bytes[role])].join(" "),
    make: ({ model, fold, bytes }) =>
      el(
        "tr",
        "",
        el("th", { scope: "row" }, model),
        figure(fold === null ? "–" : String(fold)),
        ...roles.map((role) => figure(bytes[role] ? size(bytes[role]) : "–")),
        figure(el("b", "", size(roles.reduce((sum, role) => sum + bytes[role], 0)))),
      ),
  });
  const headings = ["Fold", ...roles.map((role) => role.replace("_", " ")), "Total"];
  return section(
    "models",
    "Models that are still live",
    [],
    table(["Model", ...headings.map((text) => `>${text}`)], list),
    foot,
    count > models.length && el("p", "faint", `${counted(count - models.length, "row")} left out.`),
  );
}
