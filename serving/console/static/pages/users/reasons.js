// Why one video is on the page: who offered it, and what moved its score.

import { h } from "../../lib/dom.js";
import { bare, duration, factor, featureValue, number } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { card, empty, facts } from "../../lib/parts.js";
import { link } from "../../lib/route.js";
import { titleOf } from "./video.js";

const SOURCES = {
  model: "The retriever found it near this user",
  similar: "It is like their last few watches",
  trending: "Many are watching it",
  fresh: "It is new",
  explore: "The ranker is unsure of it, and is trying it out",
};
const MOST_SHOWN = 7;
// As a share of the score. Smaller effects are listed together.
const LEAST_EFFECT = 0.02;

export const source = (name) => h("span.source", { class: name }, name);

export function reasons(answer, place, video) {
  const item = answer.items[place];
  const offers = h(
    "ul.offers",
    item.sources.map((name) => h("li", source(name), SOURCES[name])),
  );
  const own = Object.entries(item.features).filter(([ref]) => !Object.hasOwn(answer.user, ref));
  const values = facts(own.map(([ref, value]) => [featureLink(ref), h("bdi", featureValue(ref, value))]));
  return card(
    { title: `Why it is number ${place + 1}`, note: h("bdi", titleOf(video)) },
    offers,
    answer.reasons
      ? effects(answer, place)
      : empty("models", "No ranker moved it", "With no ranker, or no other candidate, the retriever's order stands."),
    own.length > 0 && h("details", h("summary", `All ${own.length} features of this video`), values),
  );
}

const featureLink = (ref) => h("a.mono", { href: link("features", { name: ref }) }, bare(ref));

function effects({ items, reasons: { are_logarithms: isLog, typical, groups, medians, effects: measured } }, place) {
  const item = items[place];
  const [toEffect, toScore] = isLog ? [Math.log, Math.exp] : [Number, Number];
  const slight = LEAST_EFFECT * (isLog ? 1 : Math.abs(item.score - typical) || 1);
  const sum = (some) => some.reduce((total, { effect }) => total + effect, 0);
  const all = groups.map((group, n) => ({ ...described(group, item, medians), effect: measured[place][n] }));
  // The groups add up to the ranker's own score, so what is left came after it.
  all.push({
    name: "Online learning",
    detail: "from feedback since training",
    effect: toEffect(item.score) - typical - sum(all) || 0,
  });
  all.sort((a, b) => Math.abs(b.effect) - Math.abs(a.effect));
  const shown = all.filter(({ effect }) => Math.abs(effect) >= slight).slice(0, MOST_SHOWN);
  shown.push({ name: "Everything else", effect: sum(all.slice(shown.length)) });

  // A waterfall: each bar starts where the one above it ended.
  let level = 0;
  const steps = shown.map(({ effect }) => [level, (level += effect)]);
  const [least, most] = [Math.min(...steps.flat()), Math.max(...steps.flat(), slight)];
  const share = (length) => `${(100 * length) / (most - least)}%`;
  const line = ({ name, detail, effect }, n) =>
    h(
      "li",
      { class: Math.abs(effect) < slight ? "level" : effect < 0 ? "down" : "up" },
      h("span.caption", h("span", name), detail && h("small", detail)),
      h(
        "span.track",
        h("span", { style: { left: share(Math.min(...steps[n]) - least), width: share(Math.abs(effect)) } }),
      ),
      h("b", isLog ? factor(Math.exp(effect)) : `${effect > 0 ? "+" : ""}${number(effect)}`),
    );
  const format = item.expected_watch_seconds === item.score ? (seconds) => duration(seconds, 2) : number;
  const end = (label, score) => h("div", h("small", label), h("strong", format(score)));
  return [
    h("div.journey", end("A typical candidate", toScore(typical)), icon("arrow"), end("This video", item.score)),
    h("ol.effects", shown.map(line)),
    h(
      "p.footnote",
      "Measured by scoring it again with features taken from this user's other candidates. Related features move together.",
    ),
  ];
}

function described([ref, ...related], item, medians) {
  if (!ref) return { name: "Match with this user", detail: "retrieval score and video id" };
  const median = medians[ref] == null ? "" : ` · median ${featureValue(ref, medians[ref])}`;
  const more = related.length > 0 && h("span.related", { title: related.map(bare).join("\n") }, ` +${related.length}`);
  return { name: [featureLink(ref), more], detail: [h("bdi", featureValue(ref, item.features[ref])), median] };
}
