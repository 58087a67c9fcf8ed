// Asking for a key.

import { forgetKey, hasKey, setKey } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { command, notice } from "../lib/parts.js";

export function unlock(open) {
  const wasRefused = hasKey();
  forgetKey();
  // With no name, no browser can put it in a URL.
  const input = h("input", {
    id: "key",
    type: "password",
    required: "",
    pattern: "\\s*[!-~]+\\s*",
    placeholder: "nw_…",
    autocomplete: "off",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    setKey(input.value.trim());
    open();
  };
  return h(
    "form.unlock.card",
    { onsubmit },
    h("img", { src: "console/icon.svg", alt: "" }),
    h("h1", "This server needs a key"),
    h(
      "p",
      "A read key opens every page. Only an admin key can also list users and see their events. It is kept until this tab closes.",
    ),
    wasRefused && h("div", { role: "alert" }, notice("bad", "That key is unknown or revoked.")),
    h("label", { for: "key" }, "API key"),
    input,
    h("button.button.primary", "Open the console"),
    command("nextwatch keys create --role read"),
  );
}
