// What the lists of turns, calls and tasks share: their filters and their pages.

import { change, here, link, parameters, range } from "./address.js";
import { element, muted } from "./dom.js";
import { count, show } from "./format.js";
import { rangeName } from "./range.js";

export const PAGE_ROWS = 50;
export const SLOWER_THAN = { "1s": "1 s", "10s": "10 s", "30s": "30 s", "1min": "1 min", "5min": "5 min", "15min": "15 min" };

// Each is [parameter, label, choices, default]. One with no choices is shown only while the URL sets it.
export function filters(...all) {
  const given = parameters();
  const select = ([name, label, choices = [], usual]) => {
    const texts = new Map(Array.isArray(choices) ? choices.filter(Boolean).map((each) => [each, each]) : Object.entries(choices));
    if (given[name] && !texts.has(given[name])) texts.set(given[name], given[name]);
    const options = [...(usual ? [] : [["", "any"]]), ...texts].map(([value, text]) => element("option", { value, selected: value === (given[name] ?? usual) }, text));
    const choose = ({ target: { value } }) => change({ [name]: value === usual ? null : value });
    return texts.size > 0 && element("label", {}, label, element("select", { name, onchange: choose }, options));
  };
  const isFiltered = all.some(([name]) => name !== "sort" && given[name]);
  return element("div", { class: "filters" }, all.map(select), isFiltered && link({ view: given.view, ...range(), sort: given.sort }, "Clear the filters", { to: here }));
}

export const sorting = (usual) => ["sort", "Order", { slowest: "slowest first", newest: "newest first" }, usual];

export function pages(total, offset, shown) {
  const turn = (to, text) => link({ ...parameters(), offset: to || null }, text, { to: { anchor: "list" } });
  const part = shown > 0 && `${show(offset + 1, "count")} to ${show(offset + shown, "count")}`;
  return shown < total && element("p", { class: "pages" }, element("span", {}, part), offset > 0 && turn(Math.max(0, offset - PAGE_ROWS), "Previous"), offset + shown < total && turn(offset + PAGE_ROWS, "Next"));
}

export const thinnedNote = () => muted("Of the oldest turns, only a sample is kept, so some are missing here. The totals of the wait cover them all.");

export function listing({ total, offset, rows, range: shown, began_earlier: earlier, are_thinned: areThinned }, noun, controls, content) {
  const title = `${count(total - (earlier ?? 0), noun)} in ${rangeName(shown)}${earlier ? `, and ${earlier} that began earlier` : ""}`;
  return element("section", { class: "panel", id: "list", tabindex: -1 }, element("h2", {}, title), areThinned && thinnedNote(), controls, rows.length > 0 && content, pages(total, offset, rows.length));
}

// The views under one tab.
export const subviews = (views) =>
  element("p", { class: "subviews" }, Object.entries(views).map(([view, text]) => link({ view, ...range() }, text, { "aria-current": view === parameters().view && "page" })));
