// What the ranker has learned online since it was trained.

import { interval, reachOf } from "../../charts/interval.js";
import { ago } from "../../lib/clock.js";
import { h } from "../../lib/dom.js";
import { count, factor, figure, percent, range } from "../../lib/format.js";
import { card, command, empty, facts, table } from "../../lib/parts.js";

const title = "Online learning";

export function posterior(summaries) {
  if (summaries.length) return summaries.map(one);
  const why =
    "The ranker can learn from live feedback within seconds. Turn that on under [serve.bayes] in nextwatch.toml.";
  return card({ title }, empty("traffic", "Nothing is being learned online", why, command("updates = true")));
}

function one({ model, updated_at, impressions, open_share, level, uncertainty, rising, falling }) {
  const figures = facts([
    ["Impressions learned from", count(impressions)],
    ["Watch time still to arrive", percent(open_share)],
    ["Corrected ÷ trained", figure(level)],
    ["Uncertainty", `±${percent(Math.expm1(uncertainty))}`],
  ]);
  const moved = [...rising.slice(0, 5), ...falling.slice(0, 5).reverse()];
  const logged = ({ factor, low, high }) => ({ value: Math.log(factor), low: Math.log(low), high: Math.log(high) });
  const reach = reachOf(moved.map(logged));
  const columns = [
    ["Videos with", ({ feature, value }) => [h("span.mono", feature), " ", h("bdi.strong", value)]],
    [
      "Against the trained ranker",
      (row) => interval(logged(row), reach, row.low > 1 ? "good" : row.high < 1 && "bad"),
      "wide",
    ],
    ["Factor", (row) => h("b", factor(row.factor)), "number"],
    ["Interval", (row) => range(row, factor), "number"],
  ];
  const note = [`A posterior over corrections to ${model}, updated `, ago(updated_at)];
  return card({ title, note, flush: true }, h("div.inline", figures), moved.length > 0 && table(columns, moved));
}
