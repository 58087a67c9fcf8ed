// An estimate and its interval on a short line, against a mark for no effect in the middle.

import { h } from "../lib/dom.js";

/** The line runs from -`reach` to `reach`. A missing end runs off it. */
export function interval({ value, low, high }, reach, tone) {
  const at = (x) => 50 + 50 * Math.max(-1, Math.min(x / reach, 1));
  const [from, to] = [at(low ?? -reach), at(high ?? reach)];
  return h(
    "span.interval",
    { class: tone, "aria-hidden": "true" },
    h("span.span", { style: { left: `${from}%`, width: `${to - from}%` } }),
    h("span.mark", { style: { left: `${at(value)}%` } }),
  );
}

/** Enough for all of these. */
export const reachOf = (intervals) =>
  1.1 * Math.max(1e-9, ...intervals.flatMap(({ value, low, high }) => [value, low, high].map((x) => Math.abs(x ?? 0))));
