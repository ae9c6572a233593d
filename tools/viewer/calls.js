// Merges blocks' stacks into the tree that the flame graph draws.
import { placeOf, wordsOf } from "./format.js";
import { stackOf } from "./past.js";

/**
 * @typedef {object} Call
 * @property {string} label
 * @property {string} words What a search may find in it.
 * @property {Frame} [frame]
 * @property {number} own The bytes that end here.
 * @property {Partial<Record<Standing, number>>} standings With its callees'.
 * @property {Map<string, Call>} callees
 */

/** @param {string} label @param {Frame} [frame] @returns {Call} */
export function newCall(label, frame) {
  return {
    label,
    frame,
    words: frame ? wordsOf(frame) : label,
    own: 0,
    standings: {},
    callees: new Map(),
  };
}

/** @param {Frame} frame */
function labelOf(frame) {
  return [frame.function, placeOf(frame)].filter(Boolean).join("  ");
}

/** @typedef {(frame: Frame) => boolean} Sieve Which frames to keep. */

/** Every call of a module passes through these, which say nothing. */
const PLUMBING = /(^|\.)_(wrapped_)?call_impl$/;

/** @type {Record<string, Sieve>} */
export const SIEVES = {
  "Your code": (frame) => frame.user,
  Python: (frame) =>
    frame.user || (!!frame.file?.endsWith(".py") && !PLUMBING.test(frame.function ?? "")),
  "All frames": () => true,
};

/** Outermost first. @param {Charts} charts @param {Group} group @param {Sieve} sieve */
function framesToShow(charts, group, sieve) {
  const kept = stackOf(charts, group.node).reverse().filter(sieve);
  return kept.length ? kept : group.site ? [charts.frames[group.site]] : [];
}

/**
 * Each stack ends with its blocks' verdict and owner, so that these are not told by colour alone.
 * @param {Call} root
 * @param {Charts} charts
 * @param {Share[]} shares
 * @param {Sieve} sieve
 */
export function addShares(root, charts, shares, sieve) {
  for (const { group, bytes } of shares) {
    const path = framesToShow(charts, group, sieve).map((frame) => ({
      label: labelOf(frame),
      frame,
    }));
    let call = root;
    const count = () =>
      call.standings[group.standing] = (call.standings[group.standing] ?? 0) + bytes;
    count();
    for (
      const { label, frame } of [...path, {
        label: `${group.standing}: ${group.owner}`,
        frame: undefined,
      }]
    ) {
      const key = `${label}\n${frame?.file}`;
      const callee = call.callees.get(key) ?? newCall(label, frame);
      call.callees.set(key, callee);
      call = callee;
      count();
    }
    call.own += bytes;
  }
  return root;
}

/**
 * By stack, what each holds more, and less, than before. Two runs may be in different folders.
 * @param {Charts} charts
 * @param {string} device
 * @param {Sieve} sieve
 */
export function changesOf(charts, device, sieve) {
  /** @type {Map<string, { net: number, after: Share[], before: Share[] }>} */
  const stacks = new Map();
  for (const side of /** @type {const} */ (["before", "after"])) {
    for (const share of charts[side][device] ?? []) {
      const key = framesToShow(charts, share.group, sieve).map(labelOf).join("\n");
      const stack = stacks.get(key) ?? { net: 0, after: [], before: [] };
      stacks.set(key, stack);
      stack.net += side === "after" ? share.bytes : -share.bytes;
      stack[side].push(share);
    }
  }
  /** @type {{ grown: Share[], shrunk: Share[] }} */
  const changes = { grown: [], shrunk: [] };
  for (const { net, after, before } of stacks.values()) {
    let left = Math.abs(net);
    // The diff's findings are what is new, so they take the growth first.
    const order = (/** @type {Share} */ share) => Number(share.group.finding === null);
    for (const { group, bytes } of (net > 0 ? after : before).sort((a, b) => order(a) - order(b))) {
      if (left > 0) {
        changes[net > 0 ? "grown" : "shrunk"].push({ group, bytes: Math.min(bytes, left) });
      }
      left -= bytes;
    }
  }
  return changes;
}
