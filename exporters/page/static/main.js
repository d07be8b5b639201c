// Shows the view that the URL names, keeps it current, and says so when the daemon is lost.

import { isDetail, link, origin, parameters, range, recallOpened, returnToPlace } from "./address.js";
import { getStatus, Refused } from "./api.js";
import { element, sentence, update } from "./dom.js";
import { duration, inOwnZone, learnMachinesZone, moment, utcOffset, zone } from "./format.js";
import { incidentView } from "./incident.js";
import { machineView } from "./machine.js";
import { overview } from "./overview.js";
import { privateText } from "./private.js";
import { rangeControl } from "./range.js";
import { retrievalView } from "./retrieval.js";
import { tasksView, taskView } from "./tasks.js";
import { tiersView } from "./tiers.js";
import { turnView } from "./timeline.js";
import { agentChartsView, callsView, turnsView } from "./turns.js";

const EVERY_S = 10;
// A view yields the page's parts as their figures arrive. Each is listed with its tab.
const VIEWS = new Map([
  ["turns", [turnsView, "turns"]],
  ["traffic", [callsView, "turns"]],
  ["agent", [agentChartsView, "turns"]],
  ["tiers", [tiersView, "tiers"]],
  ["tasks", [tasksView, "tiers"]],
  ["retrieval", [retrievalView, "retrieval"]],
  ["machine", [machineView, "machine"]],
]);
const TABS = [[undefined, "Overview"], ["turns", "Agent"], ["tiers", "Tiers"], ["retrieval", "Retrieval"], ["machine", "Machine"]];

const find = (selector) => document.querySelector(selector);
const parts = Object.fromEntries(["lead", "range", "body", "tail", "end"].map((name) => [name, element("div")]));
let latest = 0, timer, heardAt, lastView;

function chosen({ turn, task, incident, view } = parameters()) {
  if (turn) return [turnView, "turns"];
  if (task) return [taskView, "tiers"];
  return incident ? [incidentView] : (VIEWS.get(view) ?? [overview]);
}

function tab([view, text]) {
  const from = isDetail() ? origin() : null, isBack = from && from.values.view === view;
  const values = isBack ? from.values : { view, ...range(isDetail() ? (from?.values ?? {}) : undefined) };
  return link(values, text, { to: () => isBack && origin()?.place, "aria-current": chosen()[1] === view && "page" });
}

async function showHeader(status) {
  learnMachinesZone(status);
  document.title = `soakd${status.simulated ? " (simulated)" : ""}: ${inOwnZone(status.headline)}`;
  find("h1").textContent = inOwnZone(status.headline);
  const ts = status.last_measured_ts, age = status.simulated ? "" : `, ${duration(status.now_ts - ts)} ago`;
  find("#measured").textContent = [
    ts ? `Last measured ${moment(ts)}${age}.` : "Nothing has been measured yet.",
    status.began_ts ? `The run began ${moment(status.began_ts)}.` : "",
    `Times are yours: ${zone}${zone === "UTC" ? "" : ` (UTC${utcOffset()})`}.`,
  ].join(" ");
  document.body.classList.toggle("inner", chosen()[0] !== overview);
  update(find("nav"), TABS.map(tab), element("a", { href: "report" }, "Report"));
  const cause = status.refusal && (await privateText("refusal", ({ message }) => element("pre", {}, message)));
  update(find("#refused"), cause && element("section", { class: "panel notice", role: "status" }, element("p", {}, element("b", {}, sentence(status.refusal)), sentence(" Mend it, try it with `soakd check`, and reload soakd.")), cause));
}

// No all-clear stays on the screen.
function showLost(error) {
  const brief = error instanceof Refused ? error.body : {};
  const since = heardAt ? ` What is below is as of ${moment(heardAt)}.` : "";
  find("#lost").textContent = inOwnZone([brief.error ?? "This page has lost soakd, and keeps trying.", ...(brief.open ?? [])].join(" ")) + since;
  find("#measured").textContent = "";
  find("h1").textContent = brief.open?.length ? inOwnZone(brief.headline) : "soakd is not answering";
  document.title = `soakd: ${find("h1").textContent}`;
}

function setLost(isLost) {
  find("#lost").hidden = !isLost;
  document.body.classList.toggle("lost", isLost);
}

async function showView(view, status, isCurrent) {
  for await (const { range: shown, ...others } of view(status)) {
    if (!isCurrent()) return;
    if (view !== lastView) {
      for (const part of Object.values(parts)) update(part);
      find("main").replaceChildren(...Object.values(parts));
      if (lastView) find("main").focus({ preventScroll: true }), scrollTo(0, 0);
      lastView = view;
    }
    if (shown) update(parts.range, rangeControl(shown, status));
    for (const [name, content] of Object.entries(others)) update(parts[name], content);
  }
}

const isMistake = (error) => error instanceof Refused && error.status < 500;

// An address that is wrong costs the view, and not the header or the range's control.
async function showPage(isCurrent, isAsked) {
  let mistake;
  const status = await getStatus(range(), isAsked).catch((error) => (isMistake(error) ? ((mistake = error), getStatus({})) : Promise.reject(error)));
  if (!isCurrent()) return;
  heardAt = status.now_ts;
  setLost(false);
  await showHeader(status);
  if (!mistake) await showView(chosen()[0], status, isCurrent).catch((error) => (isMistake(error) ? (mistake = error) : Promise.reject(error)));
  if (mistake) await showView(mistakeView, { ...status, mistake }, isCurrent);
}

function* mistakeView({ mistake, range: shown }) {
  const afresh = link({ view: parameters().view }, isDetail() ? "Go to the overview" : "Clear the range and the filters");
  yield { lead: element("p", { class: "panel notice", role: "alert" }, sentence(mistake.message), " ", afresh), range: mistake.status === 400 && shown };
}

async function refresh(isAsked) {
  clearTimeout(timer);
  const own = ++latest, isCurrent = () => own === latest;
  if (isAsked) document.body.setAttribute("aria-busy", true), recallOpened();
  try {
    await showPage(isCurrent, isAsked);
  } catch (error) {
    if (isCurrent()) setLost(true), showLost(error);
  }
  if (!isCurrent()) return;
  if (document.body.getAttribute("aria-busy") === "true") returnToPlace();
  document.body.setAttribute("aria-busy", false);
  // A tab that nobody looks at costs the machine nothing.
  timer = setTimeout(() => document.hidden || refresh(false), EVERY_S * 1000);
}

addEventListener("popstate", () => refresh(true));
document.addEventListener("visibilitychange", () => document.hidden || refresh(false));
refresh(true);
