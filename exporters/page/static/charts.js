// The API's line charts, with their baselines, limits, forecasts and marks.

import { change } from "./address.js";
import { getOfRange } from "./api.js";
import { levels, times } from "./axes.js";
import { element, muted, percent } from "./dom.js";
import { inOwnZone, moment, show } from "./format.js";

const MARKS = { change: "◆", restart: "▲", note: "■" };
const TONES = ["series-1", "series-2", "series-3", "series-4"];
const FORECAST_ROOM = 0.4; // of the range, to its right
const NEAR_LIMIT = 4; // times the highest point; a limit further off would flatten the line
const SAME_TIME = 0.01; // of the range
const LEAST_DRAG = 0.02; // of the chart's width

export async function chartGrid(values, onset) {
  const { charts, marks, range } = await getOfRange("charts", values);
  if (!charts.length) return muted("There is nothing to chart in this range.");
  const how = matchMedia("(pointer: coarse)").matches ? "Touch a chart for its values" : "Drag across a chart to zoom";
  const tones = new Map([["errors", "errors"]]);
  const own = (chart) => marks.filter((mark) => [chart.subject, "host", "soakd", ...chart.related].includes(mark.subject));
  return [
    muted(`${how}. Marks: ${Object.entries(MARKS).map(([name, sign]) => `${sign} ${name}`).join(", ")}.`),
    element("div", { class: "cards" }, charts.map((chart) => figure(chart, own(chart), range, onset, tones))),
  ];
}

// A name keeps its colour from chart to chart, where that colour is free.
function tonesOf({ lines }, usual) {
  if (lines.length === 1) return [TONES[0]];
  const kept = lines.map(({ name }) => usual.get(name)).map((tone, index, all) => (all.indexOf(tone) === index ? tone : null));
  const free = TONES.filter((tone) => !kept.includes(tone)), tones = kept.map((tone) => tone ?? free.shift());
  lines.forEach(({ name }, index) => usual.has(name) || usual.set(name, tones[index]));
  return tones;
}

function figure(chart, marks, range, onset, usualTones) {
  const reach = Math.max(...chart.lines.flatMap(({ points }) => points.map(([, value]) => value ?? 0)), chart.baseline ?? 0) || 1;
  const showsLimit = chart.limit != null && (chart.forecast || chart.limit < NEAR_LIMIT * reach);
  const top = chart.unit === "ratio" ? 1.14 : 1.2 * Math.max(reach, showsLimit ? chart.limit : 0);
  const end = range.until + (chart.forecast ? FORECAST_ROOM * (range.until - range.since) : 0);
  const across = (ts) => (ts - range.since) / (end - range.since);
  const at = ([ts, value]) => `${(1000 * across(ts)).toFixed(1)} ${(1000 - (1000 * value) / top).toFixed(1)}`;
  const path = (kind, d) => element("path", { class: kind, d });
  const rule = (kind, ts) => path(kind, `M${at([ts, 0])}V80`);
  const tones = tonesOf(chart, usualTones);

  const drawing = element(
    "svg",
    { viewBox: "0 0 1000 1000", preserveAspectRatio: "none", "aria-hidden": "true" },
    marks.slice(-30).map(({ ts }) => rule("grid", ts)),
    chart.forecast && path("forecast", `M${wedge(chart, end).map(at).join("L")}Z`),
    chart.baseline != null && path("baseline", `M${at([range.since, chart.baseline])}H1000`),
    Boolean(showsLimit) && path("limit", `M${at([range.since, chart.limit])}H1000`),
    onset ? rule("onset", onset) : null,
    chart.lines.map(({ points }, index) => {
      // A point between two gaps has no line to show it.
      const isAlone = (n) => points[n - 1]?.[1] == null && points[n + 1]?.[1] == null;
      const known = (draw) => points.map((point, n) => (point[1] == null ? "" : draw(at(point), n))).join("");
      return [
        path(`line ${tones[index]}`, known((place, n) => (points[n - 1]?.[1] == null ? "M" : "L") + place)),
        path(`line dots ${tones[index]}`, known((place, n) => (isAlone(n) ? `M${place}h0` : ""))),
      ];
    }),
  );
  const signs = marks.map(({ ts, sort }) => element("i", { class: `mark ${sort}`, style: `left:${percent(across(ts))}` }, MARKS[sort]));
  const plot = element("div", { class: "plot" }, levels(top, chart.unit), times(range.since, end), drawing, signs, element("i", { class: "cursor", hidden: true }));
  const level = (name, isDrawn) => chart[name] != null && element("span", { class: name }, `${isDrawn ? "╌ " : ""}${name} ${show(chart[name], chart.unit)}`);
  const keys = (chart.lines.length > 1 || !chart.title.includes(chart.lines[0].name)) && chart.lines.map(({ name }, index) => element("span", { class: `key ${tones[index]}` }, name));
  const forecast = chart.forecast && element("span", { class: "limit" }, `may reach it from ${moment(Math.max(chart.forecast.earliest_ts, range.until))}`);
  const whole = element(
    "figure",
    { class: "panel lines", tabindex: 0 },
    element("figcaption", {}, element("b", {}, chart.subject), ` · ${chart.title}`),
    plot,
    element("output"),
    element("div", { class: "keys" }, keys, level("baseline", true), level("limit", showsLimit), forecast),
  );
  listen(whole, plot, readings(chart, marks, range.until - range.since), range.since, end);
  return whole;
}

// From the last point to the earliest and the latest time at which it may reach the limit.
function wedge({ lines, limit, forecast }, end) {
  const [ts, value] = lines[0].points.at(-1), latest = forecast.latest_ts;
  return [[ts, value], [Math.max(forecast.earliest_ts, ts), limit], ...(latest ? [[Math.max(latest, ts), limit]] : [[end, limit], [end, value]])];
}

// What the caption says at each point and each mark, in order of time.
function readings(chart, marks, length) {
  const lines = chart.lines.map(({ name, points }) => [chart.lines.length > 1 ? `${name} ` : "", points.filter(([, value]) => value != null)]);
  const moments = new Set(lines.flatMap(([, points]) => points.map(([ts]) => ts)));
  // Each line has times of its own.
  const near = (points, ts) => points.find(([at]) => at === ts) ?? points.findLast(([at]) => Math.abs(at - ts) < SAME_TIME * length);
  const text = (ts) => lines.flatMap(([name, points]) => (near(points, ts) ? name + show(near(points, ts)[1], chart.unit) : [])).join(", ");
  const values = [...moments].map((ts) => ({ ts, isValue: true, text: text(ts) }));
  return [...values, ...marks.map(({ ts, sort, message }) => ({ ts, text: sort === "note" ? message : inOwnZone(message) }))].sort((a, b) => a.ts - b.ts);
}

function listen(whole, plot, all, since, end) {
  const cursor = plot.querySelector(".cursor");
  let index = all.findLastIndex(({ isValue }) => isValue), dragged;
  const tell = () => all[index] && (whole.querySelector("output").textContent = `${moment(all[index].ts)}: ${all[index].text}`);
  const cover = (from, to) => {
    cursor.hidden = false;
    cursor.style.cssText = `left:${percent(Math.min(from, to))};width:${percent(Math.abs(to - from))}`;
  };
  const read = (wanted) => {
    if (!all[wanted]) return;
    index = wanted;
    tell();
    cover(...Array(2).fill((all[index].ts - since) / (end - since)));
  };
  const share = ({ clientX }, box = plot.getBoundingClientRect()) => Math.min(1, Math.max(0, (clientX - box.left) / box.width));
  const follow = (event) => {
    if (dragged != null) return cover(dragged, share(event));
    // The marks are along the top.
    const box = plot.getBoundingClientRect(), wantsMark = event.clientY < box.top + box.height / 6 && all.some(({ isValue }) => !isValue);
    const distances = all.map(({ ts, isValue }) => (wantsMark === Boolean(isValue) ? Infinity : Math.abs(since + share(event) * (end - since) - ts)));
    read(distances.indexOf(Math.min(...distances)));
  };
  plot.addEventListener("pointermove", follow);
  plot.addEventListener("pointerleave", (event) => (cursor.hidden = event.pointerType === "mouse"));
  plot.addEventListener("pointerdown", (event) => {
    follow(event);
    // On a touch screen a drag has to scroll the page; the buttons zoom.
    if (event.pointerType !== "mouse" || event.button) return;
    dragged = share(event);
    plot.setPointerCapture(event.pointerId);
  });
  plot.addEventListener("pointerup", (event) => {
    const shares = [dragged ?? share(event), share(event)].sort((a, b) => a - b);
    const [from, to] = shares.map((each) => Math.round(since + each * (end - since)));
    dragged = null;
    if (shares[1] - shares[0] > LEAST_DRAG && from < to && from < all.at(-1)?.ts) change({ since: from, until: to });
  });
  whole.addEventListener("keydown", (event) => {
    const wanted = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: all.length - 1 }[event.key];
    if (wanted == null) return;
    event.preventDefault();
    read(wanted);
  });
  tell();
}
