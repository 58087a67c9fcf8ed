// Ways to a user: by their id, or from a few who were active lately.

import { call } from "../../lib/api.js";
import { ago } from "../../lib/clock.js";
import { h } from "../../lib/dom.js";
import { plural } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { panel } from "../../lib/panel.js";
import { command, empty } from "../../lib/parts.js";
import { link } from "../../lib/route.js";

const KINDS = { busiest: "Most active lately", latest: "Seen last", quietest: "Least active lately" };

export function search(label, hint) {
  const input = h("input", {
    type: "text",
    "aria-label": label,
    placeholder: label,
    autocomplete: "off",
    spellcheck: "false",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    if (input.value.trim()) location.hash = link("users", { id: input.value.trim() });
    input.value = "";
  };
  return h("form.search", { role: "search", onsubmit }, icon("search"), input, hint);
}

const hue = (id) => [...id].reduce((sum, character) => (sum * 131 + 47 * character.codePointAt(0)) % 359, 7);
export const avatar = (id) => h("span.avatar", { style: { "--hue": hue(id) }, "aria-hidden": "true" }, icon("users"));

export const suggestions = () =>
  panel(() => call("suggestions"), draw, {
    height: 220,
    instead: ({ status }) =>
      status === 403
        ? empty("key", "Listing users takes an admin key", "With this key you can still look up any user by their id.")
        : null,
  });

function draw(found) {
  if (!found.length)
    return empty(
      "users",
      "No user has any events yet",
      "Import a log, or post events to the API.",
      command("nextwatch import events FILE"),
    );
  const person = ({ user_id: id, events, last_at }) =>
    h(
      "a.person",
      { href: link("users", { id }) },
      avatar(id),
      h("span", h("bdi", id), h("small", plural(events, "event"), " · ", ago(last_at))),
    );
  const groups = [...Map.groupBy(found, ({ kind }) => kind)];
  return h(
    "div.people",
    groups.map(([kind, own]) => h("div", h("h3", KINDS[kind]), own.map(person))),
  );
}
