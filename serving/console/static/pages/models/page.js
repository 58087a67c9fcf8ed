// The models: which is live, how each did, and how they came to be.

import { call } from "../../lib/api.js";
import { ago } from "../../lib/clock.js";
import { h } from "../../lib/dom.js";
import { NONE, bytes, duration, figure } from "../../lib/format.js";
import { panel } from "../../lib/panel.js";
import { badge, card, command, empty, heading, table } from "../../lib/parts.js";
import { link } from "../../lib/route.js";
import { comparison } from "./comparison.js";
import { titleOf } from "./measures.js";
import { calibration, headline, metrics } from "./model.js";
import { posterior } from "./posterior.js";
import { runs } from "./runs.js";

const MOST_LISTED = 8;

export const models = ({ id }) => [
  heading("Models", "Every figure is measured on a period that the model did not train on."),
  panel(
    () => call("models"),
    (data) => draw(data, id),
    { every: 15, height: 520 },
  ),
  panel(() => call("runs"), runs, { every: 15 }),
  panel(() => call("posteriors"), posterior, { every: 5 }),
];

function draw(data, id) {
  const { models: all, live } = data;
  if (!all.length)
    return h(
      "div.card",
      empty("models", "No model has been trained", "The first one goes live by itself.", command("nextwatch train")),
    );
  const model = all.find((own) => own.id === id) ?? all.find((own) => own.id === live) ?? all[0];
  return [
    headline(model, live),
    h("div.split", comparison(data), calibration(model)),
    metrics(model),
    registry(all, model, live),
  ];
}

function registry(all, chosen, live) {
  const measure = chosen.predicts_seconds ? "xauc" : "auc";
  const columns = [
    [
      "Model",
      ({ id }) =>
        h("span.chips", h("a.strong", { href: link("models", { id }) }, id), id === live && badge("live", "good")),
    ],
    ["Retriever", (model) => model.retriever],
    ["Ranker", (model) => model.ranker ?? "none"],
    ["Trained", (model) => ago(model.created_at)],
    ["Recall@100", (model) => figure(model.metrics.next_watch?.retriever?.["recall@100"]), "number"],
    [
      titleOf(measure),
      (model) => figure(model.card?.fit[measure]?.value ?? model.metrics.watch_time?.ranker?.[measure]),
      "number",
    ],
    ["Latency", (model) => (model.card ? duration(model.card.cost.latency_ms / 1000) : NONE), "number"],
    ["Size", (model) => (model.card ? bytes(model.card.cost.bytes) : NONE), "number"],
  ];
  const listed = (rows) => table(columns, rows, { isCurrent: (model) => model === chosen });
  const older = all.slice(MOST_LISTED);
  return card(
    {
      title: "Registry",
      note: "Choose a model to see its figures. Those trained on different days were tested on different rows.",
      flush: true,
    },
    listed(all.slice(0, MOST_LISTED)),
    older.length > 0 && h("details", h("summary", `${older.length} older`), listed(older)),
  );
}
