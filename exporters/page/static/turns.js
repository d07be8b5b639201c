// The agent's turns and calls, and its charts.

import { link, parameters, range } from "./address.js";
import { get } from "./api.js";
import { chartGrid } from "./charts.js";
import { badge, element, percent, sentence } from "./dom.js";
import { count, exactMoment, show } from "./format.js";
import { filters, listing, PAGE_ROWS, SLOWER_THAN, sorting, subviews } from "./lists.js";
import { CAUSES, largest, readWaits, stacked, swatch, waitPanel } from "./waits.js";

const VIEWS = { turns: "Turns", traffic: "Calls", agent: "Charts" };
const ROUNDING_S = 0.001;
const WORTH_NAMING = 0.1; // of a wait

export const turnBadges = ({ finished, flawed }) => [
  finished === 0 && badge("degrading", "did not finish"),
  finished == null && badge("open", "stopped at a tool call"),
  flawed > 0 && badge("unknown", count(flawed, "flaw")),
];

const reasons = (causes, waited, first) =>
  element(
    "span",
    { class: "reasons" },
    [...new Set([...causes.filter(({ cause }) => cause === first), ...largest(causes, 3).filter(({ seconds }) => seconds >= WORTH_NAMING * waited)])].map(({ cause, seconds, text }) =>
      element("span", {}, swatch(cause), element("b", {}, show(seconds, "wait")), " ", sentence(text.split(". ")[0])),
    ),
  );

// Each wait is { heading, seconds, causes, note }. The bars are to one scale.
function waitList(waits) {
  const longest = Math.max(...waits.map(({ seconds }) => seconds ?? 0));
  const row = ({ heading, seconds, causes, note }) =>
    element(
      "li",
      {},
      element("span", {}, heading),
      element("b", {}, show(seconds, "wait")),
      element("span", { class: "stack", style: `width:${percent(seconds / longest || 0)}` }, stacked(causes)),
      reasons(causes, seconds, parameters().cause),
      note && element("small", {}, note),
    );
  return element("ol", { class: "turns" }, waits.map(row));
}

export const turnList = (turns) =>
  waitList(
    turns.map((turn) => ({
      heading: [link({ turn: turn.turn }, exactMoment(turn.ts)), element("small", {}, [turn.client, count(turn.calls, "call")].filter(Boolean).join(" · ")), turnBadges(turn)],
      seconds: turn.waited_s,
      causes: turn.causes,
    })),
  );

const names = (status, field) => status.agents.each.map((agent) => agent[field]);

export async function* turnsView(status) {
  yield { lead: subviews(VIEWS), range: status.range };
  const waits = await readWaits();
  yield { body: waitPanel(waits) };
  const found = await get("turns", { sort: "slowest", ...parameters(), view: null, limit: PAGE_ROWS });
  const controls = filters(
    sorting("slowest"),
    ["slower_than", "Slower than", SLOWER_THAN],
    ["cause", "Lost time to", CAUSES],
    ["outcome", "Outcome", { finished: "finished", failed: "did not finish", open: "stopped at a tool call", flawed: "with a flaw" }],
    ["client", "Client", waits.clients],
    ["model", "Model"],
    ["gateway", "Gateway"],
  );
  yield { tail: listing(found, "turn", controls, turnList(found.rows)) };
}

export const callBadges = ({ error, flaw, truncated }) => [
  error && badge("degrading", error),
  flaw && flaw !== error ? badge("unknown", flaw) : null,
  truncated ? badge("unknown", "prompt cut") : null,
];

export const callSizes = (call) => [
  call.prompt_tokens != null && `${count(call.prompt_tokens, "token")} in${call.cached_tokens == null ? "" : ` (${show(call.cached_tokens, "count")} cached)`}`,
  call.output_tokens != null && `${show(call.output_tokens, "count")} out`,
];

const ofCall = (call) => ({
  heading: [
    call.turn ? link({ turn: call.turn }, exactMoment(call.ts)) : exactMoment(call.ts),
    element("small", {}, [call.client, call.model].filter(Boolean).join(" on ")),
    !call.turn && badge("side", call.kind ? "side call" : "in no turn"),
    callBadges(call),
  ],
  seconds: call.total_s,
  // The gap before a call is part of its turn's wait, and not of its own time.
  causes: call.causes.filter(({ cause, seconds }) => cause !== "tools" && seconds <= call.total_s + ROUNDING_S),
  note: [call.cold && "a cold start", call.ttft_s != null && `first token after ${show(call.ttft_s, "wait")}`, call.decode_tps != null && show(call.decode_tps, "tok/s"), ...callSizes(call)].filter(Boolean).join(", "),
});

export async function* callsView(status) {
  yield { lead: subviews(VIEWS), range: status.range };
  const found = await get("traffic", { ...parameters(), view: null, limit: PAGE_ROWS });
  const controls = filters(
    sorting("newest"),
    ["slower_than", "Slower than", SLOWER_THAN],
    ["outcome", "Outcome", ["ok", "error", "cancelled"]],
    ["client", "Client", names(status, "client")],
    ["model", "Model", names(status, "model")],
    ["tier", "Tier"],
    ["gateway", "Gateway"],
  );
  yield { tail: listing(found, "call", controls, waitList(found.rows.map(ofCall))) };
}

export async function* agentChartsView(status) {
  yield { lead: subviews(VIEWS), range: status.range };
  yield { tail: await chartGrid({ ...range(), of: "agent" }) };
}
