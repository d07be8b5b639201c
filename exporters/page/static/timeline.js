// One turn, call by call.

import { backLink, parameters } from "./address.js";
import { get } from "./api.js";
import { roundValues } from "./axes.js";
import { element, muted, panel, percent, sentence, tile } from "./dom.js";
import { count, covering, exactMoment, show } from "./format.js";
import { PAGE_ROWS, pages } from "./lists.js";
import { callBadges, callSizes, turnBadges } from "./turns.js";
import { CAUSES, causeList, segments, swatch } from "./waits.js";

const PARTS = { system: "system prompt", tools: "tools", history: "history" };
const MOST_TICKS = 7;
const WORTH_NAMING = 0.005; // of a call's share of the wait

const changeOf = ({ causes, changed }) => changed && causes.find(({ cause }) => cause === `${changed.part}_changed`);

// The prompt's parts, to scale, for the first of the calls that changed it alike.
function changedPrompt([[call, first], ...others]) {
  const { part, position } = call.changed, sizes = Object.keys(PARTS).map((name) => [name, call[`${name}_chars`] ?? 0]);
  const sum = (list) => list.reduce((total, [, size]) => total + size, 0);
  const share = Math.min(1, (sum(sizes.slice(0, Object.keys(PARTS).indexOf(part))) + position) / sum(sizes));
  const { text } = changeOf(call), known = sizes.filter(([, size]) => size);
  const pieces = known.map(([name, size]) => element("span", { style: `flex-grow:${size}` }, name));
  return [
    element("p", {}, `In call ${first}, `, sentence(`${text.slice(text.indexOf(": ") + 2)}.`), others.length > 0 && ` It changes in that way in ${count(others.length, "later call")} too.`),
    known.length > 0 && element("div", { class: "prompt", "aria-hidden": "true" }, pieces, element("i", { class: `${part}_changed`, style: `left:${percent(share)}` })),
    known.length > 0 && muted(`All that follows the mark cannot come from the cache. Characters: ${known.map(([name, size]) => `${PARTS[name]} ${show(size, "count")}`).join(", ")}.`),
  ];
}

function changes({ rows, offset }) {
  const alike = new Map();
  for (const [n, call] of rows.entries()) {
    const way = call.changed && `${call.changed.part} ${changeOf(call).detail}`;
    if (way) alike.set(way, [...(alike.get(way) ?? []), [call, offset + n + 1]]);
  }
  return alike.size > 0 && panel("Where the prompt changed", [...alike.values()].map(changedPrompt));
}

function callRow(call, number, from, length) {
  const sizes = [...callSizes(call), call.tool_calls > 0 && `asks for ${count(call.tool_calls, "tool")}`];
  const named = call.causes.filter(({ seconds }) => seconds >= WORTH_NAMING * call.waited_s);
  const where = (share) => (share === changeOf(call) ? `, ${count(call.changed.position, "character")} in` : "");
  const name = (share) => element("span", { title: share.text }, swatch(share.cause), element("b", {}, show(share.seconds, "wait")), ` ${CAUSES[share.cause]}${where(share)}`);
  return element(
    "li",
    {},
    element("span", {}, element("b", {}, `Call ${number} `), callBadges(call), element("small", {}, sizes.filter(Boolean).join(", "))),
    element(
      "div",
      {},
      element("div", { class: "track" }, element("span", { class: "stack", style: `margin-left:${percent((call.start_s - from) / length)};width:${percent(call.waited_s / length)}` }, segments(call.causes))),
      element("span", { class: "reasons" }, named.map(name)),
    ),
  );
}

function waterfall({ rows, offset, calls }) {
  const from = rows[0].start_s, length = rows.at(-1).start_s + rows.at(-1).waited_s - from || 1;
  const ticks = roundValues(length, "s", MOST_TICKS).filter(([value]) => value < 0.9 * length).map(([value, text]) => element("i", { style: `left:${percent(value / length)}` }, text));
  return element(
    "section",
    { class: "panel", id: "list", tabindex: -1 },
    element("h2", {}, "Timeline"),
    from > 0 && muted(`From ${show(from, "wait")} into the turn.`),
    element("ol", { class: "timeline" }, element("li", { class: "scale", "aria-hidden": "true" }, element("span"), element("div", {}, ticks)), rows.map((call, n) => callRow(call, offset + n + 1, from, length))),
    pages(calls, offset, rows.length),
  );
}

export async function* turnView() {
  const turn = await get(`turns/${encodeURIComponent(parameters().turn)}`, { offset: parameters().offset, limit: PAGE_ROWS });
  const who = `${turn.client ?? "Your agent"}${turn.model ? ` on ${turn.model}` : ""}, through ${turn.gateway}.`;
  const summary = element(
    "div",
    {},
    muted(who, " ", turnBadges(turn)),
    element(
      "div",
      { class: "tiles three" },
      tile("Waited", show(turn.waited_s, "wait")),
      tile("Calls", show(turn.calls, "count")),
      turn.cost_usd != null && tile("Cost", show(turn.cost_usd, "usd"), covering(turn.priced_calls, turn.calls, "call")),
    ),
    turn.rows[0]?.id != null && muted("In a terminal: ", element("code", {}, `soakd why ${turn.rows[0].id}`)),
  );
  yield {
    lead: [backLink({ view: "turns" }), panel(`The turn of ${exactMoment(turn.ts)}`, element("div", { class: "split even" }, summary, causeList(turn)))],
    body: changes(turn),
    tail: turn.rows.length > 0 && waterfall(turn),
  };
}
