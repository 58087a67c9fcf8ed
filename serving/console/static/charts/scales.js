// Axes: each has its `ends`, round `ticks` for a given amount of room, a `format` for them, and perhaps a `title`.

import { DAY, SECOND, day, minute, precise } from "../lib/format.js";

export const colour = (n) => `var(--series-${n % 6})`;

export function linear(values, { zero = false, margin = 0, whole = false, ...rest } = {}) {
  let [low, high] = extent(zero ? [0, ...values] : values);
  if (low === high) [low, high] = low ? extent([low * 0.9, low * 1.1]) : [0, 1];
  const spare = (high - low) * margin;
  const [from, to] = [zero && !low ? 0 : low - spare, high + spare];
  const step = Math.max(roundStep((to - from) / 5), whole ? 1 : 0);
  const ends = [Math.floor(from / step) * step, Math.ceil(to / step) * step];
  const ticks = (most) => multiples(ends, step * Math.ceil((ends[1] - ends[0]) / step / Math.max(most, 2)));
  return { ends, ticks, format: precise, ...rest };
}

export function logarithmic(values, rest) {
  const [low, high] = extent(values);
  const ends = [low / 1.6, high * 1.6];
  const powers = multiples([Math.log10(ends[0]) - 1, Math.log10(ends[1])], 1);
  const within = (leads) =>
    powers.flatMap((p) => leads.map((lead) => lead * 10 ** p)).filter((t) => t >= ends[0] && t <= ends[1]);
  const ticks = (most) =>
    [
      [1, 2, 3, 5, 7],
      [1, 2, 5],
      [1, 3],
    ]
      .map(within)
      .find((own) => own.length <= most) ?? within([1]);
  return { ends, ticks, warp: Math.log, format: precise, ...rest };
}

const TIME_STEPS = [
  ...[60, 120, 300, 600, 900, 1800, 3600, 10800, 21600, 43200].map((s) => s * SECOND),
  DAY,
  2 * DAY,
  7 * DAY,
];

export function time(ends, leastStep) {
  const span = ends[1] - ends[0];
  const step = (most) =>
    TIME_STEPS.find((own) => own >= leastStep && span / own <= most) ?? Math.ceil(span / most / DAY) * DAY;
  return { ends, ticks: (most) => multiples(ends, step(most)), format: (at) => (at % DAY ? minute(at) : day(at)) };
}

/** The function from an axis's values to pixels. */
export function placing({ ends, warp = Number }, from, to) {
  const [low, high] = ends.map((end) => warp(end));
  return (value) => from + ((warp(value) - low) / (high - low)) * (to - from);
}

function extent(values) {
  const known = values.filter(Number.isFinite);
  return known.length ? [Math.min(...known), Math.max(...known)] : [0, 0];
}

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((lead) => lead * power >= least * 0.999);
}

function multiples([low, high], step) {
  const first = Math.ceil(low / step - 1e-9);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, n) => (first + n) * step + 0);
}
