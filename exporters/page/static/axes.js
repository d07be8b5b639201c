// The labels and grid lines of a chart. Places are shares of its width and height, so it fits any screen.

import { element, percent } from "./dom.js";
import { clock, dateOf, day, exactMoment, sizeUnit } from "./format.js";

const MINUTE = 60, HOUR = 3600, DAY = 86400;
const TIME_STEPS = [10, 30, MINUTE, 2 * MINUTE, 5 * MINUTE, 15 * MINUTE, 30 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 2 * DAY, 4 * DAY, 7 * DAY, 14 * DAY];
const MOST_TIMES = 5, MOST_LEVELS = 5;

function scaleOf(unit, top) {
  if (unit === "bytes") return [sizeUnit(top)[0], ` ${sizeUnit(top)[1]}`];
  if (unit === "s") return [[3 * HOUR, HOUR, " h"], [3 * MINUTE, MINUTE, " min"], [1, 1, " s"], [-Infinity, 0.001, " ms"]].find(([least]) => top >= least).slice(1);
  return { ratio: [0.01, "%"], count: [1, ""] }[unit] ?? [1, ` ${unit}`];
}

// Round values from zero to `top`, each with its label.
export function roundValues(top, unit, most = MOST_LEVELS) {
  const [scale, suffix] = scaleOf(unit, top), least = top / scale / most, power = 10 ** Math.floor(Math.log10(least));
  const step = Math.max(unit === "count" ? 1 : 0, power * [1, 2, 5, 10].find((each) => each * power >= least));
  return Array.from({ length: Math.floor(top / scale / step + 1e-9) + 1 }, (_, n) => [n * step * scale, `${(n * step).toLocaleString("en", { maximumSignificantDigits: 3 })}${suffix}`]);
}

export const levels = (top, unit) =>
  roundValues(top, unit).map(([value, text]) => element("i", { class: "level", style: `bottom:${percent(value / top)}` }, element("span", {}, text)));

// `shift` moves each label by so many seconds, to the middle of its bar.
export function times(since, until, shift = 0) {
  const least = Math.max((until - since) / MOST_TIMES, 2 * shift), step = TIME_STEPS.find((each) => each >= least) ?? 7 * DAY * Math.ceil(least / (7 * DAY));
  const midnight = (days) => new Date(dateOf(since).getFullYear(), dateOf(since).getMonth(), dateOf(since).getDate() + days) / 1000;
  const first = Math.floor((since - midnight(0)) / step);
  const ticks = Array.from({ length: MOST_TIMES + 2 }, (_, n) => (step < DAY ? midnight(0) + (first + n) * step : midnight(1 + (n * step) / DAY)));
  const name = (ts) => (step < MINUTE ? exactMoment(ts).slice(-8) : clock(ts) === "00:00" ? day(ts) : clock(ts));
  return ticks
    .map((ts) => [(ts + shift - since) / (until - since), name(ts)])
    .filter(([share]) => share >= 0 && share < 0.97)
    .map(([share, text]) => element("i", { class: "time", style: `left:${percent(share)}` }, text));
}
