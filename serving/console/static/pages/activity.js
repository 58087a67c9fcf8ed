// What the site's users did over time, and how many requests were answered lately.

import { colour } from "../charts/scales.js";
import { bars, lines } from "../charts/timeline.js";
import { call } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { SECOND, compact, count, date, duration, percent } from "../lib/format.js";
import { panel } from "../lib/panel.js";
import { card, choice, command, empty } from "../lib/parts.js";
import { current, remember } from "../lib/route.js";

const SPANS = [
  ["hour", "Hour"],
  ["day", "Day"],
  ["month", "30 days"],
];
const LEAST_STEPS = 12;
const MEASURES = {
  seconds: { name: "Watch time", format: duration },
  watches: { name: "Watches", format: compact },
  impressions: { name: "Impressions", format: compact },
  click_rate: { name: "Click rate", format: percent },
};

export function activity(usualSpan) {
  const [body, wanted] = [h("div"), current().params.span];
  const show = (span) =>
    fill(
      body,
      panel(() => call("activity", { span }), draw, { every: 10, height: 330 }),
    );
  const span = SPANS.some(([own]) => own === wanted) ? wanted : usualSpan;
  const actions = choice("Period", SPANS, span, (own) => (remember({ span: own }), show(own)));
  return card({ title: "Activity", note: "From the event log, in UTC", actions }, show(span));
}

function draw({ step, steps, ...period }) {
  if (!steps.length)
    return empty(
      "traffic",
      "No events yet",
      "Import a log, or post events to the API.",
      command("nextwatch import events FILE"),
    );
  // A young log does not get a chart that is mostly blank.
  const skipped = Math.min(steps[0].step, period.count - LEAST_STEPS);
  const [start, length] = [period.start + skipped * step, period.count - skipped];
  const sum = (name) => steps.reduce((total, own) => total + own[name], 0);
  const totals = { seconds: sum("seconds"), watches: sum("watches"), impressions: sum("impressions") };
  totals.click_rate = totals.impressions && sum("clicks") / totals.impressions;
  const offered = Object.keys(MEASURES).filter((measure) => totals[measure] > 0);
  if (!offered.length)
    return empty("traffic", "No watches or impressions in this period", "Its events are of other kinds.");

  const [plot, known] = [h("div"), new Map(steps.map((own) => [own.step - skipped, own]))];
  const values = (read) => Array.from({ length }, (_, n) => read(known.get(n) ?? {}));
  function show(measure) {
    const { name } = MEASURES[measure];
    const shared = { label: name, start, step, isOpen: true, height: 230 };
    const series = (read) => [{ name, colour: colour(0), values: values(read) }];
    if (measure === "click_rate") {
      return fill(
        plot,
        lines({
          ...shared,
          series: series((own) => (own.impressions ? own.clicks / own.impressions : null)),
          y: { format: percent },
        }),
      );
    }
    const [size, unit] =
      measure !== "seconds"
        ? [1, ""]
        : Math.max(...steps.map((own) => own.seconds)) > 7200
          ? [3600, " h"]
          : [60, " min"];
    const y = { format: (value) => compact(value) + unit, detail: unit ? null : count, whole: !unit };
    return fill(plot, bars({ ...shared, series: series((own) => (own[measure] ?? 0) / size), y }));
  }
  const chosen = offered.find((measure) => measure === current().params.measure) ?? offered[0];
  const total = (measure) =>
    measure === "seconds" && totals.seconds > 7200
      ? `${(totals.seconds < 3.6e8 ? count : compact)(totals.seconds / 3600)} h`
      : MEASURES[measure].format(totals[measure]);
  const options = offered.map((measure) => [
    measure,
    [h("small", MEASURES[measure].name), h("strong", total(measure))],
  ]);
  return [
    h(
      "div.measures",
      choice("Measure", options, chosen, (measure) => (remember({ measure }), show(measure))),
    ),
    show(chosen),
    h("p.footnote", `Up to the newest event, on ${date(start + (length - 1) * step)}. A watch counts when it began.`),
  ];
}

export const requests = (height) =>
  card(
    { title: "Requests a second", note: "The last ten minutes, by arm or model" },
    panel(
      () => call("rates"),
      (answer) => rates(answer, height),
      { every: 5, height },
    ),
  );

function rates({ start, step, series }, height) {
  if (!series.length)
    return empty(
      "traffic",
      "No requests in the last ten minutes",
      "Those that the API answers show here within seconds.",
    );
  const own = series.map(({ name, counts }, n) => ({
    name,
    colour: colour(n),
    values: counts.map((value) => (value * SECOND) / step),
  }));
  return bars({ label: "Requests a second", start, step, series: own, legend: own, height, y: { format: compact } });
}
