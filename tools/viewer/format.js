// Numbers and frames as words, the same as in the text report.

const UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];

/** @param {number} bytes */
export function unitOf(bytes) {
  let power = Math.abs(bytes) < 1024 ? 0 : 1;
  while (power && power < 4 && Math.abs(bytes) / 1024 ** power >= 1023.95) power++;
  return { name: UNITS[power], bytes: 1024 ** power };
}

/** @param {number} bytes */
export function size(bytes) {
  const unit = unitOf(bytes);
  if (unit.bytes === 1) return `${bytes} B`;
  // printf rounds a tie to the even digit, and toFixed away from zero.
  const tenths = bytes / unit.bytes * 10;
  const rounded = Math.abs(tenths % 1) === 0.5 ? 2 * Math.round(tenths / 2) : Math.round(tenths);
  return `${(rounded / 10).toFixed(1)} ${unit.name}`;
}

/** @param {number} bytes */
export function signed(bytes) {
  return (bytes > 0 ? "+" : "") + size(bytes);
}

/** @param {number} number */
export function digits(number) {
  return number.toLocaleString("en-US");
}

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${digits(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} share From 0 to 1. */
export function percent(share) {
  return share > 0 && share < 0.005 ? "<1%" : `${Math.round(share * 100)}%`;
}

/** @param {string} text */
export function sentence(text) {
  const start = /^(cuda|cpu)\b/.test(text) ? text[0] : text.charAt(0).toUpperCase();
  return start + text.slice(1) + (text.endsWith(".") ? "" : ".");
}

/** @param {Charts} charts @param {number} time */
export function instant(charts, time) {
  return charts.has_clock ? `${(time / 1e6).toFixed(3)} s` : `event ${digits(time)}`;
}

/** @param {string} path */
export function baseName(path) {
  return path.replace(/\/+$/, "").split("/").pop() ?? "";
}

/** @param {Frame} frame */
export function placeOf(frame) {
  if (frame.file) return baseName(frame.file) + (frame.line ? `:${frame.line}` : "");
  return frame.module ? baseName(frame.module) : frame.function ? "" : "no stack";
}

/** All that a search may find in it. @param {Frame} frame */
export function wordsOf(frame) {
  return [placeOf(frame), frame.file, frame.function, frame.source].join(" ");
}
