// soakd itself: how far it has got, and what it costs. Then the machine's charts.

import { range } from "./address.js";
import { get, getOfRange } from "./api.js";
import { chartGrid } from "./charts.js";
import { badge, disclosure, element, muted, panel, sentence, table, tile } from "./dom.js";
import { covering, duration, moment, show } from "./format.js";
import { rangeName } from "./range.js";

const FIRST_SHOWN = 5;
const line = (label, text) => element("li", {}, label, element("span", {}, text));

function firstFew(name, lines) {
  const list = (items) => element("ul", { class: "labelled" }, items), rest = lines.slice(FIRST_SHOWN);
  return rest.length > 1 ? [list(lines.slice(0, FIRST_SHOWN)), disclosure(name, `${rest.length} more`, list(rest))] : list(lines);
}

function doing({ running, paused_for_s: paused, lanes }, now) {
  if (!running) return muted("soakd is not running.");
  if (paused) return muted(`soakd is paused for ${duration(paused)} more.`);
  const work = ({ schedule, tiers }) => `${schedule} on ${tiers.join(", then ")}`;
  const due = (lane) => element("b", {}, lane.next_ts - now < 1 ? "next" : `in ${duration(lane.next_ts - now)}`);
  const busy = lanes.filter((lane) => lane.is_running).map((lane) => line(element("b", {}, "now"), work(lane)));
  const waiting = lanes.filter((lane) => lane.waits_for).map((lane) => line(element("b", {}, "waiting"), [`${work(lane)}, for `, sentence(lane.waits_for)]));
  const coming = lanes.filter((lane) => lane.next_ts).sort((a, b) => a.next_ts - b.next_ts).map((lane) => line(due(lane), work(lane)));
  return firstFew("doing", [...(busy.length ? busy : [line(element("b", {}, "now"), "no task; sampling the machine")]), ...waiting, ...coming]);
}

function awaited(all, status) {
  if (!all.length) return muted(status.is_young ? "None is awaited, as of the last analysis." : "None is awaited.");
  const when = (ts) => (ts == null ? "no date yet" : ts > status.now_ts ? `by ${moment(ts)}` : "at the next analysis");
  return firstFew("awaited", all.map(({ subject, noun, due_ts: due }) => line(element("b", {}, when(due)), `${subject}: ${noun}`)));
}

export function progressPanel(title, progress, status) {
  const state = (works) => (works == null ? badge("too_early", "not yet") : works ? badge("stable", "works") : badge("degrading", "trouble"));
  const part = (heading, content) => element("div", {}, element("h3", {}, heading), content);
  const parts = progress.parts.map(({ name, works, text }) => line(state(works), [element("b", {}, `${name}. `), sentence(text)]));
  return panel(
    title,
    element(
      "div",
      { class: "split even" },
      part("What works", element("ul", { class: "labelled" }, parts)),
      element("div", {}, part("Now and next", doing(progress, status.now_ts)), part("First verdicts, at this pace", awaited(progress.awaited, status))),
    ),
  );
}

export function costPanel(cost, ...more) {
  const use = cost.processes, sum = (name) => cost.tiers.reduce((total, each) => total + each[name], 0);
  const busiest = [...cost.tiers].sort((a, b) => b.busy_s - a.busy_s)[0];
  return panel(
    "What soakd itself costs",
    element(
      "div",
      { class: "tiles" },
      tile("CPU", show(use?.cpu_ratio, "ratio"), use ? `of a core since ${moment(use.started_ts)}` : "known only while it runs", use && `its helpers: ${show(use.helpers_cpu_ratio, "ratio")}`),
      tile("Memory", show(cost.memory_bytes, "bytes"), "now", use && `its helpers: ${show(use.helpers_bytes, "bytes")}`),
      tile("Disk", show(cost.database_bytes, "bytes"), "its database now", cost.disk_free_bytes != null && `${show(cost.disk_free_bytes, "bytes")} free`),
      tile("Servers' time", show(cost.busy_s, "wait"), `in ${rangeName(cost.range)}`, busiest?.busy_ratio && `${busiest.tier} was busy ${show(busiest.busy_ratio, "ratio")} of it`),
      cost.cost_usd == null
        ? tile("Money", "–", cost.tiers.length ? "no tier has a price" : "no task ran")
        : tile("Money", show(cost.cost_usd, "usd"), `in ${rangeName(cost.range)}`, covering(sum("priced_tasks"), sum("tasks"), "task")),
    ),
    more,
  );
}

function costDetails({ tiers, visits, processes }) {
  const columns = [
    ["Tier", (row) => row.tier],
    ["Busy for", (row) => show(row.busy_s, "wait")],
    ["Of the time", (row) => show(row.busy_ratio, "ratio")],
    ["Money", (row) => show(row.cost_usd, "usd") + (row.cost_usd == null ? "" : covering(row.priced_tasks, row.tasks, "task"))],
  ];
  return [
    tiers.length > 0 && table(columns, tiers),
    muted("Time and money include studies and investigations.", processes && " Helpers are all that soakd started: gateways, this page, the analysis, sandboxes and embedded engines."),
    Object.entries(visits).map(([tier, text]) => muted(element("b", {}, tier), " shares your server. ", sentence(text))),
  ];
}

export async function* machineView(status) {
  const cost = await getOfRange("footprint", range());
  yield { range: status.range, body: costPanel(cost, costDetails(cost)) };
  yield { tail: await chartGrid({ ...range(), of: "machine" }) };
  yield { end: progressPanel("What soakd is doing", await get("progress"), status) };
}
