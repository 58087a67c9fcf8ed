// A part of a page that loads its own data, and keeps it current for as long as it is shown.

import { fill, h } from "./dom.js";
import { empty, prose } from "./parts.js";

const FOCUSABLE = "a, button, input, summary, [tabindex]";

/** `every` is in seconds. `instead` may give something to show for a failure, such as a refusal that was expected. */
export function panel(load, draw, { every, height = 160, instead } = {}) {
  const element = h("div.panel", { "aria-busy": "true" }, h("div.skeleton", { style: { height: `${height}px` } }));
  let shown;

  async function refresh() {
    try {
      const data = await load();
      const text = JSON.stringify(data);
      if (text !== shown && !(shown && isBeingRead(element))) {
        keepingFocus(element, () => fill(element, draw(data)));
        shown = text;
      }
    } catch (error) {
      if (error.status === undefined) reportError(error);
      // What is on the page stays through an outage, which the sidebar tells of.
      if (!shown) fill(element, instead?.(error) ?? failed(error, refresh));
    }
    element.removeAttribute("aria-busy");
  }

  function again() {
    setTimeout(async () => {
      if (!element.isConnected) return;
      if (!document.hidden) await refresh();
      again();
    }, every * 1000);
  }

  refresh().then(() => every && again());
  return element;
}

const failed = (error, retry) =>
  empty("alert", "This could not be loaded", prose(error.message), h("button.button", { onclick: retry }, "Try again"));

function isBeingRead(element) {
  const selection = getSelection();
  return (
    element.querySelector(".tooltip:not([hidden])") ||
    (!selection.isCollapsed && element.contains(selection.anchorNode))
  );
}

function keepingFocus(element, change) {
  const place = [...element.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement);
  const open = [...element.querySelectorAll("details")].map((details) => details.open);
  change();
  element.querySelectorAll("details").forEach((details, n) => (details.open = open[n] ?? details.open));
  element.querySelectorAll(FOCUSABLE)[place]?.focus({ preventScroll: true });
}
