// Fit against speed: of the last comparison's rankers or, with none, of the registered models.

import { colour, linear, logarithmic } from "../../charts/scales.js";
import { scatter } from "../../charts/scatter.js";
import { ago } from "../../lib/clock.js";
import { fill, h } from "../../lib/dom.js";
import { bytes, compact, figure, precise, range } from "../../lib/format.js";
import { card, choice, command, empty } from "../../lib/parts.js";
import { current, remember } from "../../lib/route.js";
import { directionOf, sharedMeasures, titleOf } from "./measures.js";

const title = "Fit against speed";

export function comparison({ comparison: last, models, live }) {
  const registered = models.map((model) => ({
    label: `${model.id} ${model.ranker}`,
    card: model.card,
    isChosen: model.id === live,
  }));
  const entries = (
    last?.entries.map((entry) => ({ ...entry, isChosen: entry.label === last.best })) ?? registered.slice(0, 12)
  ).filter((entry) => entry.card?.rows);
  const measures = sharedMeasures(entries.map((entry) => entry.card));
  if (entries.length < 2 || !measures.length) {
    return card(
      { title },
      empty(
        "models",
        "Nothing to compare yet",
        "Train several rankers on one split to see what speed costs.",
        command("nextwatch compare"),
      ),
    );
  }
  const plot = h("div");
  const show = (measure) => fill(plot, draw(entries, measure, last ? "Best on validation" : "Live"));
  const chosen = [current().params.by, last?.by, measures[0]].find((measure) => measures.includes(measure));
  const note = last
    ? ["Rankers on one split with 95% intervals, compared ", ago(last.created_at)]
    : "Each model on its own test period. nextwatch compare puts rankers on one.";
  const options = measures.map((measure) => [measure, titleOf(measure)]);
  return card(
    { title, note },
    choice("Measure", options, chosen, (by) => (remember({ by }), show(by))),
    show(chosen),
    last && h("p.footnote", "The dashed line joins those that no faster one beats. ", last.verdict),
  );
}

function draw(entries, measure, chosenName) {
  const direction = directionOf(measure);
  const dots = entries.map(({ label, card: { fit, cost }, isChosen }) => ({
    ...fit[measure],
    x: cost.latency_ms,
    y: fit[measure].value,
    colour: colour(isChosen ? 2 : 0),
    title: label,
    rows: [
      [titleOf(measure), `${figure(fit[measure].value)} (${range(fit[measure], figure)})`],
      ["500 candidates", `${compact(cost.latency_ms)} ms`],
      ["Training", `${compact(cost.rows_per_second)} rows/s`],
      ["Size", bytes(cost.bytes)],
    ],
  }));
  // Those that no faster one beats.
  const guide = dots
    .filter((dot) => !dots.some((other) => other.x < dot.x && direction * (other.y - dot.y) >= 0))
    .map(({ x, y }) => [x, y])
    .sort((a, b) => a[0] - b[0]);
  const x = logarithmic(
    dots.map((dot) => dot.x),
    { title: "Milliseconds for 500 candidates" },
  );
  const y = linear(
    dots.flatMap((dot) => [dot.y, dot.low, dot.high]),
    { margin: 0.05, format: precise, title: `${titleOf(measure)}, ${direction > 0 ? "higher" : "lower"} is better` },
  );
  const legend = entries.some((entry) => entry.isChosen) ? [{ name: chosenName, colour: colour(2) }] : [];
  return scatter({ label: title, x, y, dots, guide, legend, isNamed: true, height: 280 });
}
