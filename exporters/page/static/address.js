// The view, its range and its filters are held in the URL. The place on the page is in its history entry.

import { element, opened } from "./dom.js";

const DETAILS = ["turn", "task", "incident"];
const SETTLED_MS = 100;
let saving;

export const parameters = () => Object.fromEntries(new URLSearchParams(location.search));
export const isDetail = (values = parameters()) => DETAILS.some((name) => values[name]);
export const range = ({ since, until } = parameters()) => ({ since, until });

// Of a turn, a task or an incident: the view from which it was opened, with its place.
export const origin = () => history.state?.origin;

export function search(values) {
  const text = String(new URLSearchParams(Object.entries(values).filter(([, value]) => value != null && value !== "")));
  return text && `?${text}`;
}

const place = () => ({ scroll: scrollY, open: [...opened], focus: document.activeElement?.getAttribute("href") });

function keepPlace() {
  clearTimeout(saving);
  if (document.body.getAttribute("aria-busy") === "false") history.replaceState({ ...history.state, place: place() }, "");
}

// `to` is a place, or `{ anchor }` with the id of an element.
export function go(values, to) {
  keepPlace();
  const from = isDetail() ? origin() : { values: parameters(), place: place() };
  history.pushState({ place: to, origin: isDetail(values) ? from : null }, "", search(values) || location.pathname);
  dispatchEvent(new PopStateEvent("popstate"));
}

export const here = () => ({ ...place(), focus: null });
export const change = (values) => go({ ...parameters(), offset: null, ...values }, here());

// `to` may be a function, which is asked when the link is followed.
export function link(values, text, { to, ...attributes } = {}) {
  const follow = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(values, to instanceof Function ? to() : to);
  };
  return element("a", { href: search(values) || location.pathname, onclick: follow, ...attributes }, text);
}

export const backLink = (otherwise) =>
  element("p", { class: "back" }, link(origin()?.values ?? otherwise, "‹ Back", { to: () => origin()?.place }));

export function recallOpened() {
  clearTimeout(saving);
  opened.clear();
  for (const name of history.state?.place?.open ?? []) opened.add(name);
}

export function returnToPlace() {
  const { scroll, focus, anchor } = history.state?.place ?? {};
  const target = anchor ? document.getElementById(anchor) : [...document.querySelectorAll("main a")].find((each) => each.getAttribute("href") === focus);
  target?.focus({ preventScroll: true });
  if (anchor) target?.scrollIntoView();
  else if (scroll != null) scrollTo(0, scroll);
}

function keepPlaceSoon() {
  clearTimeout(saving);
  saving = setTimeout(keepPlace, SETTLED_MS);
}

history.scrollRestoration = "manual";
addEventListener("scroll", keepPlaceSoon);
addEventListener("toggle", keepPlaceSoon, true);
