// The first view, and an incident with its evidence.

import { link, parameters, range } from "./address.js";
import { get } from "./api.js";
import { badge, element, facts, table, withCode } from "./dom.js";
import { duration, moment, show } from "./format.js";

const graded = ({ pass, fail, abstain }) => pass + fail + abstain;
const passRate = (outcomes) => show(graded(outcomes) ? outcomes.pass / graded(outcomes) : null, "ratio");

function heading(incident, status) {
  const left = incident.closed_ts == null && incident.wall_ts && Math.max(0, incident.wall_ts - status.now_ts);
  const mute = incident.closed_ts == null && status.muted_until[incident.subject];
  return [
    element(
      "p",
      {},
      badge(incident.state),
      left ? [" ", element("span", { class: "badge overdue" }, `may reach its limit in ${duration(left)}`)] : null,
      mute ? [" ", badge("muted")] : null,
    ),
    element("h2", {}, incident.title),
    element("p", {}, element("b", {}, incident.ending ? `${incident.ending}.` : withCode(incident.next_step))),
  ];
}

function tierCard(tier, status) {
  const beside = (now, baseline, unit) => [
    element("b", {}, show(now, unit)),
    baseline != null && element("span", { class: "muted" }, ` baseline ${show(baseline, unit)}`),
  ];
  const listed = (outcome, word) =>
    tier.outcomes[outcome] > 0 && [", ", link({ ...range(), view: "tasks", tier: tier.tier, outcome }, `${show(tier.outcomes[outcome], "count")} ${word}`)];
  return element(
    "article",
    { class: "panel tier" },
    element("h3", {}, `${tier.tier} `, badge(tier.state)),
    element("p", { class: "muted" }, [tier.model, tier.last_ts && `last task ${moment(tier.last_ts)}`].filter(Boolean).join(" · ")),
    facts([
      ["First token", beside(tier.ttft_s, tier.baseline_ttft_s, "s")],
      ["Decoding", beside(tier.decode_tps, tier.baseline_decode_tps, "tok/s")],
      ["Passed", [passRate(tier.outcomes), listed("fail", "wrong"), listed("error", "errors")]],
    ]),
  );
}

function workTable(work) {
  const tasksOf = ({ schedule, tier }) => link({ ...range(), view: "tasks", schedule, tier }, `${schedule} on ${tier}`);
  return table(
    [
      ["Work", tasksOf],
      ["Graded", (row) => show(graded(row.outcomes), "count"), "wide"],
      ["Passed", (row) => passRate(row.outcomes)],
      ["Errors", (row) => show(row.outcomes.error, "count"), "wide"],
      ["Time a pass", (row) => show(row.busy_per_pass_s, "s"), "wide"],
      ["1,000 passes", (row) => show(row.cost_per_pass_usd && 1000 * row.cost_per_pass_usd, "usd")],
    ],
    work,
  );
}

export function overview(status) {
  const evidence = (incident, text) => link({ incident: incident.id }, text);
  const open = status.incident_records.filter((incident) => incident.closed_ts == null);
  const past = status.incident_records.filter((incident) => incident.closed_ts != null);
  const agent = [...status.arrivals, status.next_step && `Next: ${status.next_step}`].filter(Boolean);
  return {
    lead: [
      open.map((incident) =>
        element("article", { class: "panel conclusion" }, heading(incident, status), evidence(incident, `Why, and the evidence for incident ${incident.id}`)),
      ),
      element("ul", { class: "panel brief" }, status.warnings.map((text) => element("li", { class: "warning" }, element("span", {}, withCode(text))))),
      element("ul", { class: "panel brief" }, agent.map((text) => element("li", { class: "plain" }, element("span", {}, withCode(text))))),
    ],
    range: status.range,
    body: [
      element("div", { class: "tiers" }, status.tiers.map((tier) => tierCard(tier, status))),
      element("ul", { class: "panel brief" }, past.map((incident) => element("li", {}, badge("over"), evidence(incident, incident.title)))),
    ],
    charts: range(),
    tail: status.work.length > 0 && [
      element("h2", {}, "Cost per completed task"),
      element("p", { class: "muted" }, "Failures are paid for too, and an escalating tier sees only the harder items. The ", element("a", { href: "report" }, "full report"), " says which tier should do which work."),
      element("div", { class: "panel" }, workTable(status.work)),
    ],
  };
}

export async function incidentView(status) {
  const given = parameters(), incident = await get(`incidents/${encodeURIComponent(given.incident)}`);
  const onset = incident.since ?? incident.opened_ts, end = incident.closed_ts ?? status.now_ts;
  const margin = Math.max((end - onset) / 2, 120);
  const around = { since: Math.round(Math.max(onset - margin, Math.min(onset, status.range.since))), until: incident.closed_ts && end + margin < status.now_ts ? Math.round(end + margin) : null };
  const shown = given.since || given.until ? range() : around;
  const isTier = status.tiers.some(({ tier }) => tier === incident.subject);
  const during = { view: "tasks", since: Math.round(onset), until: incident.closed_ts && Math.ceil(end), tier: isTier ? incident.subject : null };
  return {
    lead: element(
      "article",
      { class: "panel conclusion" },
      heading(incident, status),
      element("p", {}, withCode(incident.explanation)),
      incident.restarts.map(({ ts, text }) => element("p", {}, `${moment(ts)}: ${text}`)),
      element("p", { class: "muted" }, `Incident ${incident.id} was first seen ${moment(onset)} (the dotted line), and opened ${moment(incident.opened_ts)}. `, link(during, "Tasks since it began")),
    ),
    range: shown === around ? { since: around.since, until: around.until ?? status.now_ts, is_live: !around.until } : status.range,
    charts: { ...shown, incident: incident.id },
    onset,
    tail: incident.verdicts.length > 0 && element(
      "details",
      { class: "panel" },
      element("summary", {}, "The verdicts that it rests on"),
      element("ul", { class: "brief" }, incident.verdicts.map(({ state, explanation }) => element("li", {}, badge(state), element("span", {}, withCode(explanation))))),
    ),
  };
}
