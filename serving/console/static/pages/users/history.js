// What a user did. A key that may not read events gets the watches that the models read.

import { call } from "../../lib/api.js";
import { ago } from "../../lib/clock.js";
import { h } from "../../lib/dom.js";
import { day, duration, plural, words } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { panel } from "../../lib/panel.js";
import { card, empty } from "../../lib/parts.js";
import { caption, catalogue, poster, titleOf } from "./video.js";

const SYMBOLS = new Map([
  ["search", "search"],
  ["like", "like"],
  ["dislike", "alert"],
  ["convert", "check"],
]);

export function history(id, look) {
  const instead = ({ status }) => (status === 403 ? panel(look, watchesOnly, { instead: () => [] }) : null);
  return h(
    "div.history",
    panel(() => call("history", { user_id: id }), events, { height: 640, instead }),
  );
}

function events({ events, videos, watches, seconds, since }) {
  const video = catalogue(videos);
  const line = ({ event, at, video_id: id, watch_seconds: watched, query }) => {
    if (event === "watch") {
      return h(
        "li",
        poster(video(id), watched),
        caption(titleOf(video(id)), watched != null && `${duration(watched, 2)} watched`, ago(at)),
      );
    }
    const subject = query != null ? `“${query}”` : id != null ? titleOf(video(id)) : words(event);
    return h(
      "li",
      h("span.poster.plain", icon(SYMBOLS.get(event) ?? "clock")),
      caption(subject, words(event), ago(at)),
    );
  };
  const total = seconds == null ? "" : `, ${duration(seconds, 2)}`;
  return listed(
    since == null ? "From the event log" : `${plural(watches, "watch", "watches")}${total} since ${day(since)}`,
    events.map(line),
  );
}

function watchesOnly({ watched, videos }) {
  const line = (video) => h("li", poster(video), caption(titleOf(video), video.channel_id, video.language));
  return listed(
    "The last watches. An admin key shows every event.",
    watched.toReversed().map(catalogue(videos)).map(line),
  );
}

const listed = (note, lines) =>
  card(
    { title: "History", note, flush: true },
    lines.length
      ? h("ol.videos", { tabindex: 0, "aria-label": "Newest first" }, lines)
      : empty(
          "clock",
          "Nothing watched yet",
          "This user is new, or the id is not quite right. New users are shown what is trending.",
        ),
  );
