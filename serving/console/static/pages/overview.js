// The first page: whether all is well, and ways into the rest.

import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { panel } from "../lib/panel.js";
import { card, heading, tiles } from "../lib/parts.js";
import { activity, requests } from "./activity.js";
import { auditTile, checkTile, freshnessTile, liveTile } from "./health.js";
import { suggestions } from "./users/start.js";

const health = (status) => tiles([liveTile, freshnessTile, auditTile, checkTile].map((tile) => tile(status)));

export const overview = () => [
  heading("Overview", "What is live, how fresh it is, and whether training and serving agree."),
  panel(() => call("status"), health, { every: 5, height: 104 }),
  h("div.split.wide-first", activity("month"), requests(300)),
  card(
    { title: "Look up a user", note: "Their history, their recommendations, and the reasons for each" },
    suggestions(),
  ),
];
