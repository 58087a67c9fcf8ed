// The measures of fit: how each is called, and whether more (1) or less (-1) is better.

import { words } from "../../lib/format.js";

const MEASURES = {
  xauc: ["XAUC", 1],
  auc: ["AUC", 1],
  click_auc: ["Click AUC", 1],
  grouped_auc: ["Grouped AUC", 1],
  rmse: ["RMSE", -1],
  mae: ["MAE", -1],
  log_loss: ["Log loss", -1],
  pair_loss: ["Pair loss", -1],
  predicted_over_actual: ["Predicted ÷ actual", 0],
};

export const titleOf = (name) => MEASURES[name]?.[0] ?? words(name).replace("Ndcg", "NDCG");
export const directionOf = (name) => MEASURES[name]?.[1] ?? 1;

/** Those that rank models, and that all these cards have. */
export const sharedMeasures = (cards) =>
  Object.keys(MEASURES).filter((name) => directionOf(name) && cards.every(({ fit }) => fit[name]));
