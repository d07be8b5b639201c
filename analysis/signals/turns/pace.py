"""How much a client calls: far more than it ever did, or not at all where it had a steady beat."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from soakd.analysis.judging import cause
from soakd.analysis.judging.chart import Chart
from soakd.analysis.judging.clients import MOST_JUDGED, named, series_name, still_stands
from soakd.analysis.judging.finding import Finding, without_baseline
from soakd.analysis.judging.like_for_like import baseline_start
from soakd.analysis.judging.look import Look
from soakd.analysis.judging.signal import Signal
from soakd.analysis.stats.arrays import median, runs
from soakd.analysis.stats.drift.verdict import Drift
from soakd.common import formatting as say
from soakd.common.units import DAY, HOUR, MINUTE
from soakd.storage import series as sources
from soakd.storage.columns import Floats
from soakd.storage.history import History
from soakd.storage.owner_calls import ClientUse, OwnerCalls

_LEAST_USD_A_DAY = 0.25  # a timer's energy grows tenfold whenever it has to read its prompt again


def _gets_in_the_way(own: Finding, other: Finding) -> bool:
    began_after = (other.drift.since or 0) >= (own.drift.since or 0) - DAY / 4
    return own.subject == other.subject and other.cause in ("queue", "cache") and began_after


CALLS_CHART = Chart(
    title="your agent's calls an hour", unit="count", source=sources.CLIENT_HOURS, lines={"median": "calls"}
)
RUNAWAY = Signal(
    name="agent_runaway",
    subject="gateway",
    degrading_when="a steady client's calls or money have tripled; for its new tokens, and in its first "
    "20 hours, it takes 10 times. Any other must make 40 calls an hour, and its calls or money be 8 times "
    "those of its busiest hour, 6 times those of its busiest six hours, or 5 times those of its busiest day. "
    f"Money counts from {say.dollars(_LEAST_USD_A_DAY)} a day",
    columns="traffic.cost_usd traffic_hours.calls traffic_hours.prompt_tokens traffic_hours.output_tokens "
    "traffic_hours.cost_usd",
    noun="the use",
    preposition="of",
    label="the use",
    advice="Look in your agent's log for a job that repeats. If this is meant, "
    "run `soakd decide {subject} 'More work' --rebaseline`",
    rank=1040,
    is_seen_directly=True,
    explains=_gets_in_the_way,
    charts=(CALLS_CHART,),
)
# Where the wait has grown too, its cause is the better lead.
_DEARER_CALLS = replace(
    RUNAWAY, rank=1055, advice="It is the size or the price of its calls that has grown. Run `soakd why`"
)
SILENT = Signal(
    name="agent_silent",
    subject="gateway",
    degrading_when="a client with a steady beat has missed four, and has been silent for half as long again "
    "as it ever was",
    noun="the beat",
    preposition="of",
    label="the beat",
    advice="Check that the agent is running, and read its log. If you stopped it, "
    "run `soakd decide {subject} Stopped --rebaseline`",
    rank=1060,
    stands_alone=True,
    is_seen_directly=True,
    charts=(CALLS_CHART,),
)

_FEWEST_STEPS = 20  # of an hour, or shorter ones in a young run
_TIMES_BUSIEST = {1: 8, 6: 6, 24: 5}  # by the steps in a window
_TIMES_STEADY, _STEADY_WITHIN = 3, 2.5
_TIMES_DOUBTFUL = 10  # in its first hours one long task can look steady, and longer tasks have more tokens
_STEADY_HOURS, _STEADY_STEPS = 16, 6
_FEWEST_CALLS, _FEWEST_CALLS_IN_A_WINDOW, _BUSY_CALLS_AN_HOUR = 30, 6, 40
_FEWEST_DAYS, _ENOUGH_DAYS = 3, 10

_BEATS, _BEAT_WITHIN, _ON_THE_BEAT = 8, 0.2, 0.3
_MISSED_BEATS, _LONGER_THAN_EVER = 4, 1.5
_A_NIGHT_S = 16 * HOUR  # for a timer that may keep office hours, until a whole day has been seen
_SHORTEST_OFFICE_BEAT_S = 5 * MINUTE


def findings(look: Look) -> Iterator[Finding]:
    history = look.history
    for gateway, every in history.use.by("gateway"):
        used = every.between(baseline_start(history, gateway))
        pairs = [
            (client, model, own) for client, rows in used.by("client") for model, own in rows.by("model")
        ]
        pairs.sort(key=lambda pair: -pair[2].between(history.end - DAY).calls.sum())
        for client, model, own in pairs[:MOST_JUDGED]:
            # Work that has moved from another model is no more work.
            found = _runaway(
                history, gateway, series_name(client, model), own, used[used.has("client", client)]
            )
            if found and still_stands(found, float(own.ts[-1]), history.end):
                found.client = named(client)
                yield found
    for client, calls in sorted(history.traffic.by("client"), key=lambda each: -len(each[1]))[
        : 2 * MOST_JUDGED
    ]:
        gateway = calls[-1:].gateway[0]
        start, use = baseline_start(history, gateway), history.use[history.use.has("client", client)]
        if found := _silence(history, gateway, named(client), calls.between(start), use.between(start)):
            yield found


@dataclass(frozen=True)
class _Surge:
    onset: int  # a step
    busiest: float  # this and the next are for one step
    now: float
    steps: int


def _runaway(
    history: History, gateway: str, series: str, own: ClientUse, client: ClientUse
) -> Finding | None:
    start, end = float(client.ts[0]), history.end
    if client.calls.sum() < _FEWEST_CALLS or end <= start:
        return None
    step_s = min(HOUR, (end - start) / _FEWEST_STEPS)
    edges = end - step_s * np.arange(math.floor((end - start) / step_s + 1e-6), -1, -1)

    def by_step(rows: ClientUse, name: str) -> Floats:
        return np.histogram(rows.ts, edges, weights=np.nan_to_num(rows.column(name)))[0]

    measures = {"cost_usd": "money", "calls": "calls", "tokens": "tokens"}
    calls = by_step(own, "calls")
    surges = {
        name: surge
        for name in measures
        if (surge := _surge(by_step(own, name), by_step(client, name), calls, step_s, name))
    }
    if (dearer := surges.get("cost_usd")) and dearer.now * DAY / step_s < _LEAST_USD_A_DAY:
        del surges["cost_usd"]
    if not surges:
        summary = f"{series} made {say.count(own.between(end - DAY).calls.sum(), 'call')} in the last 24 h"
        return Finding(
            kind=RUNAWAY,
            subject=gateway,
            series=series,
            drift=without_baseline(False, len(calls)),
            summary=summary,
        )
    name = next(iter(surges))
    surge, hourly = surges[name], HOUR / step_s
    since = float(edges[surge.onset])
    rate = say.dollars if name == "cost_usd" else lambda amount: f"{say.whole(amount)} {measures[name]}"
    finding = Finding(
        kind=RUNAWAY if "calls" in surges else _DEARER_CALLS,
        subject=gateway,
        series=series,
        drift=Drift(
            state="degrading",
            samples=len(calls),
            provisional=False,
            shape="step",
            since=since,
            baseline=surge.busiest * hourly,
            current=surge.now * hourly,
            change=surge.now / surge.busiest - 1,
        ),
        summary=f"{series} is running away: {rate(surge.now * hourly)} an hour{say.since(since)}, "
        f"{say.multiple(surge.now / surge.busiest)} as much as at its busiest before",
        cause="agent",
    )
    finding.note(_cost_of_a_day(own.between(edges[-1 - surge.steps]), surge.steps * step_s))
    cause.note_coincidences(finding, history, {gateway}, own.ts)
    return finding


def _cost_of_a_day(rows: ClientUse, span_s: float) -> str:
    calls, tokens, busy_s, usd = (
        float(np.nansum(each)) * DAY / span_s
        for each in (rows.calls, rows.tokens, rows.busy_s, rows.cost_usd)
    )
    parts = [say.count(calls, "call"), *[say.count(tokens, "token")] * bool(tokens)]
    parts += [f"{say.long_duration(min(busy_s, DAY))} of the server's time"] * bool(busy_s)
    is_partial = bool(rows.priced_calls.sum() < rows.calls.sum())
    price = f"{'at least ' * is_partial}{say.dollars(usd)}, for " if usd else ""
    return f"A day of this costs {price}{say.listing(parts)}" + ("" if usd else ". The model has no price")


def _surge(amounts: Floats, past: Floats, calls: Floats, step_s: float, measure: str) -> _Surge | None:
    """The one that is still under way. Those that are over do not count as its past."""
    for steps in (steps for steps in _TIMES_BUSIEST if len(amounts) >= 4 * steps):
        sums, counts, usual, start = _sums(amounts, steps), _sums(calls, steps), past.copy(), 0
        while found := _first_surge(sums, counts, usual, steps, step_s, start, measure):
            at, busiest = found
            onset = at - int(np.flatnonzero(amounts[at::-1][:steps] > sums[at] / steps / 2)[-1])
            calm = np.flatnonzero(sums[at:] < _TIMES_STEADY / 2 * busiest)
            if not len(calm):
                lately = min(len(amounts) - onset, 6 * steps)
                return _Surge(onset, busiest / steps, float(amounts[-lately:].mean()), lately)
            start = at + int(calm[0])
            usual[onset:start] = np.minimum(usual[onset:start], busiest / steps)
    return None


def _first_surge(
    sums: Floats, calls: Floats, usual: Floats, steps: int, step_s: float, start: int, measure: str
) -> tuple[int, float] | None:
    """The step at which a window is far above the busiest that ended a window earlier, and that one's sum."""
    busiest = np.r_[np.zeros(2 * steps), np.maximum.accumulate(_sums(usual, steps))][: len(sums)]
    for at in start + np.flatnonzero(((sums > _TIMES_STEADY * busiest) & (busiest > 0))[start:]):
        past = usual[: at - 2 * steps + 1]
        if _is_steady(past, steps, step_s):
            is_doubtful = MINUTE <= step_s < HOUR or measure == "tokens"
            times = _TIMES_DOUBTFUL if is_doubtful else _TIMES_STEADY
            has_enough = calls[at] >= _FEWEST_CALLS_IN_A_WINDOW * min(1, step_s / MINUTE)
            if has_enough and sums[at] > times * busiest[at]:
                return int(at), float(busiest[at])
            continue
        if measure == "tokens":  # a person's follow the cache, and vary tenfold for the same calls
            continue
        # A person's first days say little of how busy they can be.
        days = len(np.unique(np.flatnonzero(past) * step_s // DAY))
        is_far_above = sums[at] > _TIMES_BUSIEST[steps] * max(1, _ENOUGH_DAYS / days) * busiest[at]
        if days >= _FEWEST_DAYS and is_far_above and calls[at] >= _BUSY_CALLS_AN_HOUR * steps:
            return int(at), float(busiest[at])
    return None


def _sums(amounts: Floats, steps: int) -> Floats:
    """Of the window that ends at each step."""
    return np.convolve(amounts, np.ones(steps))[: len(amounts)]


def _is_steady(past: Floats, steps: int, step_s: float) -> bool:
    """For longer than one long task can be."""
    pairs = _sums(past, 2)[2:]
    is_long = len(past) >= (_STEADY_HOURS if step_s >= HOUR else _STEADY_STEPS) * steps
    return is_long and bool(0 < np.quantile(pairs, 0.9) <= _STEADY_WITHIN * np.quantile(pairs, 0.2))


def _silence(
    history: History, gateway: str, client: str, calls: OwnerCalls, use: ClientUse
) -> Finding | None:
    unread = use.ts[~np.isin(use.ts, calls.ts)]  # of a long or busy run, only some calls are read
    calls = calls[~calls.has("kind", "")]  # the first releases knew a client by another name
    if not (beat := _beat(calls, times := _starts(calls), unread)):
        return None
    period_s, last_beat = beat[0], float(times[beat[1]])
    before = use.between(-math.inf, last_beat + 1)
    longest_s = float(np.max(before.ts[1:] - before.last_ts[:-1], initial=0))
    patience_s = max((_MISSED_BEATS + 0.5) * period_s, _LONGER_THAN_EVER * longest_s)
    if last_beat - times[0] < DAY and period_s >= _SHORTEST_OFFICE_BEAT_S:
        patience_s = max(patience_s, _A_NIGHT_S)
    # A person may go on chatting with an agent whose timer has stopped.
    later = np.sort(np.r_[calls.between(last_beat).ts, unread[unread > last_beat], history.end])
    quiet = [
        at
        for at in np.flatnonzero(np.diff(later) > patience_s)
        if _watched_s(history, *later[at : at + 2]) > patience_s
    ]
    every = f"every {say.format_duration(period_s)}"
    # A day of calls with no long silence is a new pace.
    if not quiet or later[-1] - later[quiet[-1] + 1] > patience_s + DAY:
        summary, drift = f"{client} calls {every}", without_baseline(False, len(times))
    else:
        since = float(later[quiet[0]])
        summary = f"{client} has gone silent: it called {every}, and stopped on {say.moment(since)}"
        drift = without_baseline(True, len(times), since)
    finding = Finding(
        kind=SILENT, subject=gateway, series=client, drift=drift, summary=summary, client=client
    )
    if finding.state == "degrading":
        finding.cause, finding.joins = "agent", [("gateway", None)]
        cause.note_coincidences(finding, history, {gateway, "host"}, np.r_[times, times[-1] + period_s])
    return finding


def is_timer(calls: OwnerCalls) -> bool:
    """Such as a heartbeat, for which no person waits."""
    beat = _beat(calls, _starts(calls), unread=np.empty(0))
    return beat is not None and beat[0] >= _SHORTEST_OFFICE_BEAT_S


def _starts(calls: OwnerCalls) -> Floats:
    return (calls[calls.step == 1] if (calls.step == 1).any() else calls).ts


def _beat(calls: OwnerCalls, times: Floats, unread: Floats) -> tuple[float, int] | None:
    """The period of the latest steady run of turns, and the last turn that kept to it."""
    if len(times) < _BEATS:
        return None
    spacings = np.diff(times)
    spacings[np.diff(np.searchsorted(unread, times)) > 0] = 0  # which is unknown
    took_s = np.fmax.reduceat(calls.ts + calls.total_s, np.searchsorted(calls.ts, times)) - times
    is_even = (np.abs(np.diff(spacings)) <= _BEAT_WITHIN * spacings[1:]) & (spacings[1:] > 0)
    for first, end in runs(is_even)[::-1]:
        if end - first < _BEATS - 2:
            continue
        period_s = median(spacings[first : end + 1]) or 0
        # A script that works through a list is as steady, but never rests.
        if period_s < 2 * (median(took_s[first : end + 1]) or 0):
            continue
        on_beat = np.abs(spacings - period_s) <= _BEAT_WITHIN * period_s
        in_step = np.flatnonzero(on_beat[1:] & on_beat[:-1])
        if (
            len(in_step)
            and spacings[on_beat].sum() >= _ON_THE_BEAT * spacings[in_step[0] : in_step[-1] + 2].sum()
        ):
            is_habit = spacings[on_beat].sum() >= _ON_THE_BEAT * spacings[: in_step[-1] + 2].sum()
            if is_habit or spacings[on_beat].sum() >= DAY:
                return period_s, int(in_step[-1]) + 2
    return None


def _watched_s(history: History, start: float, end: float) -> float:
    """While the machine was off or asleep, no beat was missed."""
    if len(history.host) < 2:
        return end - start
    gaps = np.diff(np.r_[start, history.host.between(start, end).ts, end])
    return float(gaps[gaps <= max(HOUR / 2, 4 * (median(np.diff(history.host.ts)) or 0))].sum())
