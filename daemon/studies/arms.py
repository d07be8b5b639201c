"""A study's arms: each table of the file, once for every point of its sweep."""

import math
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue, ValidationError

from soakd.analysis.studies.judges import JUDGES
from soakd.analysis.studies.results import ArmSpec
from soakd.common.errors import SoakdError
from soakd.daemon.config.model import Arm, Config
from soakd.daemon.studies.file import SEEDS, Options, StudyFile
from soakd.daemon.support.fields import AnyCase, OneOrMore, Section, explain, plain_key, suggestion
from soakd.daemon.workloads.base import Place, Seeded, Workload
from soakd.daemon.workloads.table import WORKLOADS, UnreadOptions, build_workload

MAX_ARMS = 200


class _Placing(Section):
    """The keys of an arm's table that are not its workload's options."""

    #: The arm that it is compared with. Default: the first. A swept arm is named like `free levels=2`.
    against: str | None = None
    #: `chat`, `loop` or `batch`, for the routing judge.
    use: Annotated[Literal["chat", "loop", "batch"] | None, AnyCase] = None
    #: Makes an arm for each combination of the listed values. `sweep.together` lists tables of values that
    #: change as one.
    sweep: dict[Annotated[str, AnyCase], OneOrMore[JsonValue]] = Field(default_factory=dict)


@dataclass(frozen=True)
class StudyArm:
    place: ArmSpec
    table: Options
    workload: Workload[Any]
    coarse: bool  # at an end or the middle of every sweep

    @property
    def name(self) -> str:
        return self.place.name

    def seeded(self, trial: int, rounds: int) -> tuple[Options, int]:
        """The options and the first round of a trial."""
        if not isinstance(options := self.workload.options, Seeded):
            return self.table, trial * rounds
        lap, offset = divmod(trial, SEEDS)
        # Each seed starts a round later, so that even three trials meet three levels.
        return self.table | {"seed": options.seed + offset}, (lap + offset) * rounds


def _merged(*tables: Options) -> Options:
    merged: Options = {}
    for key, value in ((plain_key(key), value) for table in tables for key, value in table.items()):
        below = merged.get(key)
        merged[key] = below | value if isinstance(below, dict) and isinstance(value, dict) else value
    return merged


def own_schedules(config: Config) -> dict[str, Options]:
    """The tables of the schedules that run the user's own tasks."""
    return {
        name: schedule_table(schedule) | {"use": use}
        for name, schedule in config.schedules.items()
        if not isinstance(schedule.options, UnreadOptions) and (use := WORKLOADS[schedule.workload].own_use)
    }


def schedule_table(schedule: Arm) -> Options:
    """Leave to send captured text away holds for the schedule's own tiers only."""
    options = schedule.options.model_dump(mode="json", exclude_unset=True, exclude={"send_to_remote"})
    return options | {"workload": schedule.workload}


def _own_tables(study: StudyFile, config: Config) -> dict[str, Options]:
    if study.own == "folders":
        return {
            f"own:{name}": {"background": str(watch.path)}
            for name, watch in config.watch.items()
            if watch.path
        }
    return {f"own:{name}": table for name, table in own_schedules(config).items() if study.own == "schedules"}


def _points(sweep: dict[str, list[JsonValue]]) -> list[tuple[Options, bool]]:
    """Each with whether it belongs to the coarse sweep."""
    axes = [
        [(key, value, n in (0, len(values) // 2, len(values) - 1)) for n, value in enumerate(values)]
        for key, values in sweep.items()
    ]
    return [({key: value for key, value, _ in p}, all(coarse for *_, coarse in p)) for p in product(*axes)]


def _expand(path: Path, group: str, table: Options) -> list[StudyArm]:
    placing = _Placing.model_validate({key: table.pop(key) for key in _Placing.model_fields if key in table})
    if math.prod(map(len, placing.sweep.values())) > MAX_ARMS:
        raise SoakdError(f"{path}: arms.{group}.sweep: makes more than the limit of {MAX_ARMS} arms.")
    arms = []
    for point, coarse in _points(placing.sweep):
        # Values that go together, such as a count and a size, are swept as one table.
        swept = _merged(
            *(
                value if key == "together" and isinstance(value, dict) else {key: value}
                for key, value in point.items()
            )
        )
        name = " ".join([group, *(f"{key}={value}" for key, value in swept.items())])
        arm = Arm.model_validate(options := _merged(table, swept), context={"folder": path.parent})
        workload = build_workload(arm.workload, arm.options, Place(name, Path()))
        arms.append(
            StudyArm(ArmSpec(name, group, swept, placing.against, placing.use), options, workload, coarse)
        )
    return arms


def study_arms(path: Path, study: StudyFile, config: Config) -> list[StudyArm]:
    arms: list[StudyArm] = []
    for group, table in (study.arms | _own_tables(study, config)).items():
        try:
            arms += _expand(path, group, _merged(study.common, table))
        except ValidationError as error:
            raise explain(f"{path}: arms.{group}", error) from None
        if len(arms) > MAX_ARMS:
            raise SoakdError(f"{path} has more than the limit of {MAX_ARMS} arms.")
    _check_names(path, study, arms)
    return [arms[0], *(replace(arm, place=_with_baseline(arm.place, arms)) for arm in arms[1:])]


def _with_baseline(place: ArmSpec, arms: list[StudyArm]) -> ArmSpec:
    """The first group's arm at the same point of the sweep, or else the first arm."""
    first = arms[0].place
    peers = (arm.place for arm in arms if arm.place.group == first.group != place.group)
    peer = next((each for each in peers if each.swept == place.swept), first)
    return replace(place, against=place.against or peer.name)


def _check_names(path: Path, study: StudyFile, arms: list[StudyArm]) -> None:
    names = [arm.name for arm in arms]
    if len(set(names)) < len(names):
        raise SoakdError(f"{path}: a sweep lists a value twice.")
    named = [arm.place.against for arm in arms] + [n for c in study.claims for n in (c.arm, c.against)]
    for name in filter(None, named):
        if name not in names:
            raise SoakdError(f"{path}: there is no arm {name!r}. {suggestion(name, names)}")
    for arm in arms:
        for key in set(JUDGES[study.judge].sweeps) - arm.place.swept.keys():
            raise SoakdError(f"{path}: arms.{arm.place.group}.sweep: the judge {study.judge} needs `{key}`.")
