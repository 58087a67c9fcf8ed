// One model's own figures.

import { colour, linear, logarithmic } from "../../charts/scales.js";
import { scatter } from "../../charts/scatter.js";
import { ago } from "../../lib/clock.js";
import { h } from "../../lib/dom.js";
import { NONE, compact, count, duration, figure, percent, plural, range, words } from "../../lib/format.js";
import { card, empty, table, tiles } from "../../lib/parts.js";
import { titleOf } from "./measures.js";

const TABLES = {
  next_watch: "How high the video that a user watched next was placed",
  clicks: "How well each impression's click was predicted",
  watch_time: "How well each impression's watch time was predicted",
};

export function headline(model, live) {
  const { fit = {}, cost } = model.card ?? {};
  const { watch_time: watchTime, clicks, next_watch: nextWatch } = model.metrics;
  // A log with no impressions has only the next watch to judge by.
  const judged = (watchTime ?? clicks)?.ranker;
  const figures = judged ?? nextWatch?.both_stages ?? nextWatch?.retriever ?? {};
  const ofRanker = [model.predicts_seconds ? "xauc" : "auc", "predicted_over_actual"];
  const names = judged || fit.predicted_over_actual ? ofRanker : ["ndcg@10", "recall@100"];
  const measured = (name) => ({
    label: titleOf(name),
    value: figure(fit[name]?.value ?? figures[name]),
    note: fit[name]
      ? `95%: ${range(fit[name], figure)}`
      : figures[name] == null
        ? "Not measured"
        : "In the test period",
  });
  const speed = cost?.rows_per_second
    ? `Trains at ${compact(cost.rows_per_second)} rows a second`
    : cost
      ? "On one thread"
      : "Not measured";
  return tiles(
    {
      label: model.id === live ? "Live model" : "Not live",
      tone: model.id === live && "good",
      value: model.id,
      note: [`${model.retriever} → ${model.ranker ?? "no ranker"} · `, ago(model.created_at)],
    },
    names.map(measured),
    { label: "Ranking 500 videos", value: cost ? duration(cost.latency_ms / 1000) : NONE, note: speed },
  );
}

export function calibration({ id, card: own, predicts_seconds: isSeconds }) {
  const title = "Calibration";
  if (!own?.calibration.length) {
    return card(
      { title },
      empty(
        "models",
        `${id} has no calibration on record`,
        "It takes a ranker, and a log with impressions. A model from an earlier release has none.",
      ),
    );
  }
  const [bins, subject] = [own.calibration, isSeconds ? "seconds per impression" : "click rate"];
  const format = isSeconds ? compact : percent;
  const values = bins
    .flatMap(({ predicted, actual }) => [predicted, actual.value, actual.low, actual.high])
    .filter(Number.isFinite);
  // Watch times span orders of magnitude, and a linear axis would heap most groups in its corner.
  const scale = Math.min(...values) > 0 && Math.max(...values) > 20 * Math.min(...values) ? logarithmic : linear;
  const [x, y] = ["Predicted", "Actual"].map((side) =>
    scale(values, { zero: true, format, title: `${side} ${subject}` }),
  );
  const dots = bins.map(({ rows, predicted, actual }) => ({
    ...actual,
    x: predicted,
    y: actual.value,
    colour: colour(0),
    title: plural(rows, "impression"),
    rows: [
      ["Predicted", format(predicted)],
      ["Actual", `${format(actual.value)} (${range(actual, format)})`],
    ],
  }));
  const note = `${id} on ${count(own.rows)} impressions, grouped by prediction. The dashed line is perfect.`;
  return card(
    { title, note },
    scatter({ label: title, x, y, dots, guide: x.ends.map((end) => [end, end]), height: 380 }),
  );
}

export function metrics({ metrics: tables }) {
  const one = ([name, predictors]) => {
    const measures = [...new Set(Object.values(predictors).flatMap(Object.keys))];
    const columns = [
      ["", ([predictor]) => words(predictor)],
      ...measures.map((measure) => [titleOf(measure), ([, row]) => figure(row[measure]), "number"]),
    ];
    return card({ title: words(name), note: TABLES[name], flush: true }, table(columns, Object.entries(predictors)));
  };
  return h("div.split", Object.entries(tables).map(one));
}
