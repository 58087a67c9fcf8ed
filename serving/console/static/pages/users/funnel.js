// How the sources' videos became one page, and where that page stands among the candidates.

import { histogram } from "../../charts/histogram.js";
import { h } from "../../lib/dom.js";
import { count, plural, words } from "../../lib/format.js";
import { card } from "../../lib/parts.js";
import { catalogue, titleOf } from "./video.js";

const STAGES = {
  sources: "Offered by the sources",
  watched: "Not watched before",
  disliked: "Not disliked",
  unavailable: "Available",
  unpublished: "Published",
  quotas: "Within the quotas",
  channel_cap: "Under the channel cap",
  ranking: "Best by score",
};

export function funnel({ funnel: stages, videos, scores, items }) {
  const video = catalogue(videos);
  const share = (size) => `${(100 * size) / Math.max(stages[0].kept + stages[0].dropped, 1)}%`;
  const line = ({ stage, kept, dropped, examples }) => {
    const cells = [
      h("span", STAGES[stage] ?? words(stage)),
      h(
        "span.track",
        h("span.kept", { style: { width: share(kept) } }),
        h("span.dropped", { style: { width: share(dropped) } }),
      ),
      h("b", count(kept)),
      h("small", dropped > 0 && `−${count(dropped)}`),
    ];
    if (!examples.length) return h("li", h("div.stage", cells));
    const some = examples.flatMap((id, n) => [n > 0 && " · ", h("bdi", titleOf(video(id)))]);
    return h(
      "li",
      h(
        "details",
        h("summary.stage", cells),
        h("p", dropped > examples.length ? "Among those dropped: " : "Dropped: ", some),
      ),
    );
  };
  const isSeconds = items.length > 0 && items[0].expected_watch_seconds === items[0].score;
  const from = Math.min(...items.map((item) => item.score));
  return [
    card({ title: "Funnel", note: "Open a step to see what it dropped" }, h("ol.funnel", stages.map(line))),
    scores.rows > 1 &&
      card(
        {
          title: "Scores of the candidates",
          note: `${plural(scores.rows, "video")} were ranked. The page comes from the solid bars.`,
        },
        histogram(scores, {
          name: isSeconds ? "seconds" : "scores",
          title: isSeconds ? "Expected watch time" : "Score",
          from,
          height: 250,
        }),
      ),
  ];
}
