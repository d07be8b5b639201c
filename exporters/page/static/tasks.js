// The list of soakd's own tasks, and one task with its trace.

import { backLink, link, parameters } from "./address.js";
import { get } from "./api.js";
import { element, facts, muted, panel, table } from "./dom.js";
import { exactMoment, show } from "./format.js";
import { filters, listing, PAGE_ROWS, SLOWER_THAN, sorting, subviews } from "./lists.js";
import { privateText } from "./private.js";
import { TIER_VIEWS } from "./tiers.js";

const outcomeOf = ({ outcome, reason }) => element("span", { class: `outcome ${outcome}` }, [outcome, reason].filter(Boolean).join(": "));

export async function* tasksView(status) {
  yield { lead: subviews(TIER_VIEWS), range: status.range };
  const found = await get("tasks", { kind: "scheduled", ...parameters(), view: null, limit: PAGE_ROWS });
  const controls = filters(
    sorting("newest"),
    ["slower_than", "Slower than", SLOWER_THAN],
    ["tier", "Tier", status.tiers.map(({ tier }) => tier)],
    ["schedule", "Schedule", status.work.map(({ schedule }) => schedule)],
    ["outcome", "Outcome", ["pass", "fail", "abstain", "error", "skipped"]],
    ["reason", "Reason", found.rows.map(({ reason }) => reason).sort()],
    ["kind", "Run for", { scheduled: "a schedule", investigation: "an investigation", study: "a study" }, "scheduled"],
  );
  const columns = [
    ["When", (task) => link({ task: task.id }, exactMoment(task.ts), { "aria-label": `Task ${task.id}, ${exactMoment(task.ts)}` })],
    ["Took", (task) => show(task.duration_s, "s")],
    ["Outcome", outcomeOf, "text"],
    ["Work", (task) => `${task.schedule} on ${task.tier}`, "text"],
    ["Item", (task) => [task.arm, task.item].filter(Boolean).join(" ") || "–", "text"],
  ];
  yield { tail: listing(found, "task", controls, table(columns, found.rows)) };
}

export async function* taskView() {
  const route = `tasks/${encodeURIComponent(parameters().task)}`, task = await get(route);
  const columns = [
    ["Call", (call) => [call.number ?? 1, call.error, call.cold && "cold", call.contended && "contended"].filter(Boolean).join(", ")],
    ["First token", (call) => show(call.ttft_s, "s")],
    ["Decoding", (call) => show(call.decode_tps, "tok/s")],
    ["Prompt", (call) => show(call.prompt_tokens, "count")],
    ["Output", (call) => show(call.output_tokens, "count")],
  ];
  const about = facts([["Outcome", outcomeOf(task)], ["When", exactMoment(task.ts)], ["Item", task.item], ["Took", show(task.duration_s, "s")], ["Cost", task.cost_usd == null ? null : show(task.cost_usd, "usd")]]);
  yield { lead: [backLink({ view: "tasks" }), panel(`Task ${task.id}: ${task.schedule} on ${task.tier}`, about, task.calls.length > 0 && table(columns, task.calls))] };
  const trace = ({ passages }) => (passages.length ? passages.map(({ role, text }) => [element("h4", {}, role), element("pre", {}, text)]) : muted("No text is kept for this task."));
  yield { tail: panel("Trace", await privateText(`${route}/trace`, trace)) };
}
