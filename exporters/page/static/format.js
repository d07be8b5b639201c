// Numbers as people say them. Times are in the zone of soakd's machine, as an incident's words are.

const MINUTE = 60, HOUR = 3600, DAY = 86400;
const UNKNOWN = "–";
let clock = clockIn();

function clockIn(timeZone) {
  try {
    return new Intl.DateTimeFormat("sv-SE", { timeZone, dateStyle: "short", timeStyle: "medium" });
  } catch {
    return clockIn();
  }
}

export const useZone = (name) => (clock = clockIn(name ?? undefined));
export const zoneName = () => clock.resolvedOptions().timeZone;

// As in "2027-01-14 09:30:00".
export const wallTime = (ts) => clock.format(ts * 1000);

export function fromWallTime(text) {
  const asUtc = (wall) => Date.parse(`${wall.replace(" ", "T")}${wall.length > 10 ? "" : "T00:00"}Z`) / 1000;
  const guess = asUtc(text);
  return Math.round(2 * guess - asUtc(wallTime(guess)));
}

export function moment(ts) {
  const wall = wallTime(ts);
  const day = new Date(`${wall.slice(0, 10)}T00:00Z`);
  return `${day.toLocaleDateString("en-GB", { day: "numeric", month: "short", timeZone: "UTC" })} ${wall.slice(11, 16)}`;
}

const figure = (value, digits = 2) =>
  value.toLocaleString("en", Math.abs(value) >= 10 ** (digits - 1) ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits });

export function duration(seconds) {
  const [unit, name] = [[DAY, "days"], [HOUR, "h"], [MINUTE, "min"]].find(([s]) => seconds >= 1.5 * s) ?? [1, "s"];
  return `${figure(unit === 1 ? Math.max(1, Math.round(seconds)) : seconds / unit)} ${name}`;
}

export const sizeUnit = (bytes) => [[2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"]].find(([n]) => bytes >= n) ?? [1, "B"];

const UNITS = {
  s: (value) => (value < 0.9995 ? `${figure(value * 1000)} ms` : `${figure(value, 3)} s`),
  "tok/s": (value) => `${figure(value, 3)} tok/s`,
  bytes: (value) => `${figure(value / sizeUnit(value)[0], 3)} ${sizeUnit(value)[1]}`,
  // Never rounded to all or nothing.
  ratio: (value) => `${value > 0.99 && value < 1 ? Math.min(99.9, 100 * value).toFixed(1) : figure(100 * value)}%`,
  count: (value) => Math.round(value).toLocaleString("en"),
  usd: (value) => `$${value > 0 && value < 0.1 ? figure(value) : value.toFixed(2)}`,
};

export const show = (value, unit) => (value == null ? UNKNOWN : UNITS[unit]?.(value) ?? `${figure(value, 3)} ${unit}`);
