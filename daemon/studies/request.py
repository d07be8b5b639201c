"""From a study's name to what will run: its tiers, the arms that can, and what it will take."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import anyio

from soakd.analysis.studies.judges import JUDGES
from soakd.common.errors import SoakdError
from soakd.common.formatting import count, dollars, format_duration, listing
from soakd.common.units import DAY
from soakd.daemon.config import Config
from soakd.daemon.execution.cost import tokens_usd
from soakd.daemon.studies.arms import StudyArm, study_arms
from soakd.daemon.studies.file import SEEDS, StudyFile, find_study, load_study
from soakd.daemon.studies.sizing import Agenda, Step
from soakd.daemon.support.fields import suggestion


@dataclass(frozen=True, kw_only=True)
class StudyRequest:
    name: str
    path: Path
    study: StudyFile
    arms: Sequence[StudyArm]
    tiers: Sequence[str]
    for_s: float
    quick: bool
    remarks: Sequence[str]


def study_request(
    name: str, config: Config, *, tiers: Sequence[str], for_s: float, quick: bool
) -> StudyRequest:
    study = load_study(path := find_study(name))
    arms = study_arms(path, study, config)
    problems = {arm.name: problem for arm in arms if (problem := anyio.run(arm.workload.check))}
    if len(problems) == len(arms):
        raise SoakdError(f"{path.stem} cannot run here. {next(iter(problems.values()))}")
    return StudyRequest(
        name=path.stem,
        path=path,
        study=study,
        arms=[arm for arm in arms if arm.name not in problems],
        tiers=_tiers(tiers or study.tiers, study, config),
        for_s=for_s,
        quick=quick,
        remarks=[f"{arm} is left out. {problem}" for arm, problem in problems.items()],
    )


def _tiers(named: Sequence[str] | None, study: StudyFile, config: Config) -> list[str]:
    """Unasked, nothing goes to a remote tier that no schedule lists."""
    for tier in set(named or ()) - config.tiers.keys():
        raise SoakdError(f"There is no tier {tier!r}. {suggestion(tier, config.tiers)}")
    scheduled = {tier for schedule in config.schedules.values() for tier in schedule.tiers}
    usable = [name for name, tier in config.tiers.items() if tier.private or name in scheduled]
    if not named and not usable:
        raise SoakdError("The config has no local tier, and no scheduled one. Name one with --tier.")
    if not JUDGES[study.judge].across_tiers:
        usable = sorted(usable, key=lambda name: config.tiers[name].billed)[:1]
    return list(dict.fromkeys(named or usable))


def statement(request: StudyRequest, config: Config, agenda: Agenda, left_s: float) -> list[str]:
    """How long it will take, and the most that it can cost."""
    steps = agenda.forecast(left_s)
    planned = {step.arm.name for step in steps} | {arm for arm, _, _ in agenda.done}
    if len(planned & {arm.name for arm in request.arms}) < min(2, len(request.arms)):
        costs = sorted(
            sum(agenda.timing.seconds(arm, tier) for tier in request.tiers) for arm in request.arms
        )
        needed = format_duration(math.ceil(1.25 * SEEDS * sum(costs[:2]) / 60) * 60)
        raise SoakdError(f"That is too little time to compare two arms. Give --for {needed!r}.")
    lines = [
        f"{request.name}: {count(len(steps), 'trial')} of {count(len(planned), 'arm')} "
        f"on {listing(request.tiers)}, "
        f"over {SEEDS} seeds. It will take about {format_duration(min(agenda.cost_s(steps), left_s))}, "
        f"and at most {format_duration(request.for_s)}."
    ]
    if left_out := [arm.name for arm in request.arms if arm.name not in planned]:
        lines.append(f"There may be no time for {listing(left_out)}.")
    spends = [_spend(request, config, tier, steps, agenda.timing.rounds) for tier in request.tiers]
    return [*lines, *(list(filter(None, spends)) or ["Worst-case spend: $0, since no tier is billed."])]


def _spend(request: StudyRequest, config: Config, tier: str, steps: list[Step], rounds: int) -> str | None:
    settings = config.tiers[tier]
    if not (settings.price and settings.billed):
        return None
    loads = [step.arm.workload.load() for step in steps if step.tier == tier]
    usd = rounds * sum(tokens_usd(settings.price, load.prompt_tokens, load.output_tokens) for load in loads)
    if settings.daily_budget is None:
        return f"Worst-case spend on {tier} is not bounded, as it has no daily_budget. Expect {dollars(usd)}."
    days = math.ceil(request.for_s / DAY) + 1  # a budget's day may end during the study
    return (
        f"Worst-case spend on {tier}: {dollars(days * settings.daily_budget)}, which is its daily_budget for "
        f"each of the {days} days that the study may touch. Expect {dollars(usd)}."
    )
