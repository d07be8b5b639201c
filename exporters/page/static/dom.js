// Elements are built here and nowhere else, so text never becomes markup.

import { inOwnZone } from "./format.js";

const SVG_TAGS = ["svg", "path", "rect", "line"];

export function element(tag, attributes = {}, ...children) {
  const node = SVG_TAGS.includes(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

export const percent = (share) => `${(100 * share).toFixed(2)}%`;
export const badge = (state, text = state.replace("_", " ")) => element("span", { class: `badge ${state}` }, text);
export const muted = (...text) => element("p", { class: "muted" }, text);
export const panel = (title, ...content) => element("section", { class: "panel", "aria-label": title }, element("h2", {}, title), content);

// A line must not break within a flag.
const withWholeFlags = (text) => text.split(/(--[a-z][a-z-]{0,24})/).map((piece, index) => (index % 2 ? element("span", { class: "flag" }, piece) : piece));

// One of soakd's own. A command or a setting stands in backticks.
export const sentence = (text) =>
  inOwnZone(text).split(/`([^`]+)`/).map((piece, index) => (index % 2 ? element("code", {}, piece) : withWholeFlags(piece)));

// A large figure, with lines of small print.
export const tile = (name, value, ...notes) =>
  element("div", { class: "tile" }, element("span", {}, name), element("b", {}, value), notes.filter(Boolean).map((note) => element("small", {}, note)));

export const opened = new Set();

export function disclosure(name, summary, ...content) {
  const note = ({ target }) => target.isConnected && (target.open ? opened.add(name) : opened.delete(name));
  return element("details", { "data-name": name, ontoggle: note }, element("summary", {}, summary), content);
}

// A column is [heading, cell, class]. On a phone each row is a card, and each cell has its heading.
export function table(columns, rows) {
  const headings = columns.map(([text, , kind]) => element("th", { scope: "col", class: kind }, text));
  const cells = (row) => columns.map(([text, cell, kind]) => element("td", { class: kind, "data-heading": text }, cell(row)));
  return element("table", {}, element("thead", {}, element("tr", {}, headings)), element("tbody", {}, rows.map((row) => element("tr", {}, cells(row)))));
}

export const facts = (pairs) =>
  element("dl", {}, pairs.filter(([, value]) => value != null).map(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));

// Keeps what has not changed, and otherwise the focus and what was opened.
export function update(parent, ...children) {
  const fresh = element("div", {}, ...children), markup = fresh.innerHTML;
  const focusable = () => [...parent.querySelectorAll("a, button, input, select, summary, [tabindex]")];
  const focused = focusable().indexOf(document.activeElement), isChanged = parent.shown !== markup;
  if (isChanged) parent.replaceChildren(...fresh.childNodes);
  parent.shown = markup;
  for (const each of parent.querySelectorAll("details")) each.open = opened.has(each.dataset.name);
  if (isChanged) focusable()[focused]?.focus({ preventScroll: true });
}
