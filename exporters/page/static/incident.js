// An incident: in a list, and with its evidence.

import { backLink, link, parameters, range } from "./address.js";
import { get } from "./api.js";
import { chartGrid } from "./charts.js";
import { badge, disclosure, element, muted, sentence } from "./dom.js";
import { duration, moment } from "./format.js";
import { readWaits, waitPanel } from "./waits.js";

function badges(incident, status) {
  const isOpen = incident.closed_ts == null;
  return [
    isOpen && incident.wall_ts != null && [" ", badge("overdue", `limit in ${duration(Math.max(0, incident.wall_ts - status.now_ts))} at the earliest`)],
    isOpen && status.muted_until[incident.subject] != null && [" ", badge("muted")],
  ];
}

const step = (incident) => sentence(incident.ending ? `${incident.ending}.` : incident.next_step);

export const incidentLine = (incident, status) =>
  element("li", {}, badge(incident.state), element("span", {}, link({ incident: incident.id }, sentence(incident.title)), element("small", {}, step(incident), badges(incident, status))));

export async function* incidentView(status) {
  const given = parameters(), incident = await get(`incidents/${encodeURIComponent(given.incident)}`);
  const onset = incident.since ?? incident.opened_ts, end = incident.closed_ts ?? status.now_ts;
  // Rounded, so that it stays the same from one refresh to the next.
  const margin = Math.max(600 * Math.floor((end - onset) / 1200), 120);
  const around = { since: Math.round(Math.max(onset - margin, Math.min(onset, status.began_ts))), until: incident.closed_ts && end + margin < status.now_ts ? Math.round(end + margin) : null };
  const shown = given.since || given.until ? range() : around;
  const during = { since: Math.round(onset), until: incident.closed_ts && Math.ceil(end) };
  const isTier = status.tiers.some(({ tier }) => tier === incident.subject);
  const isOfTheAgent = status.gateways.includes(incident.subject);
  const work = isOfTheAgent
    ? link({ view: "turns", ...during, gateway: incident.subject }, "Turns since it began")
    : link({ view: "tasks", ...during, tier: isTier ? incident.subject : null }, "Tasks since it began");
  const about = element(
    "article",
    { class: "panel" },
    element("p", {}, badge(incident.state), badges(incident, status)),
    element("h2", {}, sentence(incident.title)),
    element("p", {}, element("b", {}, step(incident))),
    element("p", {}, sentence(incident.explanation)),
    incident.restarts.map(({ ts, text }) => element("p", {}, `${moment(ts)}: `, sentence(text))),
    muted(`Incident ${incident.id} was first seen ${moment(onset)} (the dotted line), and opened ${moment(incident.opened_ts)}. `, work),
  );
  yield {
    lead: [backLink({}), about],
    range: shown === around ? { since: around.since, until: around.until ?? status.now_ts, is_live: !around.until } : status.range,
  };
  yield { body: isOfTheAgent && waitPanel(await readWaits(shown), shown) };
  const verdicts = incident.verdicts.map(({ state, explanation }) => element("li", {}, badge(state), element("span", {}, sentence(explanation))));
  yield {
    tail: await chartGrid({ ...shown, incident: incident.id }, onset),
    end: verdicts.length > 0 && element("div", { class: "panel" }, disclosure("verdicts", "The verdicts that it rests on", element("ul", { class: "labelled" }, verdicts))),
  };
}
