// The first view: is anything wrong, how is the agent doing, and what would help most.

import { link, range } from "./address.js";
import { get, getOfRange } from "./api.js";
import { badge, disclosure, element, muted, panel, sentence, table, tile } from "./dom.js";
import { count, covering, show } from "./format.js";
import { incidentLine } from "./incident.js";
import { thinnedNote } from "./lists.js";
import { costPanel, progressPanel } from "./machine.js";
import { rangeName } from "./range.js";
import { turnList } from "./turns.js";
import { readWaits, waitPanel } from "./waits.js";

const FIRST_INCIDENTS = 2, SLOWEST_TURNS = 5, FEWEST_FOR_P95 = 20;
const list = (lines) => lines.length > 0 && element("ul", { class: "labelled" }, lines);

function wrong(status, open) {
  const ofTheAgent = open.find(({ subject }) => status.gateways.includes(subject));
  const later = open.slice(FIRST_INCIDENTS).filter((each) => each !== ofTheAgent), rest = later.length > 1 ? later : [];
  const lines = (incidents) => list(incidents.map((each) => incidentLine(each, status)));
  const others = [...new Set(rest.map(({ subject }) => subject))].join(", ");
  return panel(
    "Is anything wrong?",
    lines(open.filter((each) => !rest.includes(each))),
    rest.length > 0 && disclosure("incidents", `${rest.length} more incidents: ${others}`, lines(rest)),
    !open.length && element("p", {}, status.state === "clear" ? "No incident is open." : "No incident is open, but not everything is known."),
    !open.length && status.is_young && muted("An outage shows at once, but a slow decline takes days to show."),
    status.warnings.map((text) => element("p", { class: "warning" }, sentence(text))),
  );
}

function agentTiles({ latest, usual }) {
  const usually = (value, unit, more = "") => (value == null ? "no usual yet" : `usually ${show(value, unit)}${more}`);
  const usualCover = usual?.priced_calls < usual?.calls ? `, for ${show(usual.priced_calls / usual.calls, "ratio")} of calls` : "";
  return element(
    "div",
    { class: "tiles three" },
    tile("Median wait", show(latest.p50_wait_s, "wait"), usually(usual?.p50_wait_s, "wait")),
    tile("Finished", show(latest.finished_ratio, "ratio"), usually(usual?.finished_ratio, "ratio"), latest.open_turns > 0 && `${latest.open_turns} stopped at a tool call`),
    latest.cost_usd == null
      ? tile("Cost", "–", "no price is set")
      : tile("Cost", show(latest.cost_usd, "usd"), covering(latest.priced_calls, latest.calls, "call"), usually(usual?.cost_usd_per_day, "usd", usualCover)),
  );
}

function agent({ agents: { total, each }, arrivals, gateways }) {
  const title = "How is my agent doing?", active = each.filter(({ latest }) => latest.calls);
  if (!total?.latest.calls) {
    const none = gateways.length ? "It has made no call through a gateway in the last 24 h." : "soakd sees none of its calls, since there is no gateway in front of it.";
    return panel(title, (arrivals.length ? arrivals : [none]).map((text) => element("p", {}, sentence(text))));
  }
  const { latest, usual } = total, beside = (name, unit) => (one) => `${show(one.latest[name], unit)}${one.usual?.[name] == null ? "" : ` (usually ${show(one.usual[name], unit)})`}`;
  const columns = [
    ["Agent", (one) => link({ view: "turns", since: "24h", client: one.client, model: one.model }, one.name), "text"],
    ["Turns", (one) => show(one.latest.turns, "count")],
    ["Median wait", beside("p50_wait_s", "wait"), "text"],
    ["Finished", beside("finished_ratio", "ratio"), "text"],
  ];
  const slowest = latest.turns >= FEWEST_FOR_P95 && `One turn in 20 took ${show(latest.p95_wait_s, "wait")} or more. `;
  const flawed = latest.flawed_ratio > 0 && [link({ view: "turns", since: "24h", outcome: "flawed" }, `${show(latest.flawed_ratio, "ratio")} of its replies had a flaw`), usual?.flawed_ratio == null ? "." : `, usually ${show(usual.flawed_ratio, "ratio")}.`];
  return panel(
    title,
    muted(`${total.name}: `, link({ view: "turns", since: "24h" }, count(latest.turns, "turn")), ` in the last 24 h${usual ? ", beside the 7 days before" : ""}.`),
    agentTiles(total),
    (slowest || flawed) && element("p", { class: "more" }, slowest, flawed),
    active.length > 1 && disclosure("agents", `Each of ${active.length} clients and models`, table(columns, active)),
  );
}

function help(status, open, progress) {
  const turns = ({ client, cause }) => link({ view: "turns", since: "24h", client, cause }, "See those turns", { to: { anchor: "list" } });
  const standing = status.suggestions.filter(({ mended }) => !mended).map((each) => [each.advice ?? each.text, [each.advice && sentence(each.text), " ", turns(each)]]);
  const step = progress?.next_step ?? status.next_step;
  const steps = [...(step && !standing.some(([text]) => text === step) ? [[step]] : []), ...standing];
  if (!steps.length && open.length) steps.push([open[0].next_step, sentence(open[0].title)]);
  const actions = steps.map(([text, why]) => element("li", {}, text === step && [badge("step", "next step"), " "], element("b", {}, sentence(text)), why && element("small", {}, why)));
  const mended = status.suggestions.filter((each) => each.mended).map(({ text }) => element("li", {}, badge("stable", "mended"), " ", sentence(text)));
  const nothing = status.agents.total?.latest.turns ? "Nothing stands out: no avoidable cause keeps taking a tenth of the wait." : "There is nothing to suggest until your agent's turns are seen.";
  return panel("What would help most?", !actions.length && element("p", {}, nothing), element("ul", { class: "rows" }, actions, mended));
}

export async function* overview(status) {
  const [open, past] = [true, false].map((isOpen) => status.incident_records.filter((each) => (each.closed_ts == null) === isOpen));
  const progress = status.is_young && (await get("progress"));
  yield {
    lead: [
      wrong(status, open),
      element("div", { class: "pair" }, agent(status), help(status, open, progress || null)),
      progress && progressPanel("The first days", progress, status),
    ],
    range: status.range,
  };
  if (status.has_traffic) {
    yield { body: waitPanel(await readWaits()) };
    const { rows, range: shown, are_thinned: areThinned } = await getOfRange("turns", { ...range(), sort: "slowest", limit: SLOWEST_TURNS });
    const more = link({ view: "turns", ...range() }, "All turns", { to: { anchor: "list" } });
    yield { tail: rows.length > 0 && panel(`The slowest turns in ${rangeName(shown)}`, areThinned && thinnedNote(), turnList(rows), element("p", {}, more)) };
  }
  yield {
    end: [
      past.length > 0 && panel("Incidents that are over", list(past.map((each) => incidentLine(each, status)))),
      costPanel(await getOfRange("footprint", range())),
    ],
  };
}
