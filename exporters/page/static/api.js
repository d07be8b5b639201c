import { search } from "./address.js";

const LIMIT_MS = 30_000;
const KEPT_S = [9, 120], READS_OF_A_RANGE = 200;
const kept = new Map();

export class Refused extends Error {
  constructor(status, body) {
    super(body.error);
    Object.assign(this, { status, body });
  }
}

export async function get(route, values = {}, headers = {}) {
  const response = await fetch(`api/v1/${route}${search(values)}`, { headers, signal: AbortSignal.timeout(LIMIT_MS) });
  const body = await response.json();
  if (!response.ok) throw new Refused(response.status, body);
  return body;
}

// A long range is costly to read, and hardly changes from one refresh to the next.
export async function getOfRange(route, values) {
  for (const [key, { until }] of kept) if (until < Date.now()) kept.delete(key);
  const key = route + search(values);
  if (kept.has(key)) return kept.get(key).body;
  const body = await get(route, values);
  const seconds = (body.range.until - body.range.since) / READS_OF_A_RANGE;
  kept.set(key, { body, until: Date.now() + 1000 * Math.min(KEPT_S[1], Math.max(KEPT_S[0], seconds)) });
  return body;
}

// Going from one view to the next need not wait for what has only just been read.
export async function getStatus(values, mayBeKept) {
  const key = `status${search(values)}`;
  if (mayBeKept && kept.get(key)?.until > Date.now()) return kept.get(key).body;
  const body = await get("status", values);
  kept.set(key, { body, until: Date.now() + 1000 * KEPT_S[0] });
  return body;
}
