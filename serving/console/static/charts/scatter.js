// Points with intervals.

import { svg } from "../lib/dom.js";
import { CHARACTER, chart, path } from "./frame.js";

/** `dots` are {x, y, low, high, colour, title, rows}. `guide` is a dashed line through pairs of values. */
export function scatter({ dots, guide = [], isNamed, ...rest }) {
  const draw = (X, Y, box) => {
    const placed = dots.map((dot) => ({ ...dot, x: X(dot.x), y: Y(dot.y) })).sort((a, b) => a.x - b.x);
    const whisker = ({ x, low, high, colour }) =>
      low != null &&
      high != null &&
      svg("path.whisker", { d: `M${x - 3} ${Y(low)}h6m-3 0V${Y(high)}m-3 0h6`, stroke: colour });
    const marks = [
      svg("path.rule", { d: path(guide.map(([x, y]) => [X(x), Y(y)])) }),
      placed.map(whisker),
      placed.map(({ x, y, colour }) => svg("circle.point", { cx: x, cy: y, r: 5, fill: colour })),
      isNamed && names(placed, box),
    ];
    return { marks, points: placed };
  };
  return chart({ draw, ...rest });
}

/** Each goes to the first place beside its dot that is free. One that finds none is left to the tooltip. */
function names(dots, box) {
  const taken = dots.map(({ x, y }) => ({ x: x - 5, y, width: 10 }));
  const isFree = (own) =>
    own.x > box.left &&
    own.x + own.width < box.right + 14 &&
    !taken.some(
      (other) => Math.abs(other.y - own.y) < 12 && other.x < own.x + own.width && own.x < other.x + other.width,
    );
  return dots.map(({ x, y, title }) => {
    const width = CHARACTER * title.length;
    const places = [0, -13, 13].flatMap((rise) =>
      [x + 9, x - 9 - width].map((left) => ({ x: left, y: y + rise, width })),
    );
    const place = places.find(isFree);
    if (!place) return null;
    taken.push(place);
    const isLeft = place.x < x;
    return svg("text.name", { x: place.x + isLeft * width, y: place.y + 4, "text-anchor": isLeft && "end" }, title);
  });
}
