"""Another program that keeps taking the server's CPU."""

from dataclasses import replace

import numpy as np

from soakd.analysis.judging import like_for_like as like
from soakd.analysis.judging import remedies, time_spent
from soakd.analysis.judging.finding import Finding, PastEpisode, without_baseline
from soakd.analysis.judging.like_for_like import TierHistory
from soakd.analysis.judging.look import Look
from soakd.analysis.judging.signal import Signal
from soakd.analysis.judging.time_spent import commonest_neighbour, had_neighbour, medians
from soakd.analysis.signals.shapes import TTFT_CHART
from soakd.analysis.stats.arrays import median
from soakd.common import formatting as say
from soakd.common.units import DAY, MINUTE
from soakd.storage.columns import Flags, Floats
from soakd.storage.history import Attempts, History

NEIGHBOUR = Signal(
    name="neighbour",
    subject="tier",
    degrading_when="another program keeps taking the server's CPU",
    noun="the wait for a CPU",
    unit=say.seconds,
    advice=remedies.FIND_THE_LOAD,
    group="speed",
    rank=130,
    charts=(TTFT_CHART,),
)

SIGNALS: tuple[Signal, ...] = (NEIGHBOUR,)

_FEWEST_CALLS = 3  # unmarked in a row, to end a spell
_LASTING_S = 14 * MINUTE
_LASTING_ROUNDS = 40  # where rounds are seconds apart, this many last long enough
_FEWEST_SLOWED = 5
_MOSTLY = 0.7
_USUAL_SHARE = 0.3
_HARMFUL = 0.2


def findings(look: Look, tier: TierHistory) -> list[Finding]:
    """Calls that a neighbour slowed leave the speed series, so lasting trouble is told here."""
    history = look.history
    rows = tier.attempts.between(like.baseline_start(history, tier.name))
    # A cache hit may be too short to show a wait.
    rows = rows[np.isfinite(rows.server_cpu_wait_s) & ~rows.cache_hit]
    if not (marked := had_neighbour(rows)).any():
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
    slowed = f"{int(marked.sum()):,} of {say.count(len(rows), 'call')}"
    usual = ", as they have from the start" if is_usual else ""
    finding = Finding(
        kind=NEIGHBOUR,
        subject=tier.name,
        drift=without_baseline(False, len(rows)),
        summary=f"other programs, mostly {commonest_neighbour(rows)}, slowed {slowed}{usual}",
        notes=["These calls are kept out of the verdicts on the server's own speed"],
        signs={"habitual"} if is_usual else set(),
    )
    for first, last in lasting:
        if len(rows) - last >= _FEWEST_CALLS and not _is_usual(times, marked, (first, last), lasting):
            began, ended = float(times[first]), float(times[last])
            program = commonest_neighbour(rows[first:last])
            summary = f"another program, {program}, slowed calls for {say.format_duration(ended - began)}"
            finding.episodes.append(PastEpisode(began, ended, summary))
    if is_ongoing and not is_usual and (start, end) in lasting:
        _tell(finding, rows[:start][~marked[:start]], rows[start:end][marked[start:end]])
    return [finding]


def _tell(finding: Finding, clear: Attempts, slowed: Attempts) -> None:
    slower = _slowdown(clear, slowed)
    if slower is not None and slower < _HARMFUL:
        return
    program, since = commonest_neighbour(slowed), float(slowed.ts[0])
    finding.drift = replace(without_baseline(True, finding.drift.samples, since), change=slower)
    effect = f", and calls take {say.percent(slower)} longer" if slower else ""
    finding.summary = (
        f"another program, {program}, has competed for the server's CPU{say.since(since)}{effect}"
    )
    finding.cause, finding.advice, finding.is_confirmed = "neighbour", time_spent.move(program), True
    if waits := medians(clear[clear.control].server_cpu_wait_s, slowed[slowed.control].server_cpu_wait_s):
        finding.notes.insert(0, time_spent.waited_for_cpu(*waits, program))


def _slowdown(clear: Attempts, slowed: Attempts) -> float | None:
    """On the controls, whose work is always the same."""
    took = medians(*(rows[rows.control & ~rows.cold].total_s for rows in (clear[-500:], slowed)))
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
