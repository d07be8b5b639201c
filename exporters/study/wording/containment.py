"""What a sandbox's limits contain, in words."""

from soakd.analysis.studies.containment import Containment, LimitsOutcome
from soakd.common.formatting import count, format_size, sentences
from soakd.exporters.study.figures import format_estimate, list_contrasts
from soakd.exporters.study.text import StudyText
from soakd.exporters.study.wording import compare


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
