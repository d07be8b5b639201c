"""Whether a server gains from running branches at once."""

from dataclasses import dataclass
from statistics import median

from soakd.analysis.studies.estimates import FEWEST_UNITS, Contrast, Estimate
from soakd.analysis.studies.results import Results
from soakd.analysis.studies.text import StudyTable, StudyText, format_contrast, format_estimate

FIGURES = ("queue_delay_s", "generating_at_once", "prompt_tokens")
_OVERLAP = 1.3  # calls generating at once, on average; some comes from reading their tokens late


@dataclass(frozen=True, kw_only=True)
class ParallelGain:
    """Keyed by the number of branches at once."""

    speedups: dict[int, Contrast | None]  # beside the fewest
    estimates: dict[int, list[Estimate | None]]  # of `FIGURES`
    is_serial: bool
    may_gain: bool  # a speed-up that matters is not ruled out
    enough: int | None  # the fewest that gain nearly all there is; None if none gains


def _arms(results: Results) -> dict[int, Results]:
    arms = sorted(results.design.arms, key=lambda arm: arm.swept["at_once"])
    return {arm.swept["at_once"]: rows for arm in arms if (rows := results.of(arm.name)).rows}


def proves_serial(results: Results) -> bool:
    """Told from when each call's tokens came, which a busy machine blurs less than it does a speed-up."""
    parallel = [rows for at_once, rows in _arms(results).items() if at_once > 1]
    overlaps = [value for rows in parallel for value in rows.sample("generating_at_once").values]
    return len(overlaps) >= FEWEST_UNITS and median(overlaps) < _OVERLAP


def judge(results: Results) -> ParallelGain | None:
    if not (arms := _arms(results)):
        return None
    gains = {at_once: arms[min(arms)].against(rows, "duration_s") for at_once, rows in arms.items()}
    real = {
        n: gain.value for n, gain in gains.items() if gain and gain.value > 1 and gain.found(len(arms) - 1)
    }
    return ParallelGain(
        speedups=gains,
        estimates={at_once: [rows.estimate(name) for name in FIGURES] for at_once, rows in arms.items()},
        may_gain=any(not gain or (gain.high > 1 and not gain.is_tie) for gain in gains.values()),
        is_serial=proves_serial(results),
        enough=min((n for n, gain in real.items() if gain >= 0.9 * max(real.values())), default=None),
    )


def describe(found: ParallelGain) -> StudyText:
    heads = ["at once", "speed-up", "queue delay", "generating at once", "prompt tokens"]
    rows = [
        [str(at_once), format_contrast(speedup), *map(format_estimate, found.estimates[at_once])]
        for at_once, speedup in found.speedups.items()
    ]
    return StudyText(_decision(found), tables=[StudyTable("Speed-up", heads, rows)])


def _decision(found: ParallelGain) -> str:
    if found.is_serial:
        return (
            "The server is serial: it generates for one branch at a time. "
            "Run branches one by one, or give it more slots (OLLAMA_NUM_PARALLEL, --parallel, or an embedded "
            "tier's parallel key)."
        )
    if found.enough is None and found.may_gain:
        return "Cannot tell: a speed-up from running branches at once is neither shown nor ruled out."
    if found.enough is None:
        return "Run branches one by one: running them at once gives no speed-up."
    speedup = format_contrast(found.speedups[found.enough])
    return f"Run {found.enough} at once: the speed-up is {speedup}, and more adds little."
