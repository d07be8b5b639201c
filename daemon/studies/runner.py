"""One run of a study, from the command's side: it sizes the run, and hands each trial to the daemon."""

import math
import secrets
import time
from collections.abc import Callable
from dataclasses import replace

from soakd.analysis.studies.judges import JUDGES
from soakd.analysis.studies.results import Claim, Design, Results
from soakd.common.errors import SoakdError
from soakd.common.formatting import format_duration
from soakd.daemon.config import Config
from soakd.daemon.execution.tasks.study_trial import LAST_ROUND_KEY, Trial
from soakd.daemon.execution.tiers.speed import Speed, guess_speed, remembered_speed
from soakd.daemon.studies.file import SEEDS, bundled
from soakd.daemon.studies.request import StudyRequest
from soakd.daemon.studies.sizing import Agenda, Step, Timing
from soakd.daemon.studies.trials import GIVE_UP_AFTER, NOT_STARTED, WARM_UP, TrialLog, last_reason
from soakd.daemon.workloads.base import fingerprint
from soakd.storage import queries
from soakd.storage.connection import reading
from soakd.storage.records import GRADED, Json, State
from soakd.storage.scope import SERVER_PREFIX
from soakd.storage.studies import Observation, gave_way

_FINGERPRINT_KEY = "order"  # as released runs stored it
_NOT_A_TRY = (*NOT_STARTED, "unreachable", "gave_way")


def _saved_server(config: Config, tier: str) -> Json:
    with reading(config.database) as connection:
        saved = queries.state(connection, f"{SERVER_PREFIX}{tier}")
    return saved if saved.get("model") == config.tiers[tier].model else {}


def known_speed(config: Config, tier: str) -> Speed:
    return Speed(**_saved_server(config, tier).get("speed", {})).or_else(remembered_speed(config.tiers[tier]))


class StudyRunner:
    """Build it while a daemon listens. It takes up an unfinished run of the same request, unless `fresh`."""

    def __init__(self, request: StudyRequest, config: Config, *, fresh: bool) -> None:
        self.request, self._config = request, config
        self.remarks = list(request.remarks)
        tiers = [config.tiers[tier].model_dump_json() for tier in request.tiers]
        inputs = [(arm.name, arm.workload.input_hash()) for arm in request.arms]
        self._fingerprint = fingerprint(
            (request.study.model_dump_json(), inputs, request.tiers, tiers, request.quick)
        )
        saved = self._state(f"study/{request.name}")
        self.resumed = not fresh and saved.get(_FINGERPRINT_KEY) == self._fingerprint
        self.run: str = saved["run"] if self.resumed else secrets.token_hex(4)
        self._log = TrialLog(config.database, request.name, self.run, request.for_s)
        trials = SEEDS if request.quick else request.study.trials
        self.agenda = Agenda(
            request.arms, request.tiers, Timing({}, {}, request.study.rounds), trials, request.quick
        )
        self._learn_tiers()
        self.agenda.timing.rounds = saved["rounds"] if self.resumed else self._rounds_that_fit()
        self._read_new_rows()

    def left_s(self) -> float:
        return self._log.left_s()

    @property
    def results(self) -> Results:
        request, study = self.request, self.request.study
        design = Design(
            arms=[arm.place for arm in request.arms],
            figures=study.figures,
            tiers=list(request.tiers),
            rounds=self.agenda.timing.rounds,
            split=study.split,
            bars=study.bars,
            claims=[Claim(**claim.model_dump()) for claim in study.claims],
            trials=study.trials,
            is_bundled=request.path in bundled().values(),
        )
        kept = [row for row in self._log.rows if row.arm != WARM_UP and row.reason not in _NOT_A_TRY]
        return Results(design, kept)

    def complete(self, before_step: Callable[[Step], None]) -> None:
        request, agenda = self.request, self.agenda
        state = {_FINGERPRINT_KEY: self._fingerprint, "run": self.run, "rounds": agenda.timing.rounds}
        self._mark("resumed" if self.resumed else "began", state)
        try:
            for tier in request.tiers:
                self._warm_up(tier)
            for stage in agenda.stages(self.left_s):
                self._work_through(stage, before_step)
                if self._settled():
                    self.remarks.append("It stopped early, since more trials would tell nothing.")
                    break
        except TimeoutError:
            self.remarks.append(f"Its {format_duration(request.for_s)} ran out in the middle of a trial.")
        self._read_new_rows()
        self._mark("ended", {})
        self._log.clear_scratch()

    def _work_through(self, stage: list[Step], before_step: Callable[[Step], None]) -> None:
        futile = 0
        for step in stage:
            before_step(step)
            table, first_round = step.arm.seeded(step.trial, rounds := self.agenda.timing.rounds)
            trial = replace(self._trial(step.arm.name, step.tier, table), number=step.trial)
            started = time.monotonic()
            rows = self._send(replace(trial, first_round=first_round, rounds=rounds))
            if step.key in self.agenda.done:
                futile = 0
                tasks_s = sum(row.figures.get("busy_s", 0) for row in rows)
                self.agenda.timing.observe(step, time.monotonic() - started, tasks_s)
            elif not gave_way(rows) and (futile := futile + 1) == GIVE_UP_AFTER:
                raise self._stuck(step.tier, rows)
        self._learn_tiers()

    def _settled(self) -> bool:
        settled, results = JUDGES[self.request.study.judge].settled, self.results
        return not self.request.quick and all(settled(results.on(tier)) for tier in self.request.tiers)

    def _warm_up(self, tier: str) -> None:
        """So that no arm pays for loading the model, and the tier's speed and window are known."""
        while gave_way(
            rows := self._send(self._trial(WARM_UP, tier, {"workload": "canary", "repeat": False}))
        ):
            pass
        if not any(row.outcome in GRADED for row in rows):
            raise self._stuck(tier, rows)
        self._learn_tiers()

    def _stuck(self, tier: str, rows: list[Observation]) -> SoakdError:
        return SoakdError(
            f"{tier} cannot do the study's tasks{last_reason(rows)}. The same command resumes it."
        )

    def _trial(self, arm: str, tier: str, table: Json) -> Trial:
        folder = str(self.request.path.parent)
        return Trial(
            study=self.request.name, run=self.run, arm=arm, number=0, tier=tier, table=table, folder=folder
        )

    def _send(self, trial: Trial) -> list[Observation]:
        try:
            self._log.send(trial)
        except SoakdError as error:
            raise SoakdError(f"{error} The same command resumes the study.") from None
        return self._read_new_rows()

    def _read_new_rows(self) -> list[Observation]:
        rows = self._log.read_new()
        for row in rows:
            if (
                row.labels.get(LAST_ROUND_KEY) == "true"
                and row.reason not in _NOT_A_TRY
                and row.arm != WARM_UP
            ):
                self.agenda.done.add((row.arm, row.tier, row.repetition))
        return rows

    def _state(self, key: str) -> Json:
        with reading(self._config.database) as connection:
            return queries.state(connection, key)

    def server(self, tier: str) -> Json:
        return _saved_server(self._config, tier)

    def _learn_tiers(self) -> None:
        timing = self.agenda.timing
        for tier in self.request.tiers:
            settings, saved = self._config.tiers[tier], self.server(tier)
            timing.speeds[tier] = known_speed(self._config, tier).or_else(guess_speed(settings))
            timing.windows[tier] = saved.get("seen", {}).get("context_tokens") or settings.context

    def _rounds_that_fit(self) -> int:
        study = self.request.study
        fewest = min(study.fewest_rounds or study.rounds, study.rounds)
        every_seed = replace(self.agenda, trials=SEEDS, every_arm=True)
        fitting = study.rounds * 0.85 * self.request.for_s / every_seed.cost_s(every_seed.forecast(math.inf))
        return fewest if self.request.quick else max(fewest, min(study.rounds, int(fitting)))

    def _mark(self, happened: str, state: Json) -> None:
        name = self.request.name
        self._log.note(f"The study {name} {happened}.", [State(key=f"study/{name}", value=state)])
