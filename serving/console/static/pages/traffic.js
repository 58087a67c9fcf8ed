// The calls that this server has answered, and how quickly.

import { colour, linear } from "../charts/scales.js";
import { bar, chart } from "../charts/frame.js";
import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { NONE, count, duration, percent, plural, words } from "../lib/format.js";
import { panel } from "../lib/panel.js";
import { badge, card, command, empty, heading, meter, table, tiles } from "../lib/parts.js";
import { activity, requests } from "./activity.js";

const READS = ["/v1/recommend", "/v1/related", "/v1/rank"];
const isRead = ({ endpoint }) => READS.includes(endpoint);
const sum = (rows = [], keep = () => true) => rows.filter(keep).reduce((total, { value }) => total + value, 0);

export const traffic = () => [
  heading("Traffic", "Requests and events. Counts of calls are of all this server's workers, since it started."),
  panel(() => call("calls"), headline, { every: 5, height: 104 }),
  h("div.split", requests(300), activity("hour")),
  panel(() => call("calls"), details, { every: 5, height: 300 }),
];

/** The histogram's buckets: each with its upper end, and how many calls took no longer. */
function buckets(totals, keep) {
  const byEnd = Map.groupBy((totals.http_request_seconds_bucket ?? []).filter(keep), ({ le }) =>
    Number(le.replace("+Inf", "Infinity")),
  );
  return [...byEnd].map(([end, rows]) => ({ end, within: sum(rows) })).sort((a, b) => a.end - b.end);
}

function bound(all, share) {
  const place = all.findIndex(({ within }) => within > 0 && within >= share * all.at(-1).within);
  return place < 0
    ? NONE
    : all[place].end < Infinity
      ? `≤ ${duration(all[place].end)}`
      : `> ${duration(all[place - 1].end)}`;
}

function headline(totals) {
  const [calls, reads] = [
    (totals.http_requests_total ?? []).filter(({ endpoint }) => endpoint.startsWith("/v1")),
    buckets(totals, isRead),
  ];
  const [failed, fallbacks] = [sum(calls, ({ status }) => status >= 400), sum(totals.fallbacks_total)];
  const rows = (outcome) => sum(totals.rows_total, (row) => row.outcome === outcome);
  return tiles(
    {
      label: "Requests answered",
      value: count(reads.at(-1)?.within ?? 0),
      note: `${count(sum(totals.feature_log_dropped_total))} lost from the feature log`,
    },
    { label: "Median latency", value: bound(reads, 0.5), note: `99% ${bound(reads, 0.99)}` },
    {
      label: "Failed calls",
      value: count(failed),
      tone: calls.length ? (failed ? "warning" : "good") : null,
      note: `${plural(fallbacks, "fallback")} from a slow or failed part`,
    },
    {
      label: "Rows accepted",
      value: count(rows("accepted")),
      note: `${count(rows("duplicates"))} repeated · ${count(rows("rejected"))} rejected`,
    },
  );
}

function details(totals) {
  const calls = [...Map.groupBy(totals.http_requests_total ?? [], ({ endpoint }) => endpoint)].filter(([path]) =>
    path.startsWith("/v1"),
  );
  if (!calls.length) {
    const example = `curl ${location.origin}/v1/recommend --json '{"user_id": "42"}'`;
    return h(
      "div.card",
      empty(
        "traffic",
        "This server has had no calls yet",
        "Latency, stages and failures will show here.",
        command(example),
      ),
    );
  }
  const own = (path) => buckets(totals, ({ endpoint }) => endpoint === path);
  const failures = (rows) =>
    rows
      .filter(({ status }) => status >= 400)
      .map(({ status, value }) => badge(`${count(value)} × ${status}`, status >= 500 ? "bad" : "warning"));
  const columns = [
    ["Endpoint", ([path]) => h("code", path)],
    ["Calls", ([, rows]) => count(sum(rows)), "number"],
    ["Median", ([path]) => bound(own(path), 0.5), "number"],
    ["99%", ([path]) => bound(own(path), 0.99), "number"],
    ["Failures", ([, rows]) => (failures(rows).length ? h("span.chips", failures(rows)) : NONE), "number"],
  ];
  const reads = buckets(totals, isRead);
  return [
    reads.length > 0 && h("div.split", latency(reads), stages(totals, reads.at(-1).within)),
    card({ title: "Endpoints", flush: true }, table(columns, calls.sort())),
  ];
}

function latency(all) {
  const total = all.at(-1).within;
  const shown = all.slice(0, Math.max(all.findIndex(({ within }) => within === total) + 2, 8));
  const shares = shown.map(({ within }, n) => (within - (all[n - 1]?.within ?? 0)) / total);
  const edge = (n) => (!n ? "0" : shown[n - 1].end < Infinity ? duration(shown[n - 1].end) : "longer");
  const x = {
    ends: [0, shown.length],
    ticks: (most) => [...shown.keys()].filter((n) => n % Math.ceil(shown.length / most / 1.3) === 0),
    format: edge,
  };
  const draw = (X, Y) => ({
    marks: shares.map((share, n) => bar(X(n), X(n + 1), Y(share), Y(0), colour(0))),
    points: shares.map((share, n) => ({
      x: X(n + 0.5),
      title: `${edge(n)} to ${edge(n + 1)}`,
      rows: [["Requests", percent(share)]],
    })),
  });
  const y = linear(shares, { zero: true, format: percent });
  return card(
    { title: "Latency", note: "Of requests, with their wait in the queue" },
    chart({ label: "Latency", x, y, draw, height: 250 }),
  );
}

function stages(totals, requests) {
  const slowest = (totals.stage_seconds_sum ?? []).toSorted((a, b) => b.value - a.value).slice(0, 9);
  const line = ({ stage, value }) =>
    h("li", h("span", words(stage)), meter(value / slowest[0].value), h("b", duration(value / requests, 2)));
  return card(
    { title: "Where the time goes", note: "The slowest stages, on average a request" },
    h("ul.shares", slowest.map(line)),
  );
}
