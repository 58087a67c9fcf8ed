// The console's entry: it shows the page that the URL names, or asks for a key.

import { call } from "./lib/api.js";
import { setClock } from "./lib/clock.js";
import { fill, h } from "./lib/dom.js";
import { words } from "./lib/format.js";
import { empty } from "./lib/parts.js";
import { current, link } from "./lib/route.js";
import { experiments } from "./pages/experiments.js";
import { features } from "./pages/features/page.js";
import { models } from "./pages/models/page.js";
import { overview } from "./pages/overview.js";
import { traffic } from "./pages/traffic.js";
import { unlock } from "./pages/unlock.js";
import { users } from "./pages/users/page.js";
import { sidebar } from "./sidebar.js";

const PAGES = new Map(Object.entries({ overview, users, features, models, experiments, traffic }));
const HEARTBEAT_MS = 5000;

const main = h("main");
const side = sidebar([...PAGES.keys()]);
let isLocked = false;

function show() {
  if (isLocked) return;
  const { page, params } = current();
  document.title = `${PAGES.has(page) ? words(page) : "Not found"} · nextwatch`;
  side.point(page);
  fill(
    main,
    PAGES.get(page)?.(params) ??
      empty("search", "There is no such page", h("a", { href: link("overview") }, "Go to the overview")),
  );
}

async function beat() {
  const server = await call("server").catch(() => null);
  if (server) setClock(server.now);
  side.report(server);
}

async function open() {
  isLocked = false;
  await beat();
  if (isLocked) return;
  fill(
    document.body,
    h("button.skip", { onclick: () => main.querySelector("h1")?.focus() }, "Skip to the page"),
    side.element,
    main,
  );
  show();
}

addEventListener("hashchange", () => {
  show();
  scrollTo(0, 0);
  main.querySelector("h1")?.focus({ preventScroll: true });
});
addEventListener("locked", () => {
  if (isLocked) return;
  isLocked = true;
  fill(document.body, unlock(open)).querySelector("input").focus();
});
setInterval(() => isLocked || document.hidden || beat(), HEARTBEAT_MS);
open();
