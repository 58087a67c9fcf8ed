// What `daily` did on each of its last runs.

import { interval, reachOf } from "../../charts/interval.js";
import { ago } from "../../lib/clock.js";
import { h } from "../../lib/dom.js";
import { count, date, duration, figure, parseTime, plural, precise, range, words } from "../../lib/format.js";
import { badge, card, command, empty, notice, prose, table } from "../../lib/parts.js";
import { link } from "../../lib/route.js";
import { titleOf } from "./measures.js";

const TONES = { promoted: "good", kept: "warning", refused: "bad", failed: "bad", running: "accent" };
const title = "Daily training";

export function runs(all) {
  if (!all.length) {
    const why =
      "From cron, it checks the data, trains on what was served, and promotes the new model unless it is worse.";
    return card({ title }, empty("clock", "It has not run yet", why, command("nextwatch daily")));
  }
  return card({ title, note: "Open a run to see how its candidate was judged", flush: true }, all.map(run));
}

function run({ started_at, day, outcome, reason, checked, audit, refreshes, seconds }) {
  const steps = Object.entries(seconds).map(([step, own]) => `${step.replaceAll("_", " ")} ${duration(own, 2)}`);
  const audited =
    audit && `${plural(audit.mismatches, "mismatch", "mismatches")} in ${plural(audit.requests, "request")}`;
  const aside = ({ day, findings }) =>
    notice("bad", `${date(parseTime(day))} was set aside: ${findings.map(({ check }) => check).join(", ")}`);
  return h(
    "details.run",
    h(
      "summary",
      h("b", day ? date(parseTime(day)) : "No day"),
      h("span", badge(outcome, TONES[outcome])),
      h("span.reason", prose(reason)),
      ago(started_at),
    ),
    h(
      "div",
      checked.filter((own) => own.is_set_aside).map(aside),
      refreshes.map(refresh),
      h("p.footnote", [audited, ...steps].filter(Boolean).join(" · ") || "No step was run."),
    ),
  );
}

function refresh({ serves, old, new: next, candidate, stage, method, own, gaps }) {
  const model = (id) => (id ? h("a", { href: link("models", { id }) }, id) : "none");
  const tone = (gap) => (gap.is_worse ? "bad" : null);
  const columns = [
    ["Stage", (gap) => words(gap.stage)],
    ["Measure", (gap) => titleOf(gap.measure)],
    ["Old", (gap) => figure(gap.old), "number"],
    ["New", (gap) => figure(gap.new), "number"],
    ["New less old, paired by user", (gap) => interval(gap.difference, reachOf([gap.difference]), tone(gap)), "wide"],
    ["Interval", (gap) => range(gap.difference, (value) => precise(Number(value.toPrecision(2)))), "number"],
  ];
  return [
    h(
      "p.chips",
      h("b", words(serves.join(", "))),
      h("span", model(old), " → ", model(next ?? candidate), next ? "" : candidate && ", not promoted"),
      method && badge(method),
      badge(`stage: ${stage}`),
      badge(`${count(own.impressions)} impressions of its own`, own.is_enough && "good"),
    ),
    gaps.length > 0 && table(columns, gaps),
  ];
}
