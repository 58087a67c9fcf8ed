// Reading a chart's values, by pointer or by the arrow keys.

import { fill, h } from "../lib/dom.js";
import { swatch } from "../lib/parts.js";

/** A point is {x, title, rows: [[name, value, colour]]}, with a `y` where its height tells it from others. */
export function tooltip(plot) {
  const [tip, guide] = [h("div.tooltip", { hidden: "", role: "status" }), h("div.guide", { hidden: "" })];
  let [points, box, place] = [[], null, -1];

  function show(wanted) {
    const point = points[(place = wanted)];
    tip.hidden = guide.hidden = !point;
    if (!point) return;
    const line = ([name, value, colour]) => h("div", h("span", colour && swatch(colour), name), h("b", value));
    fill(tip, h("strong", point.title), point.rows.map(line));
    const beside = point.x > plot.clientWidth / 2 ? point.x - tip.offsetWidth - 14 : point.x + 14;
    Object.assign(tip.style, { left: `${Math.max(beside, 0)}px`, top: `${box.top}px` });
    guide.classList.toggle("ring", "y" in point);
    Object.assign(guide.style, { left: `${point.x}px`, top: `${point.y ?? box.top}px` });
    guide.style.height = "y" in point ? "" : `${box.bottom - box.top}px`;
  }

  plot.addEventListener("pointermove", ({ clientX, clientY }) => {
    const { left, top } = plot.getBoundingClientRect();
    const distances = points.map(({ x, y }) => Math.hypot(x + left - clientX, y == null ? 0 : y + top - clientY));
    show(distances.indexOf(Math.min(...distances)));
  });
  plot.addEventListener("keydown", (event) => {
    const last = points.length - 1;
    const moves = {
      ArrowRight: Math.min(place + 1, last),
      ArrowLeft: place < 0 ? last : Math.max(place - 1, 0),
      Escape: -1,
    };
    if (event.key in moves) show(moves[event.key]);
  });
  for (const leaving of ["pointerleave", "blur"]) plot.addEventListener(leaving, () => show(-1));

  return {
    follow(...drawn) {
      [points, box] = drawn;
      show(-1);
      return [guide, tip];
    },
  };
}
