// A feature's profile: bars of equal width, whatever the widths of their bins.

import { h, svg } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { meter } from "../lib/parts.js";
import { bar, chart } from "./frame.js";
import { colour, linear } from "./scales.js";

export const formatOf = ({ measure }, name) =>
  ({ time: format.date, number: format.numberOf(name) })[measure] ?? format.number;

/** `from` is a value from which on the bars stand out. */
export function histogram(profile, { name, title, from, height }) {
  const { counts, edges, terms, rows, missing } = profile;
  if (profile.measure === "text") return commonest(profile);
  const [shown, shares] = [formatOf(profile, name), counts.map((count) => count / (rows - missing))];
  const isWide = edges[0] < edges.at(-1) / 2 && profile.measure !== "time";
  const rough = (edge) =>
    !isWide ? shown(edge) : shown === format.duration ? shown(edge, 2) : shown(Number(edge.toPrecision(2)));
  const every = (most) => Math.ceil(counts.length / most);
  const x = {
    ends: [0, counts.length],
    ticks: (most) =>
      (terms.length ? terms.map((_, n) => n + 0.5) : [...edges.keys()]).filter((_, n) => n % every(most) === 0),
    format: (place) => (terms.length ? shown(terms[Math.floor(place)]) : rough(edges[place])),
    title,
  };
  const bin = (n) => {
    if (terms.length) return shown(terms[n]);
    return n === counts.length - 1
      ? `${shown(edges[n])} or more`
      : n
        ? `${shown(edges[n])} to ${shown(edges[n + 1])}`
        : `under ${shown(edges[1])}`;
  };
  const isFaint = (n) => from != null && (terms[n] ?? edges[n + 1]) < from && n < counts.length - 1;
  const draw = (X, Y) => ({
    marks: shares.map((share, n) => bar(X(n), X(n + 1), Y(share), Y(0), colour(0), isFaint(n))),
    points: shares.map((share, n) => ({
      x: X(n + 0.5),
      title: bin(n),
      rows: [[format.percent(share), format.count(counts[n])]],
    })),
  });
  return chart({
    label: `Distribution of ${name}`,
    x,
    y: linear(shares, { zero: true, format: format.percent }),
    draw,
    height,
  });
}

function commonest({ terms, counts, rows, missing }) {
  const others = rows - missing - counts.reduce((sum, count) => sum + count, 0);
  const line = (term, count, shade) =>
    h(
      "li",
      h("bdi", term),
      meter(count / Math.max(others, ...counts), shade),
      h("b", format.percent(count / (rows - missing))),
    );
  return h(
    "ul.shares",
    terms.map((term, n) => line(term, counts[n])),
    others > 0 && line("All others", others, "var(--faint)"),
  );
}

export function sparkline({ counts }) {
  const [width, height, most] = [96, 22, Math.max(...counts)];
  const each = width / Math.max(counts.length, 8);
  const bars = counts.map((count, n) =>
    bar(n * each, (n + 1) * each, height - Math.max((height * count) / most, 1), height, colour(0)),
  );
  return svg("svg.sparkline", { width, height, "aria-hidden": "true" }, bars);
}
