// Where a wait went: as a bar, as a list of causes, and as a chart of a range.

import { link, parameters, range } from "./address.js";
import { getOfRange } from "./api.js";
import { levels, times } from "./axes.js";
import { element, muted, panel, percent, sentence } from "./dom.js";
import { capitalised, count, covering, day, moment, show, utcOffset, zone } from "./format.js";
import { rangeName } from "./range.js";

// In the order of a stack: the work itself at the bottom, and what could be avoided on top of it.
export const CAUSES = {
  writing: "writing",
  reading: "reading",
  tools: "tools",
  unexplained: "unexplained",
  queue: "queue",
  load: "loading the model",
  displaced: "cache displaced",
  not_reused: "cache not reused",
  compacted: "compaction",
  system_changed: "system prompt changed",
  tools_changed: "tools changed",
  history_changed: "history changed",
  abandoned: "failed or given up",
};
const WORTH_A_LINE = 0.01, WORTH_ADVICE = 0.05; // shares of the wait
const LEAST_ADVISED_S = 0.2;

export const swatch = (cause) => element("i", { class: `swatch ${cause}` });

export const segments = (causes) =>
  causes.map(({ cause, seconds }) => element("i", { class: cause, style: `flex-grow:${Math.round(1000 * seconds)}`, title: `${CAUSES[cause]}: ${show(seconds, "wait")}` }));

export const stacked = (causes) => segments(Object.keys(CAUSES).flatMap((name) => causes.filter(({ cause }) => cause === name)));

export const largest = (causes, most) => [...causes].sort((a, b) => b.seconds - a.seconds).slice(0, most);

// `named` makes a link of a cause's name.
export function causeList({ causes, waited_s: waited }, named = (cause, text) => text) {
  const shown = causes.filter(({ seconds }) => seconds >= WORTH_A_LINE * waited);
  const sum = (list, name) => list.reduce((total, each) => total + each[name], 0);
  const rest = sum(causes.slice(shown.length), "seconds"), estimated = sum(causes, "estimated_s");
  const size = (seconds) => element("span", { class: "size" }, element("b", {}, show(seconds, "wait")), ` ${show(seconds / waited, "ratio")}`);
  const line = ({ cause, seconds, text, advice, cost_usd: cost, priced_calls: priced, calls }) =>
    element(
      "li",
      {},
      element("span", {}, swatch(cause), named(cause, capitalised(CAUSES[cause]))),
      size(seconds),
      advice != null && element("small", {}, sentence(`${capitalised(text)}.${cost ? ` That cost ${show(cost, "usd")}${covering(priced, calls, "call")}.` : ""}`)),
      advice != null && seconds >= Math.max(WORTH_ADVICE * waited, LEAST_ADVISED_S) && element("small", { class: "advice" }, sentence(advice)),
    );
  return element(
    "div",
    {},
    element("ul", { class: "causes" }, shown.map(line), rest > 0 && element("li", {}, element("span", {}, swatch("rest"), "The rest"), size(rest))),
    estimated > 0 && muted(`${estimated > 0.9 * waited ? "The split" : "Part of the split"} is estimated from earlier speeds, since the server does not give all of its figures.`),
  );
}

export const readWaits = (shown = range()) => getOfRange("waits", { ...shown, client: parameters().client, zone, utc_offset: utcOffset() });

const slowestTurns = (values, text, attributes) =>
  link({ view: "turns", client: parameters().client, ...values }, text, { to: { anchor: "list" }, ...attributes });

export function waitPanel(waits, shown = range()) {
  if (!waits.waited_s) return panel("Where the wait went", muted(`There was no turn in ${rangeName(waits.range)}.`));
  return panel(
    "Where the wait went",
    muted(`${parameters().client ?? "Your agent"} waited ${show(waits.waited_s, "wait")} in ${rangeName(waits.range)}, over ${count(waits.turns, "turn")}.`),
    element("div", { class: "split" }, chart(waits), causeList(waits, (cause, text) => slowestTurns({ ...shown, cause }, text))),
  );
}

function chart({ bars, step }) {
  const since = bars[0].since, until = bars.at(-1).until, top = 1.05 * Math.max(...bars.map((each) => each.waited_s));
  const name = (ts) => ({ day: day(ts), week: `From ${day(ts)}` })[step] ?? moment(ts);
  const hint = `Each bar is ${step === "hour" ? "an hour" : step.endsWith("s") ? step : `a ${step}`}. Choose one for its slowest turns.`;
  const output = element("output", {}, hint), used = bars.filter((each) => each.waited_s > 0);
  // The first and last period are cut by the range, and would be too thin to choose.
  const length = Math.max(...bars.map((each) => each.until - each.since));
  const [from, to] = bars.length > 1 ? [Math.min(since, bars[0].until - length), Math.max(until, bars.at(-1).since + length)] : [since, until];
  const bar = (each) => {
    const causes = Object.entries(each.causes).map(([cause, seconds]) => ({ cause, seconds }));
    const most = largest(causes, 2).map(({ cause, seconds }) => `${CAUSES[cause]} ${show(seconds / each.waited_s, "ratio")}`).join(", ");
    const isCut = (each === bars[0] || each === bars.at(-1)) && each.until - each.since < 0.95 * length;
    const text = `${name(each.since)}${isCut ? ", in part" : ""}: ${show(each.waited_s, "wait")}, ${count(each.turns, "turn")}; ${most}`, tell = () => (output.textContent = text);
    const [left, right] = [each === bars[0] ? from : each.since, each === bars.at(-1) ? to : each.until].map((ts) => (ts - from) / (to - from));
    const stack = element("span", { style: `height:${percent(each.waited_s / top)}` }, stacked(causes));
    return slowestTurns({ since: Math.floor(each.since), until: Math.ceil(each.until) }, stack, {
      class: "bar",
      style: `left:${percent(left)};width:${percent(right - left)}`,
      "aria-label": text,
      tabindex: each === used.at(-1) ? 0 : -1,
      onpointerenter: tell,
      onfocus: tell,
    });
  };
  const links = used.map(bar);
  const move = (event) => {
    const at = links.indexOf(event.target), next = links[{ ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: links.length - 1 }[event.key]];
    if (!next) return;
    event.preventDefault();
    next.focus();
  };
  const plot = element("div", { class: "plot", onkeydown: move, onpointerleave: () => (output.textContent = hint) }, levels(top, "s"), times(from, to, step === "day" ? length / 2 : 0), links);
  return element("figure", { class: "stacks", "aria-label": `The wait by ${step}. The arrow keys move between bars.` }, plot, output);
}
