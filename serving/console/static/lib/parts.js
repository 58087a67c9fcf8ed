// The pieces that pages are made of. A tone is "good", "warning", "bad" or "accent".

import { h } from "./dom.js";
import { icon } from "./icons.js";

export const heading = (title, note, ...actions) =>
  h("header.heading", h("div", h("h1", { tabindex: -1 }, title), note && h("p", note)), h("div.actions", actions));

export const card = ({ title, note, actions, flush }, ...content) =>
  h(
    "section.card",
    { class: flush && "flush", "aria-label": title },
    h("header", h("div", h("h2", title), note && h("p", note)), actions),
    content,
  );

const tile = ({ label, value, note, tone, href }) =>
  h(
    href ? "a.tile" : "div.tile",
    { href },
    h("span.label", label),
    h("strong", tone && dot(tone), h("span", value)),
    h("span.note", note),
  );

export const tiles = (...all) => h("div.tiles", all.flat().map(tile));
export const badge = (text, tone) => h("span.badge", { class: tone }, text);
export const dot = (tone) => h("span.dot", { class: tone });
export const swatch = (colour) => h("span.swatch", { style: { background: colour } });
export const command = (text) => h("code.command", text);

/** For the server's own messages, which put commands in backticks. */
export const prose = (text) => text.split("`").map((part, n) => (n % 2 ? h("code", part) : part));

export const empty = (symbol, title, text, ...more) => h("div.empty", icon(symbol), h("h3", title), h("p", text), more);
export const notice = (tone, ...text) =>
  h("div.notice", { class: tone }, icon(tone === "good" ? "check" : "alert"), h("div", text));
export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.filter(Boolean).map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );

/** Each column is [title, what a row shows there, its class]. */
export function table(columns, rows, { isCurrent } = {}) {
  const head = h(
    "tr",
    columns.map(([title, , kind]) => h("th", { class: kind, scope: "col" }, title)),
  );
  const line = (row) =>
    h(
      "tr",
      { class: isCurrent?.(row) && "current" },
      columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row))),
    );
  return h("div.scroll", h("table", h("thead", head), h("tbody", rows.map(line))));
}

/** `options` are pairs of a value and its title. */
export function choice(label, options, chosen, choose) {
  const buttons = options.map(([value, title]) => {
    const onclick = ({ currentTarget }) => {
      for (const button of buttons) button.setAttribute("aria-pressed", button === currentTarget);
      choose(value);
    };
    return h("button", { type: "button", "aria-pressed": String(value === chosen), onclick }, title);
  });
  return h("div.choice", { role: "group", "aria-label": label }, buttons);
}

/** A bar of this share of the width. */
export const meter = (share, colour) =>
  h("span.meter", h("span", { style: { width: `${100 * share}%`, background: colour ?? "" } }));
