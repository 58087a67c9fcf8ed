// Every feature by its view, with its distribution in small.

import { formatOf, sparkline } from "../../charts/histogram.js";
import { ago } from "../../lib/clock.js";
import { fill, h } from "../../lib/dom.js";
import { NONE, percent, plural, words } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { badge, choice, empty, notice } from "../../lib/parts.js";
import { link, remember } from "../../lib/route.js";

const KINDS = {
  stored: "aggregated",
  transform: "computed",
  context: "from the request",
  embedding: "fitted",
  distributions: "fitted",
};

export const kindOf = (view) => KINDS[view.kind] + (view.keys.length ? ` by ${view.keys.join(" and ")}` : "");

/** When its sources were last written to. A fitted view changes with the live model. */
export function freshness(view, status) {
  if (view.tables.length)
    return ["updated ", ago(Math.max(...view.tables.map((table) => status.written_at[table] ?? 0)) || null)];
  if (!view.is_fitted) return "with each request";
  return status.live ? ["fitted ", ago(status.live.created_at)] : "not fitted yet";
}

function driftBadge(check, ref) {
  const values = Object.values(check?.drift[ref] ?? {});
  return values.length
    ? badge(Math.max(...values).toFixed(2), Math.max(...values) > check.drift_warning ? "warning" : null)
    : NONE;
}

export function catalogue(data, { q = "", service = "" }) {
  const { views, served, check } = data;
  const list = h("div");
  const services = [...new Set(views.flatMap((view) => view.features.flatMap((own) => own.services)))].sort();

  function show(changes) {
    ({ q = q, service = service } = changes);
    if (list.isConnected) remember(changes);
    const fits = (view, own) =>
      `${view.name}:${own.name} ${own.definition}`.toLowerCase().includes(q.toLowerCase()) &&
      (!service || own.services.includes(service));
    const groups = views
      .map((view) => [view, view.features.filter((own) => fits(view, own))])
      .filter(([, own]) => own.length);
    const titles = ["Feature", "Services", "Distribution", "Median", "Missing", "Drift"];
    const head = h(
      "thead",
      h(
        "tr",
        titles.map((title, n) => h("th", { scope: "col", class: n > 2 && "number" }, title)),
      ),
    );
    const table = h(
      "div.scroll",
      h(
        "table.catalogue",
        head,
        groups.map((group) => rows(...group, data)),
      ),
    );
    return fill(
      list,
      groups.length ? table : empty("search", "No feature matches", "Try fewer letters, or all services."),
    );
  }

  const oninput = ({ target }) => show({ q: target.value });
  const filter = h(
    "label.search",
    icon("search"),
    h("input", { type: "text", value: q, placeholder: "Filter features", "aria-label": "Filter features", oninput }),
  );
  const options = [["", "All"], ...services.map((name) => [name, words(name)])];
  const origin = served
    ? [
        `Distributions are as served in the last ${plural(served.requests, "request")}, the newest `,
        ago(served.last_at),
        ".",
      ]
    : check && ["Distributions are from the last check, ", ago(check.at), "."];
  return [
    !origin &&
      notice(
        "warning",
        "There are no distributions yet. Run ",
        h("code", "nextwatch check"),
        ", or serve some requests.",
      ),
    h(
      "section.card.flush",
      h(
        "header",
        filter,
        choice("Service", options, service, (own) => show({ service: own })),
      ),
      show({}),
      origin &&
        h(
          "p.footnote",
          origin,
          " A list is measured by its length, and a vector by its norm. Drift is the worst day's.",
        ),
    ),
  ];
}

function rows(view, features, { status, served, check }) {
  const row = ({ name, definition, services }) => {
    const ref = `${view.name}:${name}`;
    const profile = (served ?? check)?.profiles[ref];
    return h(
      "tr",
      h(
        "td",
        h(
          "span.caption",
          h("a.mono", { href: link("features", { name: ref }) }, name),
          view.kind !== "transform" && h("small", definition),
        ),
      ),
      h(
        "td",
        h(
          "span.chips",
          services.map((service) => badge(service)),
        ),
      ),
      h("td", profile?.counts.length ? sparkline(profile) : NONE),
      h("td.number", profile?.percentiles.length ? formatOf(profile, name)(profile.percentiles[1]) : NONE),
      h("td.number", profile ? percent(profile.missing / profile.rows) : NONE),
      h("td.number", driftBadge(check, ref)),
    );
  };
  const title = h(
    "th",
    { colspan: 6, scope: "rowgroup" },
    h("div", h("b", view.name), h("span", kindOf(view)), h("span.end", freshness(view, status))),
  );
  return h("tbody", h("tr.group", title), features.map(row));
}
