// A video in a list. Thumbnails would come from other hosts, so its first tag or its channel gives it a colour instead.

import { h } from "../../lib/dom.js";
import { runtime } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";

const hues = new Map();

/** Each new text turns by the golden angle, which keeps those seen together far apart. */
function hue(text) {
  if (!hues.has(text)) hues.set(text, (265 + 137.5 * hues.size) % 360);
  return hues.get(text);
}

/** From an answer's list of videos, a function that gives one by its id, even if the catalogue lacks it. */
export function catalogue(videos) {
  const known = new Map(videos.map((video) => [video.video_id, video]));
  return (id) => known.get(id) ?? { video_id: id };
}

export const titleOf = (video) => video.title ?? `Video ${video.video_id}`;

export function poster(video, watchedSeconds) {
  const length = video.duration_seconds;
  const share = watchedSeconds != null && length > 0 && Math.min(watchedSeconds / length, 1);
  return h(
    "span.poster",
    { style: { "--hue": hue(video.tags?.[0] ?? video.channel_id ?? video.video_id) }, "aria-hidden": "true" },
    icon("play"),
    length > 0 && h("small", runtime(length)),
    share !== false && h("span.progress", { style: { width: `${100 * share}%` } }),
  );
}

export const details = (...parts) =>
  h(
    "small",
    parts.filter(Boolean).flatMap((part, n) => [n > 0 && " · ", h("bdi", part)]),
  );
export const caption = (title, ...parts) => h("span.caption", h("bdi", { title }, title), details(...parts));
