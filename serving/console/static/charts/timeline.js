// Values over equal steps of time, as stacked bars or as lines.

import { svg } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { bar, chart, path } from "./frame.js";
import { linear, time } from "./scales.js";

/** `series` are {name, colour, values}. With `isOpen` the last step is not over, and is drawn faint. */
export function bars({ start, step, series, isOpen, y, ...rest }) {
  const totals = series[0].values.map((_, n) => series.reduce((sum, { values }) => sum + values[n], 0));
  const marks = (X, Y) =>
    totals.map((_, n) => {
      let below = 0;
      const [from, to] = [X(start + (n - 0.5) * step), X(start + (n + 0.5) * step)];
      const isFaint = Boolean(isOpen) && n === totals.length - 1;
      return series.map(({ values, colour }) =>
        bar(from, to, Y((below += values[n])), Y(below - values[n]), colour, isFaint),
      );
    });
  return over(start, step, series, linear(totals, { zero: true, ...y }), marks, rest);
}

/** A series may have `lows` and `highs` for a band, and null for a gap. `rule` is a level to mark. */
export function lines({ start, step, series, rule, y, ...rest }) {
  const levels = [rule, ...series.flatMap(({ values, lows = [], highs = [] }) => [...values, ...lows, ...highs])];
  const marks = (X, Y, box) => {
    const placed = (values) => values.flatMap((value, n) => (value == null ? [] : [[X(start + n * step), Y(value)]]));
    const line = ({ values, lows, highs, colour }) => [
      lows && svg("path.band", { d: path([...placed(highs), ...placed(lows).reverse()]), fill: colour }),
      lows &&
        lows.map(
          (low, n) =>
            low != null &&
            svg("path.whisker", { d: `M${X(start + n * step)} ${Y(low)}V${Y(highs[n])}`, stroke: colour }),
        ),
      svg("path.line", { d: path(placed(values)), stroke: colour }),
      placed(values).length < 32 &&
        placed(values).map(([cx, cy]) => svg("circle.point", { cx, cy, r: 3.5, fill: colour })),
    ];
    return [
      rule != null && svg("line.rule", { x1: box.left, x2: box.right, y1: Y(rule), y2: Y(rule) }),
      series.map(line),
    ];
  };
  return over(start, step, series, linear(levels, { zero: true, ...y }), marks, rest);
}

function over(start, step, series, y, marks, rest) {
  const steps = series[0].values.map((_, n) => start + n * step);
  const title =
    step >= format.DAY ? format.date : step < 60 * format.SECOND ? (at) => `${format.second(at)} UTC` : format.moment;
  const shown = y.detail ?? y.format;
  const row =
    (n) =>
    ({ name, values, lows, highs, colour }) => [
      name,
      shown(values[n]) + (lows?.[n] != null ? ` (${format.range({ low: lows[n], high: highs[n] }, shown)})` : ""),
      colour,
    ];
  const draw = (X, Y, box) => ({
    marks: marks(X, Y, box),
    points: steps.map((at, n) => ({ x: X(at), title: title(at), rows: series.map(row(n)) })),
  });
  const x = time([start - step / 2, steps.at(-1) + step / 2], step);
  return chart({ x, y, draw, legend: series.length > 1 ? series : [], ...rest });
}
