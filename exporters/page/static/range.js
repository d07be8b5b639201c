// The control for the range of time, and the range's name.

import { change, here, link, parameters } from "./address.js";
import { disclosure, element } from "./dom.js";
import { forInput, moment } from "./format.js";

const PRESETS = [["1 h", "1h", "the last hour"], ["24 h", "24h", "the last 24 h"], ["7 days", "7d", "the last 7 days"], ["All", "all", "the whole run"]];
let shown; // read when a button is pressed: the range moves on while the control stays as it is

function preset() {
  const { since, until, incident } = parameters();
  return !until && PRESETS.find(([, value]) => value === (since ?? (!incident && "all")));
}

// As it reads after "in".
export const rangeName = ({ since, until, is_live: isLive }) =>
  preset()?.[2] ?? (isLive ? `the time since ${moment(since)}` : `the time from ${moment(since)} to ${moment(until)}`);

export function rangeControl(range, status) {
  shown = { ...range, now: status.now_ts, began: status.began_ts };
  const step = (name, sign, from, to) => {
    const move = () => {
      const { since, until, now, is_live: isLive } = shown, length = until - since;
      const shift = isLive && name === "Zoom in" ? length / 4 : 0, end = until + to * length + shift;
      change({ since: Math.round(Math.max(1e8, Math.min(since + from * length + shift, now - 60))), until: end >= now - 1 ? null : Math.round(end) });
    };
    return element("button", { type: "button", "aria-label": name, title: name, disabled: name === "Later" && range.is_live, onclick: move }, sign);
  };
  const choice = (each) =>
    link({ ...parameters(), since: each[1] === "all" && !parameters().incident ? null : each[1], until: null, offset: null }, each[0], { to: here, "aria-current": each === preset() && "true" });
  const isFixed = !preset() && (!range.is_live || !/^\d{1,6}[a-z]/.test(parameters().since ?? ""));
  return element(
    "div",
    { class: "range", role: "group", "aria-label": "Range of time" },
    element("span", {}, PRESETS.map(choice)),
    element("span", {}, step("Earlier", "‹", -0.5, -0.5), step("Zoom in", "+", 0.25, -0.25), step("Zoom out", "−", -0.5, 0.5), step("Later", "›", 0.5, 0.5)),
    disclosure("dates", isFixed ? `${moment(range.since)} to ${range.is_live ? "now" : moment(range.until)}` : "Dates", dates(isFixed && range.since, !range.is_live && range.until)),
  );
}

const timeIn = (field) => (field.value ? Math.round(new Date(field.value) / 1000) : null);

// The field that is wrong, and why.
function fault({ since, until }) {
  const [from, to] = [since, until].map(timeIn), { now, began } = shown;
  return [
    [since, since.validity.badInput && "From needs both a date and a time."],
    [until, until.validity.badInput && "To needs both a date and a time."],
    [since, from >= now && `From is in the future. It is ${moment(now)} now.`],
    [until, to != null && from != null && to <= from && `To must be later than From, which is ${moment(from)}.`],
    [until, to != null && to <= began && `To is before the run began, on ${moment(began)}.`],
  ].find(([, why]) => why);
}

function dates(since, until) {
  const field = (label, name, ts) =>
    element("label", {}, label, element("input", { type: "datetime-local", name, value: ts ? forInput(ts) : null, "aria-describedby": "wrong-date" }));
  const apply = (event) => {
    event.preventDefault();
    const form = event.target, [wrong, why] = fault(form) ?? [];
    for (const input of [form.since, form.until]) input.setAttribute("aria-invalid", input === wrong);
    form.querySelector("p").textContent = why ?? "";
    if (wrong) return wrong.focus();
    const to = timeIn(form.until);
    change({ since: timeIn(form.since) > 1e8 ? timeIn(form.since) : null, until: to < shown.now ? to : null });
  };
  return element("form", { onsubmit: apply, novalidate: true }, field("From", "since", since), field("To", "until", until), element("button", {}, "Show"), element("p", { id: "wrong-date", role: "alert" }));
}
