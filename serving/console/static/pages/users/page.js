// One user: what they watched, what they would be shown now, and why.

import { call } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { bare, featureValue } from "../../lib/format.js";
import { panel } from "../../lib/panel.js";
import { badge, card, empty, facts, heading, prose } from "../../lib/parts.js";
import { link } from "../../lib/route.js";
import { funnel } from "./funnel.js";
import { history } from "./history.js";
import { recommendations } from "./recommendations.js";
import { avatar, search, suggestions } from "./start.js";

// Before the name of each value of request context in the URL.
const CONTEXT = "with.";

export function users({ id, video, ...params }) {
  if (!id) {
    return [
      heading(
        "Users",
        "See what someone watched, what they would be shown now, and why. Looking is not logged as serving.",
      ),
      h("div.finder", search("Enter a user id")),
      card({ title: "Start from one of these", note: "Among the newest 20,000 events" }, suggestions()),
    ];
  }
  const given = Object.entries(params).filter(([name]) => name.startsWith(CONTEXT));
  const context = Object.fromEntries(given.map(([name, value]) => [name.slice(CONTEXT.length), value]));
  let looking;
  const look = () => (looking ??= call("user", { user_id: id, context }).finally(() => (looking = null)));
  const [about, controls] = [h("span.chips"), h("div")];

  function draw(answer) {
    fill(about, chips(answer));
    fill(controls, contextForm(id, answer.context, context));
    const features = Object.entries(answer.user).map(([ref, value]) => [
      h("a.mono", { href: link("features", { name: ref }) }, bare(ref)),
      h("bdi", featureValue(ref, value)),
    ]);
    return [
      recommendations(answer, video),
      h(
        "div.below",
        funnel(answer),
        card(
          { title: "What the models read of this user", note: "From the online store, just now" },
          h("div.columns", facts(features)),
        ),
      ),
    ];
  }

  // The fault may be in the context, such as a value that the model cannot do without.
  async function offerContext() {
    const declared = (await call("features")).views
      .filter(({ kind }) => kind === "context")
      .flatMap((view) => view.features);
    fill(controls, contextForm(id, Object.fromEntries(declared.map(({ name }) => [name, null])), context));
  }

  function instead({ status, message }) {
    if (status === 400) offerContext();
    return h("div.card.across", empty("models", "No recommendations", prose(message)));
  }

  // Asked for first, since the server takes calls in turn and a history can take a second.
  const upNext = panel(look, draw, { height: 640, instead });
  return [heading([avatar(id), h("bdi", id)], about, controls), h("div.user", history(id, look), upNext)];
}

function chips({ user, model, arm, use_own: isOwn, degraded }) {
  const profile = Object.entries(user).filter(([ref, value]) => ref.startsWith("user_profile:") && value != null);
  return [
    badge(`model ${model}`, "accent"),
    arm &&
      badge(
        isOwn ? `arm ${arm}: served by your own recommender, not as here` : `arm ${arm}`,
        isOwn ? "warning" : "accent",
      ),
    degraded.map((part) => badge(`without ${part}`, "warning")),
    profile.map(([ref, value]) => badge(`${bare(ref).replace("profile_", "")} ${featureValue(ref, value)}`)),
  ];
}

function contextForm(id, used, given) {
  const inputs = Object.entries(used).map(([name, value]) =>
    h("input", {
      name: CONTEXT + name,
      value: Object.hasOwn(given, name) && given[name],
      placeholder: value ?? "none",
      size: 9,
      autocomplete: "off",
    }),
  );
  const onsubmit = (event) => {
    event.preventDefault();
    const target = link("users", { id, ...Object.fromEntries(new FormData(event.target)) });
    if (target === location.hash) dispatchEvent(new Event("hashchange"));
    else location.hash = target;
  };
  return h(
    "form.context",
    { onsubmit },
    inputs.map((input) => h("label", input.name.slice(CONTEXT.length), input)),
    h("button.button", "Look again"),
  );
}
