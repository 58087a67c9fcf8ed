// Building elements. A string only ever becomes a text node, so users' text stays text.

const SVG = "http://www.w3.org/2000/svg";

/** h("a.link.quiet", {href, onclick, style}, ...children). The attributes are optional, and null or false is left out. */
export const h = (tag, ...rest) => build((name) => document.createElement(name), tag, rest);
export const svg = (tag, ...rest) => build((name) => document.createElementNS(SVG, name), tag, rest);

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isGiven));
  return element;
}

const isGiven = (value) => value != null && value !== false;

function build(create, tag, children) {
  const [name, ...classes] = tag.split(".");
  const element = create(name);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(attributes).filter(([, value]) => isGiven(value))) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key === "style") Object.entries(value).forEach((rule) => element.style.setProperty(...rule));
    else element.setAttribute(key, value);
  }
  if (classes.length) element.classList.add(...classes);
  return fill(element, children);
}
