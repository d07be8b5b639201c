"""The verdicts and incidents that a daemon would have stored along the way, from the real analysis."""

from collections.abc import Callable
from pathlib import Path

from soakd.analysis.economics import comparisons
from soakd.analysis.judging.like_for_like import control_series
from soakd.analysis.signals import judge_history
from soakd.analysis.work_advice import on_tasks
from soakd.health.problems import problems
from soakd.health.tracker import IncidentTracker
from soakd.storage import history
from soakd.storage.connection import reading
from soakd.storage.records import Incident
from soakd.storage.scope import read_scope
from soakd.storage.tier_advice import tasks_advice_record
from soakd.storage.writer import Writer

LOOKS = 10


def store_verdicts(path: Path, *, on_progress: Callable[[float], None] = lambda _: None) -> list[Incident]:
    tracker = IncidentTracker([])
    with Writer(path) as writer:
        with reading(path) as connection:
            run, scope = history.read(connection, every_day=True), read_scope(connection)
        start, end = run.span or (0, 0)
        for look in range(1, LOOKS + 1):
            ts = start + (end - start) * look / LOOKS
            so_far = run.until(ts) if look < LOOKS else run
            judgement = judge_history(so_far)
            rows = [finding.verdict(ts) for finding in judgement.findings]
            told = {key for incident in tracker.open for key in incident.evidence}
            tracker.observe_verdicts(ts, problems(so_far, judgement, scope, told), rows)
            writer.write([*rows, *tracker.take_changed()])
            on_progress(look / LOOKS)
        writer.write([tasks_advice_record(list(on_tasks(comparisons(run), control_series(run))))])
    return tracker.incidents
