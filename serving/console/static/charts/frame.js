// What every chart has: axes, a grid, a size that follows the page, and a tooltip.

import { fill, h, svg } from "../lib/dom.js";
import { swatch } from "../lib/parts.js";
import { placing } from "./scales.js";
import { tooltip } from "./tooltip.js";

export const CHARACTER = 6.4;

/** `draw(X, Y, box)` gives the `marks`, and the `points` that the tooltip stops at. X and Y turn values into pixels. */
export function chart({ label, x, y, draw, height = 220, legend = [] }) {
  const plot = h("div.plot", { tabindex: 0, role: "group", "aria-label": label, style: { height: `${height}px` } });
  const tip = tooltip(plot);
  new ResizeObserver(
    ([
      {
        contentRect: { width },
      },
    ]) => {
      if (!width) return;
      const levels = y.ticks(Math.floor(height / 36));
      const left = 12 + CHARACTER * Math.max(2, ...levels.map((level) => y.format(level).length));
      const box = { left, right: width - 14, top: y.title ? 28 : 10, bottom: height - (x.title ? 42 : 24) };
      const [X, Y] = [placing(x, box.left, box.right), placing(y, box.bottom, box.top)];
      const { marks, points } = draw(X, Y, box);
      const axes = [
        levels.map((level) => [
          svg("line.grid", { x1: box.left, x2: box.right, y1: Y(level), y2: Y(level) }),
          svg("text", { x: box.left - 8, y: Y(level) + 4, "text-anchor": "end" }, y.format(level)),
        ]),
        svg("line.axis", { x1: box.left, x2: box.right, y1: box.bottom, y2: box.bottom }),
        x
          .ticks(Math.max(Math.floor((width - left) / 70), 2))
          .map((tick) => [
            svg("line.axis", { x1: X(tick), x2: X(tick), y1: box.bottom, y2: box.bottom + 4 }),
            svg("text", { x: X(tick), y: box.bottom + 18, "text-anchor": "middle" }, x.format(tick)),
          ]),
        x.title &&
          svg("text.title", { x: (box.left + box.right) / 2, y: height - 4, "text-anchor": "middle" }, x.title),
        y.title && svg("text.title", { x: 0, y: 11 }, y.title),
      ];
      fill(plot, svg("svg", { width, height, "aria-hidden": "true" }, axes, marks), tip.follow(points, box));
    },
  ).observe(plot);
  const keys = legend.map(({ name, colour }) => h("span", swatch(colour), name));
  return h("figure.chart", plot, keys.length > 0 && h("figcaption.legend", keys));
}

export const path = (points) => points.map(([x, y], n) => `${n ? "L" : "M"}${x.toFixed(1)} ${y.toFixed(1)}`).join("");

export function bar(from, to, top, bottom, colour, faint = false) {
  const gap = Math.min((to - from) * 0.14, 6);
  const shape = {
    x: from + gap,
    width: to - from - 2 * gap,
    y: top,
    height: bottom - top,
    rx: Math.min(2.5, (to - from) / 6),
  };
  return svg("rect", { ...shape, fill: colour, opacity: faint && 0.45 });
}
