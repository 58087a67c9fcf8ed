// What is beside every page: the search for a user, the links, the server's state and the theme.

import { forgetKey, hasKey } from "./lib/api.js";
import { fill, h } from "./lib/dom.js";
import { words } from "./lib/format.js";
import { icon } from "./lib/icons.js";
import { dot } from "./lib/parts.js";
import { link } from "./lib/route.js";
import { search } from "./pages/users/start.js";

const THEME = "nextwatch.theme";
const PROBLEMS = {
  no_model: "No model is live",
  model_not_loaded: "The model is not loaded",
  event_log: "The event log is out",
  online_store: "The online store is out",
};

export function sidebar(pages) {
  const links = pages.map((page) => h("a", { href: link(page) }, icon(page), words(page)));
  const [name, state, finder] = [h("small"), h("span.state"), search("Find a user", h("kbd", "/"))];
  const leave = h(
    "button.tool",
    { title: "Forget the key", "aria-label": "Forget the key", onclick: signOut },
    icon("key"),
  );
  const theme = h(
    "button.tool",
    { title: "Light or dark", "aria-label": "Light or dark", onclick: switchTheme },
    icon("theme"),
  );
  document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "";

  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input")) return;
    event.preventDefault();
    finder.querySelector("input").select();
  });

  const brand = h(
    "a.brand",
    { href: link("overview") },
    h("img", { src: "console/icon.svg", alt: "" }),
    h("span", "nextwatch", name),
  );
  return {
    element: h(
      "aside.sidebar",
      brand,
      finder,
      h("nav", { "aria-label": "Pages" }, links),
      h("footer", state, leave, theme),
    ),
    point: (page) => links.forEach((own, n) => (own.ariaCurrent = pages[n] === page ? "page" : null)),
    report(server) {
      leave.hidden = !hasKey();
      if (!server) return fill(state, dot("bad"), "No answer");
      const [problem] = server.ready.problems;
      name.textContent = server.workspace;
      fill(state, dot(problem ? "warning" : "good"), problem ? PROBLEMS[problem] : `Serving ${server.ready.model}`);
    },
  };
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem(THEME, (dataset.theme = isDark ? "light" : "dark"));
}

function signOut() {
  forgetKey();
  location.reload();
}
