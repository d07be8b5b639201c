// Numbers as people say them, as in common/formatting.py. Times are in the visitor's own zone.

const MINUTE = 60, HOUR = 3600, DAY = 86400;
const UNKNOWN = "–";
const MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
const MOMENT = new RegExp(`\\b(\\d{1,2}) (${MONTHS.join("|")}) (\\d\\d):(\\d\\d)\\b`, "g");
const DAILY_SPAN = /\bbetween (\d\d):(\d\d) and (\d\d):(\d\d)\b/g;

const two = (number) => String(number).padStart(2, "0");
export const dateOf = (ts) => new Date(ts * 1000);
export const day = (ts) => `${dateOf(ts).getDate()} ${MONTHS[dateOf(ts).getMonth()]}`;
export const clock = (ts) => `${two(dateOf(ts).getHours())}:${two(dateOf(ts).getMinutes())}`;
export const moment = (ts) => `${day(ts)} ${clock(ts)}`;
export const exactMoment = (ts) => `${moment(ts)}:${two(dateOf(ts).getSeconds())}`;
export const forInput = (ts) => `${dateOf(ts).getFullYear()}-${two(dateOf(ts).getMonth() + 1)}-${two(dateOf(ts).getDate())}T${clock(ts)}`;

export const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
export function utcOffset() {
  const minutes = -new Date().getTimezoneOffset();
  return `${minutes < 0 ? "-" : "+"}${two(Math.floor(Math.abs(minutes) / 60))}:${two(Math.abs(minutes) % 60)}`;
}

let machine = { now: Date.now() / 1000, offsetAt: () => -60 * new Date().getTimezoneOffset() };

// soakd words its sentences in its machine's zone, so the page has to know that too.
export function learnMachinesZone({ zone: timeZone, utc_offset_s: offset, now_ts: now }) {
  machine = { now, offsetAt: () => offset };
  try {
    const wall = timeZone && new Intl.DateTimeFormat("sv-SE", { timeZone, dateStyle: "short", timeStyle: "medium" });
    if (wall) machine.offsetAt = (ts) => Date.parse(`${wall.format(ts * 1000).replace(" ", "T")}Z`) / 1000 - Math.floor(ts);
  } catch {
    // A zone that this browser does not know keeps its present offset.
  }
}

const fromMachines = (wall) => wall - machine.offsetAt(wall - machine.offsetAt(wall));

export function inOwnZone(sentence) {
  const ofMoment = (_, date, month, hours, minutes) => {
    const walls = [-1, 0, 1].map((years) => Date.UTC(dateOf(machine.now).getUTCFullYear() + years, MONTHS.indexOf(month), date, hours, minutes) / 1000);
    return moment(fromMachines(walls.sort((a, b) => Math.abs(a - machine.now) - Math.abs(b - machine.now))[0]));
  };
  const today = (hours, minutes) => clock(fromMachines(machine.now - (machine.now % DAY) + hours * HOUR + minutes * MINUTE));
  return sentence.replace(MOMENT, ofMoment).replace(DAILY_SPAN, (_, a, b, c, d) => `between ${today(a, b)} and ${today(c, d)}`);
}

const figure = (value, digits = 2) =>
  value.toLocaleString("en", Math.abs(value) >= 10 ** (digits - 1) ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits });

export function duration(seconds) {
  const [unit, name] = [[DAY, "days"], [HOUR, "h"], [MINUTE, "min"]].find(([s]) => seconds >= 1.5 * s) ?? [1, "s"];
  return `${figure(unit === 1 ? Math.max(1, Math.round(seconds)) : seconds / unit)} ${name}`;
}

const short = (seconds, digits) => (seconds > 0 && seconds < 0.9995 ? `${figure(seconds * 1000)} ms` : `${figure(seconds, digits)} s`);

// In two units, so that the parts of a wait can be seen to add up.
function wait(seconds) {
  const whole = Math.round(seconds);
  if (whole < MINUTE) return short(seconds, 2);
  const [small, names] = whole < HOUR ? [whole, ["min", "s"]] : [Math.round(seconds / MINUTE), ["h", "min"]];
  return `${Math.floor(small / 60).toLocaleString("en")} ${names[0]}${small % 60 ? ` ${small % 60} ${names[1]}` : ""}`;
}

export const sizeUnit = (bytes) => [[2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"]].find(([n]) => bytes >= n) ?? [1, "B"];

const UNITS = {
  s: (value) => short(value, 3),
  wait,
  bytes: (value) => `${figure(value / sizeUnit(value)[0], 3)} ${sizeUnit(value)[1]}`,
  // Never rounded to all or nothing.
  ratio: (value) => `${(value > 0 && value < 0.0095) || (value > 0.9905 && value < 1) ? Math.min(99.9, Math.max(0.1, 100 * value)).toFixed(1) : Math.round(100 * value)}%`,
  count: (value) => Math.round(value).toLocaleString("en"),
  usd: (value) => `$${value > 0 && value < 0.1 ? value.toLocaleString("en", { minimumSignificantDigits: 2, maximumSignificantDigits: 2 }) : value.toFixed(2)}`,
};

export const show = (value, unit) => (value == null ? UNKNOWN : UNITS[unit]?.(value) ?? `${figure(value, 3)} ${unit}`);
export const count = (number, noun, plural = `${noun}s`) => `${show(number, "count")} ${number === 1 ? noun : plural}`;
export const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

// What to add to a cost that leaves some out.
export const covering = (priced, all, noun) => (priced < all ? ` for ${show(priced, "count")} of ${count(all, noun)}` : "");
