"""Whether a sandbox's limits keep runaway programs from harming the host and its model."""

from dataclasses import dataclass

from soakd.analysis.studies import compare
from soakd.analysis.studies.estimates import Contrast, Estimate
from soakd.analysis.studies.results import Results
from soakd.analysis.studies.text import StudyText, format_estimate, list_contrasts
from soakd.common.formatting import count, format_size, sentences

_SLOWDOWN, _MEMORY = "canary_slowdown_factor", "host_rss_rise_bytes"
_HARMS = (_SLOWDOWN, "swap_rise_bytes", "zram_rise_bytes", "memory_stall_ratio")


@dataclass(frozen=True, kw_only=True)
class LimitsOutcome:
    """One group of arms: a set of limits, under each program. Tables are by program."""

    group: str
    programs: int
    failures: dict[str, int]  # tasks in which a process escaped, or the model did not answer
    harms: dict[str, list[Contrast]]  # beside the quiet control
    worst_slowdown: Estimate | None
    worst_memory: Estimate | None

    @property
    def contains(self) -> bool:
        return not self.failures and not self.harms


@dataclass(frozen=True)
class Containment:
    limits: list[LimitsOutcome]
    arms: compare.ArmComparison


def judge(results: Results) -> Containment | None:
    arms = compare.judge(results)
    worse = {pair.arm: pair.standings.worse for pair in arms.pairs}
    ran = [arm for arm in results.design.arms if "program" in arm.swept and results.of(arm.name).tasks]
    limits = []
    for group in dict.fromkeys(arm.group for arm in ran):
        names = {str(arm.swept["program"]): arm.name for arm in ran if arm.group == group}
        rows = {program: results.of(name) for program, name in names.items()}
        failures = {p: sum(r.outcome in ("fail", "error") for r in own.rows) for p, own in rows.items()}
        harms = {p: [c for c in worse.get(name, ()) if c.figure.name in _HARMS] for p, name in names.items()}
        limits.append(
            LimitsOutcome(
                group=group,
                programs=len(names),
                failures={program: count for program, count in failures.items() if count},
                harms={program: each for program, each in harms.items() if each},
                worst_slowdown=_highest(list(rows.values()), _SLOWDOWN),
                worst_memory=_highest(list(rows.values()), _MEMORY),
            )
        )
    return Containment(limits, arms) if limits else None


def _highest(arms: list[Results], name: str) -> Estimate | None:
    estimates = filter(None, (rows.estimate(name) for rows in arms))
    return max(estimates, key=lambda estimate: estimate.value, default=None)


def describe(found: Containment) -> StudyText:
    safe = [each for each in found.limits if each.contains]
    if not safe:
        decision = "Do not run untrusted programs beside this model: each set of limits let one do harm."
    else:
        best = min(safe, key=lambda each: each.worst_memory.value if each.worst_memory else 0)
        decision = (
            f"Use the {best.group} limits: no runaway program escaped them, or measurably harmed the host "
            "or the model."
        )
    return StudyText(decision, [*map(_limits, found.limits)], tables=compare.tables(found.arms))


def _limits(outcome: LimitsOutcome) -> str:
    harms = [
        f"the {program} program escaped, or the model did not answer, in {count(tasks, 'task')}"
        for program, tasks in outcome.failures.items()
    ] + [
        f"the {program} program made it worse in {list_contrasts(c)}" for program, c in outcome.harms.items()
    ]
    memory, slowdown = outcome.worst_memory, outcome.worst_slowdown
    return sentences(
        f"{outcome.group}: {'; '.join(harms) or f'no harm is shown from {outcome.programs} programs'}",
        f"The greediest took {format_size(memory.value)} of the host's memory" if memory else None,
        f"At the slowest, the model took {format_estimate(slowdown)} as long" if slowdown else None,
    )
