// The tiers: which should do which work, and how each did in a range.

import { link, range } from "./address.js";
import { getOfRange } from "./api.js";
import { chartGrid } from "./charts.js";
import { badge, disclosure, element, facts, muted, panel, sentence, table } from "./dom.js";
import { count, covering, show } from "./format.js";
import { subviews } from "./lists.js";
import { rangeName } from "./range.js";

export const TIER_VIEWS = { tiers: "Tiers", tasks: "Tasks" };

const all = (outcomes) => Object.values(outcomes).reduce((sum, each) => sum + each);
const graded = ({ pass, fail, abstain }) => pass + fail + abstain;
const passRate = (outcomes) => show(graded(outcomes) ? outcomes.pass / graded(outcomes) : null, "ratio");
const tasksLink = (values, text) => link({ view: "tasks", ...range(), ...values }, text);

function card({ tier, model, state, outcomes, ...levels }, speeds = {}, period) {
  const beside = (name, unit) => [
    element("b", {}, show(speeds[name], unit)),
    levels[`baseline_${name}`] != null && [" ", element("small", {}, `baseline ${show(levels[`baseline_${name}`], unit)}`)],
  ];
  const listed = (outcome, ...words) => outcomes[outcome] > 0 && [", ", tasksLink({ tier, outcome }, count(outcomes[outcome], ...words))];
  return element(
    "article",
    { class: "panel tier" },
    element("h3", {}, `${tier} `, badge(state, `${state.replace("_", " ")} now`)),
    muted(model),
    element("h4", {}, `In ${period}; speeds are medians`),
    facts([
      ["First token", beside("ttft_s", "s")],
      ["Decoding", beside("decode_tps", "tok/s")],
      ["Tasks", [tasksLink({ tier }, show(all(outcomes), "count")), listed("error", "error"), listed("skipped", "skipped", "skipped")]],
      ["Passed", [element("b", {}, passRate(outcomes)), listed("fail", "wrong", "wrong")]],
    ]),
  );
}

function workPanel(work, period) {
  const cost = (row) => show(row.cost_per_pass_usd && 1000 * row.cost_per_pass_usd, "usd") + (row.cost_per_pass_usd ? covering(row.priced_tasks, all(row.outcomes) - row.outcomes.skipped, "task") : "");
  const columns = [
    ["Work", ({ schedule, tier }) => tasksLink({ schedule, tier }, `${schedule} on ${tier}`)],
    ["Tasks", (row) => show(all(row.outcomes), "count")],
    ["Passed", (row) => passRate(row.outcomes)],
    ["Errors", (row) => show(row.outcomes.error, "count")],
    ["Time a pass", (row) => show(row.busy_per_pass_s, "s")],
    ["1,000 passes", cost],
  ];
  return panel("Cost per completed task", muted(`In ${period}. Failures are paid for too, and an escalating tier sees only the harder items.`), table(columns, work));
}

function advicePanel(advice, tiers) {
  const one = ({ work, tier, brief, text }) => element("li", {}, disclosure(`advice ${work} ${tier}`, [`${work}: `, tier && [element("b", {}, tier), ", "], brief], element("p", {}, sentence(text))));
  const none = tiers.length > 1 ? "There is no advice yet. It comes once two tiers have done the same work." : "Add a second tier, and soakd compares the two.";
  return panel("Which tier should do which work?", advice.length ? [muted("From the whole run."), element("ul", { class: "rows" }, advice.map(one))] : muted(none));
}

export async function* tiersView(status) {
  const { speeds, advice } = await getOfRange("tiers", range()), period = rangeName(status.range);
  yield {
    lead: [subviews(TIER_VIEWS), advicePanel(advice, status.tiers)],
    range: status.range,
    body: element("div", { class: "cards" }, status.tiers.map((tier) => card(tier, speeds[tier.tier], period))),
  };
  yield { tail: [await chartGrid({ ...range(), of: "tiers" }), status.work.length > 0 && workPanel(status.work, period)] };
}
