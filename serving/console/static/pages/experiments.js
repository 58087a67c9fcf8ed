// Experiments: each arm's results, and its lift over the first with an interval that can be looked at any day.

import { interval, reachOf } from "../charts/interval.js";
import { colour } from "../charts/scales.js";
import { lines } from "../charts/timeline.js";
import { call } from "../lib/api.js";
import { ago } from "../lib/clock.js";
import { h } from "../lib/dom.js";
import { DAY, NONE, count, duration, lift, parseTime, percent, range } from "../lib/format.js";
import { panel } from "../lib/panel.js";
import { badge, card, command, empty, heading, notice, prose, swatch, table, tiles } from "../lib/parts.js";
import { link } from "../lib/route.js";

const METRICS = { watch_seconds_per_user: ["Watch time per user", duration], click_rate: ["Click rate", percent] };
const VERDICTS = {
  better: ["Better", "good"],
  worse: ["Worse", "bad"],
  undecided: ["Undecided"],
  too_few: ["Too few users"],
};

export const experiments = ({ name }) => [
  heading("Experiments", "Intervals are over users, and stay valid however often you look."),
  panel(
    () => call("experiments"),
    (all) => listed(all, name),
    { every: 30, height: 480 },
  ),
];

function listed(all, wanted) {
  if (!all.length) {
    const why = "Split users between two models, two sets of settings, or nextwatch and the recommender that you have.";
    return h(
      "div.card",
      empty("experiments", "No experiment has been run", why, command("nextwatch experiment start --help")),
    );
  }
  const chosen = all.find(({ name }) => name === wanted) ?? all[0];
  const tab = ({ name, stopped_at }) =>
    h(
      "a",
      { href: link("experiments", { name }), "aria-current": name === chosen.name && "page" },
      h("bdi", name),
      stopped_at == null && badge("running", "good"),
    );
  return [
    h("nav.tabs", { "aria-label": "Experiments" }, all.map(tab)),
    panel(() => call("experiment", { name: chosen.name }), report, { every: 5, height: 480 }),
  ];
}

function report(found) {
  const { arms, split, doubts, conclusions } = found;
  const users = arms.reduce((sum, arm) => sum + arm.users, 0);
  const metrics = Object.keys(METRICS).filter((metric) => arms.some((arm) => arm[metric]?.value));
  return [
    tiles(
      {
        label: "State",
        value: found.is_running ? "Running" : "Stopped",
        tone: found.is_running && "good",
        note: ["Started ", ago(parseTime(found.started_at))],
      },
      { label: "Users", value: count(users), note: `In ${arms.length} arms` },
      {
        label: "Split",
        value: split.is_as_planned ? "As planned" : "Not as planned",
        tone: split.is_as_planned ? "good" : "bad",
        note: arms.map((arm) => percent(users ? arm.users / users : 0)).join(" / "),
      },
      { label: "Confidence", value: percent(found.confidence), note: "Over all arms and every look" },
    ),
    doubts.map((doubt) => notice("warning", prose(doubt))),
    h(
      "div.split",
      metrics.map((metric) => effect(metric, found)),
    ),
    card({ title: "Arms", flush: true }, armsTable(arms, metrics)),
    card(
      { title: "What can be concluded" },
      h(
        "ul.sentences",
        conclusions.map((sentence) => h("li", prose(sentence))),
      ),
    ),
  ];
}

function effect(metric, { arms, comparisons, started_at }) {
  const started = parseTime(started_at);
  const own = comparisons.filter((comparison) => comparison.metric === metric);
  const shade = (name) => colour(arms.findIndex((arm) => arm.name === name));
  const reach = reachOf(own.map((comparison) => comparison.lift).filter(Boolean));
  const line = ({ arm, lift: found, verdict }) =>
    h(
      "div.lift",
      h("div", h("span", swatch(shade(arm)), h("bdi", arm)), badge(...VERDICTS[verdict])),
      h("div", h("strong", found ? lift(found.value) : NONE), h("small", found && range(found, lift))),
      found && interval(found, reach, VERDICTS[verdict][1]),
    );
  return card(
    { title: METRICS[metric][0], note: ["Lift over ", h("bdi", arms[0].name)] },
    own.map(line),
    byDay(own, shade, started),
  );
}

/** Day 1 is the first 24 hours. A long experiment has a point for only some days. */
function byDay(comparisons, shade, started) {
  const length = Math.max(0, ...comparisons.flatMap(({ by_day }) => by_day.map(({ day }) => day)));
  if (length < 2) return h("p.footnote", "From the second day on, a chart here shows how the lift has moved.");
  const series = comparisons.map(({ arm, by_day }) => {
    const lifts = Array.from({ length }, (_, n) => by_day.find(({ day }) => day === n + 1)?.lift);
    const [values, lows, highs] = ["value", "low", "high"].map((end) => lifts.map((own) => own?.[end]));
    return { name: arm, colour: shade(arm), values, lows, highs };
  });
  const y = { format: lift, title: "Lift so far, by the date on which each day began" };
  return lines({ label: "Lift by day", start: started - (started % DAY), step: DAY, series, rule: 0, y });
}

function armsTable(arms, metrics) {
  const settings = (arm) =>
    Object.entries(arm.settings).map(([name, value]) => h("code.badge", `${name} = ${JSON.stringify(value)}`));
  const measured = (metric) => (arm) =>
    arm[metric]
      ? h(
          "span.caption",
          h("b", METRICS[metric][1](arm[metric].value)),
          h("small", range(arm[metric], METRICS[metric][1])),
        )
      : NONE;
  const columns = [
    ["Arm", (arm) => [swatch(colour(arms.indexOf(arm))), h("bdi.strong", arm.name)]],
    [
      "Serves",
      (arm) =>
        h(
          "span.chips",
          arm.model !== "own" ? h("a", { href: link("models", { id: arm.model }) }, arm.model) : "your own recommender",
          settings(arm),
        ),
    ],
    ["Planned", (arm) => percent(arm.planned_share), "number"],
    ["Users", (arm) => count(arm.users), "number"],
    ...metrics.map((metric) => [METRICS[metric][0], measured(metric), "number"]),
  ];
  return table(columns, arms);
}
