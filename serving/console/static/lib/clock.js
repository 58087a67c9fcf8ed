// Ages that keep counting, by the server's clock.

import { h } from "./dom.js";
import { SECOND, date, moment } from "./format.js";

const UNITS = [
  [86400, "d"],
  [3600, "h"],
  [60, "min"],
  [1, "s"],
];
let offset = 0;

const now = () => Date.now() * 1000 + offset;
export const setClock = (micros) => (offset = micros - Date.now() * 1000);
export const ago = (at) => (at == null ? "never" : h("time", { "data-at": at, title: moment(at) }, age(at)));

function age(at) {
  const seconds = (now() - at) / SECOND;
  if (seconds > 60 * 86400) return date(at);
  const [size, unit] = UNITS.find(([size]) => seconds >= size) ?? [];
  return size ? `${Math.floor(seconds / size)} ${unit} ago` : "just now";
}

setInterval(() => {
  for (const time of document.querySelectorAll("time[data-at]")) time.textContent = age(Number(time.dataset.at));
}, 1000);
