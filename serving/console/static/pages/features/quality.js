// What the last audit and the last check found.

import { ago } from "../../lib/clock.js";
import { h } from "../../lib/dom.js";
import { bare, count, day, parseTime, words } from "../../lib/format.js";
import { card, command, empty, facts, notice, prose } from "../../lib/parts.js";
import { link } from "../../lib/route.js";

const DAYS_SHOWN = 21;

export const quality = ({ status, check }) => [h("div.split", audit(status), findings(check)), check && drift(check)];

function audit({ audit: found, audit_at: at }) {
  const about = {
    title: "Audit",
    note: "Every served value, computed again as training would, and compared bit for bit",
  };
  if (!found?.requests)
    return card(
      about,
      empty("check", "No request has been audited", "Serve some, then run the audit.", command("nextwatch audit")),
    );
  const verdict = found.mismatches
    ? notice(
        "bad",
        h("b", `${count(found.mismatches)} values differ`),
        found.examples.map((example) => h("p.mono", example)),
      )
    : notice("good", h("b", "Training and serving agree on every value."));
  const figures = [
    ["Requests compared", count(found.requests)],
    ["Values compared", count(found.values)],
    ["Answered with no online store", count(found.with_defaults)],
    ["Lost from the feature log", count(found.dropped)],
    ["Last run", ago(at)],
  ];
  return card(about, verdict, facts(figures));
}

function findings(check) {
  const title = "Data checks";
  if (!check)
    return card(
      { title },
      empty(
        "features",
        "Not checked yet",
        "A check looks for gaps, outliers, impossible labels and drift.",
        command("nextwatch check"),
      ),
    );
  const line = ({ check: name, severity, message, remedy }) =>
    notice(
      severity === "problem" ? "bad" : "warning",
      h("b", words(name)),
      h("p", message ?? prose("This one names users, so only `nextwatch check` shows it.")),
      h("p", prose(remedy)),
    );
  const note = [`Of ${check.first_day} to ${check.last_day}, checked `, ago(check.at)];
  return card(
    { title, note },
    check.findings.length
      ? check.findings.map(line)
      : notice("good", h("b", "No gaps, outliers, impossible labels or drift were found.")),
  );
}

function drift({ drift: byName, drift_warning: limit }) {
  const about = {
    title: "Drift by day",
    note: `Population stability index against the days before, less what chance explains. Over ${limit} is a finding.`,
  };
  const dates = [...new Set(Object.values(byName).flatMap(Object.keys))].sort().slice(-DAYS_SHOWN);
  if (!dates.length)
    return card(about, empty("clock", "Too few busy days to compare", "Drift needs two whole days with enough users."));
  const cell = (psi) =>
    psi == null
      ? h("td")
      : h(
          "td",
          h(
            "span",
            { class: psi > limit ? "over" : psi < 0.005 && "calm", style: { "--heat": Math.min(psi / limit, 1) } },
            psi < 0.005 ? "0" : psi.toFixed(2),
          ),
        );
  const name = (ref) =>
    ref.includes(":")
      ? h("a.mono", { href: link("features", { name: ref }) }, bare(ref))
      : [h("span.mono", ref), h("small", " label")];
  const head = h(
    "tr",
    h("td"),
    dates.map((date) => h("th", { scope: "col" }, day(parseTime(date)))),
  );
  const rows = Object.entries(byName).map(([ref, days]) =>
    h(
      "tr",
      h("th", { scope: "row" }, name(ref)),
      dates.map((date) => cell(days[date])),
    ),
  );
  return card(about, h("div.scroll", h("table.heat", h("thead", head), h("tbody", rows))));
}
