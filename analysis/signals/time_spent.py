"""Tells a neighbour, swap, throttling and the server itself apart, by where the server's time went."""

from dataclasses import dataclass, field, replace

import numpy as np

from soakd.analysis.observations import Observed
from soakd.analysis.observations import time_spent as observed
from soakd.analysis.signals import like_for_like as like
from soakd.analysis.signals.finding import Cause, Finding, PastEpisode, without_baseline
from soakd.analysis.signals.like_for_like import TierHistory
from soakd.analysis.stats.arrays import known, median
from soakd.common.units import DAY, MINUTE
from soakd.storage.columns import Flags, Floats
from soakd.storage.history import Attempts, History

_FEWEST_CALLS = 3  # to compare, and unmarked in a row to end a spell
_EXPLAINS = 1 / 3  # of the added time
_FEWEST_FAULTS = 50
_CLOCK_DROP = 0.1

_LASTING_S = 14 * MINUTE
_LASTING_ROUNDS = 40  # where rounds are seconds apart, this many last long enough
_FEWEST_SLOWED = 5
_MOSTLY = 0.7
_USUAL_SHARE = 0.3
_HARMFUL = 0.2


@dataclass(frozen=True, slots=True)
class TimeSpent:
    cause: Cause | None = None
    notes: list[Observed] = field(default_factory=list)
    advice: Observed | None = None


def explain(before: Attempts, after: Attempts) -> TimeSpent:
    """Why the same work takes longer after an onset. Pass contended calls too: a neighbour's are.

    `server` means more time on a CPU at the same clock, so a host probe that slowed as much overrules it.
    """
    before, after = (rows[np.isfinite(rows.server_cpu_s) & ~rows.cold] for rows in (before, after))
    took = _medians(before.total_s, after.total_s)
    if not took or (added_s := took[1] - took[0]) <= 0:
        return TimeSpent()

    def explains(pair: tuple[float, float]) -> bool:
        return pair[1] - pair[0] >= _EXPLAINS * added_s

    waits = _medians(before.server_cpu_wait_s, after.server_cpu_wait_s)
    throttled = _medians(before.server_throttled_s, after.server_throttled_s)
    faults = _medians(before.server_major_faults, after.server_major_faults)
    if throttled and explains(throttled):  # first, since it shows as a wait too
        return TimeSpent(
            "throttling", [observed.HeldByCpuLimit(throttled[1])], observed.GiveServerMore("cpu")
        )
    if waits and explains(waits) and _marked(after).mean() >= 0.5 > _marked(before).mean():
        program = _commonest(after)
        return TimeSpent(
            "neighbour", [observed.WaitedForCpu(*waits, program)], observed.MoveNeighbour(program)
        )
    if faults and faults[1] >= max(_FEWEST_FAULTS, 4 * faults[0]):
        return TimeSpent("swap", [observed.PagedIn(*faults)], observed.GiveServerMore("memory"))
    if waits and explains(waits):
        program_seen = _commonest(after) if _marked(after).any() else None
        return TimeSpent(notes=[observed.WaitedForCpu(*waits, program_seen)])
    cpu, clock = _medians(before.server_cpu_s, after.server_cpu_s), _medians(before.cpu_mhz, after.cpu_mhz)
    if waits and cpu and explains(cpu) and not (clock and clock[1] < (1 - _CLOCK_DROP) * clock[0]):
        return TimeSpent("server", [observed.WorkedLonger(*cpu)])
    return TimeSpent()


def _medians(before: Floats, after: Floats) -> tuple[float, float] | None:
    before, after = known(before), known(after)
    if min(len(before), len(after)) < _FEWEST_CALLS:
        return None
    return float(np.median(before)), float(np.median(after))


def _marked(rows: Attempts) -> Flags:
    return ~rows.has("neighbour", "")


def _commonest(rows: Attempts) -> str:
    codes = rows[_marked(rows)].packed("neighbour")
    return str(rows.labels["neighbour"][np.bincount(codes).argmax()])


def findings(history: History, tier: TierHistory) -> list[Finding]:
    """Calls that a neighbour slowed leave the speed series, so lasting trouble is told here."""
    rows = tier.attempts.between(like.baseline_start(history, tier.name))
    # A cache hit may be too short to show a wait.
    rows = rows[np.isfinite(rows.server_cpu_wait_s) & ~rows.cache_hit]
    if not (marked := _marked(rows)).any():
        return []
    times, lasting_s = rows.ts, _lasting_s(history, rows)
    spells = _spells(marked)
    lasting = [
        (start, end)
        for start, end in spells
        if times[end - 1] - times[start] >= lasting_s
        and marked[start:end].sum() >= max(_FEWEST_SLOWED, _MOSTLY * (end - start))
    ]
    start, end = spells[-1]
    is_ongoing = len(rows) - end < _FEWEST_CALLS
    is_usual = _is_usual(times, marked, spells[-1], lasting)
    finding = Finding(
        subject=tier.name,
        signal="neighbour",
        drift=without_baseline(False, len(rows)),
        summary=observed.NeighbourSeen(_commonest(rows), int(marked.sum()), len(rows), is_usual),
        notes=[observed.SlowedCallsSetAside()],
    )
    for first, last in lasting:
        if len(rows) - last >= _FEWEST_CALLS and not _is_usual(times, marked, (first, last), lasting):
            began, ended = float(times[first]), float(times[last])
            summary = observed.NeighbourSlowed(_commonest(rows[first:last]), ended - began)
            finding.episodes.append(PastEpisode(began, ended, summary))
    if is_ongoing and not is_usual and (start, end) in lasting:
        _tell(finding, rows[:start][~marked[:start]], rows[start:end][marked[start:end]])
    return [finding]


def _tell(finding: Finding, clear: Attempts, slowed: Attempts) -> None:
    slower = _slowdown(clear, slowed)
    if slower is not None and slower < _HARMFUL:
        return
    program, since = _commonest(slowed), float(slowed.ts[0])
    finding.drift = replace(without_baseline(True, finding.drift.samples, since), change=slower)
    finding.summary = observed.NeighbourSlows(program, since, slower)
    finding.cause, finding.advice, finding.is_confirmed = "neighbour", observed.MoveNeighbour(program), True
    if waits := _medians(clear[clear.control].server_cpu_wait_s, slowed[slowed.control].server_cpu_wait_s):
        finding.notes.insert(0, observed.WaitedForCpu(*waits, program))


def _slowdown(clear: Attempts, slowed: Attempts) -> float | None:
    """On the controls, whose work is always the same."""
    took = _medians(*(rows[rows.control & ~rows.cold].total_s for rows in (clear[-500:], slowed)))
    return took[1] / took[0] - 1 if took and took[0] else None


def _lasting_s(history: History, rows: Attempts) -> float:
    """By the schedules' own pace, since a burst's rounds are close together at any."""
    controls = rows[rows.control]
    stated = [history.schedules.get(name, {}).get("every_s") for name, _ in controls.by("schedule")]
    gap_s = max(filter(None, [*stated, median(np.diff(controls.ts))]), default=_LASTING_S)
    return float(min(_LASTING_S, _LASTING_ROUNDS * gap_s))


def _spells(marked: Flags) -> list[tuple[int, int]]:
    """The start and end of each stretch of marked calls, which a lucky call or two does not break."""
    places = np.flatnonzero(marked)
    breaks = np.flatnonzero(np.diff(places) > _FEWEST_CALLS)
    starts, ends = places[np.r_[0, breaks + 1]], places[np.r_[breaks, -1]] + 1
    return list(zip(starts.tolist(), ends.tolist(), strict=True))


def _is_usual(times: Floats, marked: Flags, spell: tuple[int, int], lasting: list[tuple[int, int]]) -> bool:
    """Whether the run's first day was like this already: much of the time, or for as long, as by a backup."""
    start, end = spell
    first_day = int(np.searchsorted(times, times[0] + DAY))
    earlier = marked[: min(start, first_day)]
    if len(earlier) < _FEWEST_CALLS:
        return True
    if start < first_day:
        # A passing neighbour weighs much in a young run, so only one that kept coming back counts.
        return bool(earlier.mean() >= _USUAL_SHARE and len(_spells(earlier)) >= _FEWEST_CALLS)
    longest_s = max((times[b - 1] - times[a] for a, b in lasting if a < first_day), default=0)
    is_habit = longest_s > 0 and times[end - 1] - times[start] <= 2 * longest_s
    return bool(is_habit or marked[:start].mean() >= _USUAL_SHARE)
