// One feature: its definition, its values as served and in the log, and its drift.

import { formatOf, histogram } from "../../charts/histogram.js";
import { colour } from "../../charts/scales.js";
import { lines } from "../../charts/timeline.js";
import { ago } from "../../lib/clock.js";
import { h } from "../../lib/dom.js";
import { DAY, bare, parseTime, percent, plural } from "../../lib/format.js";
import { panel } from "../../lib/panel.js";
import { badge, card, command, empty, facts, heading } from "../../lib/parts.js";
import { link } from "../../lib/route.js";
import { freshness, kindOf } from "./catalogue.js";

const MEASURES = { length: "Length of the list", norm: "Norm of the vector" };

export const feature = (ref, load) => [
  heading(h("span.mono", bare(ref)), [h("a", { href: link("features") }, "Features"), " / ", ref.split(":")[0]]),
  panel(load, (data) => draw(ref, data), { every: 15, height: 480 }),
];

function draw(ref, { views, status, served, check }) {
  const view = views.find(({ name }) => name === ref.split(":")[0]);
  const own = view?.features.find(({ name }) => name === bare(ref));
  if (!own) return h("div.card", empty("search", "There is no such feature", "It may have been renamed or removed."));
  const inputs = view.inputs.map((input) => h("a.mono", { href: link("features", { name: input }) }, bare(input)));
  const source = view.source?.replaceAll("\ndef ", "\n\ndef ").trim() ?? own.definition;
  const about = facts([
    ["Kind", kindOf(view)],
    ["Type", h("code", own.dtype)],
    ["Freshness", freshness(view, status)],
    [
      "Services",
      own.services.length
        ? h(
            "span.chips",
            own.services.map((name) => badge(name)),
          )
        : "none",
    ],
    inputs.length > 0 && ["Inputs", h("span.chips.apart", inputs)],
  ]);
  return [
    card({ title: "Definition" }, h("pre", { tabindex: 0 }, source), h("div.inline.plain", about)),
    h(
      "div.split",
      card(
        {
          title: "As served",
          note:
            served && `In the last ${plural(served.requests, "request")}. Only the videos that were returned count.`,
        },
        values(served?.profiles[ref], ref) ??
          empty(
            "traffic",
            "Not served yet",
            served ? "The model that answers does not read it directly." : "No request has been logged.",
          ),
      ),
      card(
        {
          title: "In the event log",
          note: check && ["In a sample of the rows that training reads, checked ", ago(check.at)],
        },
        values(check?.profiles[ref], ref) ?? unchecked(check, "Only the services retrieval and ranking are checked."),
      ),
    ),
    card(
      {
        title: "Drift",
        note: "Each day's population stability index against the days before, less what chance explains",
      },
      check?.drift[ref]
        ? drift(check, ref)
        : unchecked(check, "Lists, and features that still grow with the log, are not compared by day."),
    ),
  ];
}

const unchecked = (check, why) =>
  check
    ? empty("features", "Not measured", why)
    : empty("features", "Not checked yet", "A check measures this.", command("nextwatch check"));

function values(profile, ref) {
  if (!profile) return null;
  if (profile.missing === profile.rows)
    return empty("alert", "Always missing", `None of ${plural(profile.rows, "row")} has a value.`);
  const names = ["1st percentile", "Median", "99th percentile"];
  const figures = profile.percentiles.map((value, n) => [names[n], formatOf(profile, ref)(value)]);
  return [
    h("div.inline", facts([...figures, ["Missing", percent(profile.missing / profile.rows)]])),
    histogram(profile, { name: ref, title: MEASURES[profile.measure] }),
  ];
}

function drift(check, ref) {
  const known = new Map(Object.entries(check.drift[ref]).map(([date, psi]) => [parseTime(date), psi]));
  const [start, last] = [Math.min(...known.keys()), Math.max(...known.keys())];
  const days = Array.from({ length: (last - start) / DAY + 1 }, (_, n) => known.get(start + n * DAY));
  return [
    lines({
      label: "Drift by day",
      start,
      step: DAY,
      series: [{ name: "PSI", colour: colour(0), values: days }],
      rule: check.drift_warning,
      height: 190,
    }),
    h("p.footnote", `Above the dashed line, at ${check.drift_warning}, the check warns.`),
  ];
}
