"""Judges a run, and prints the `Assessment` as JSON: `python -m … DATABASE`."""

import gc
import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from soakd.common.errors import SoakdError
from soakd.daemon.support.children import give_way

if TYPE_CHECKING:
    from soakd.health.state import Assessment


def assess(database: Path) -> "Assessment":
    """Never writes, and lets go of the database while it thinks."""
    # Here, so that `main` has given way before these are loaded.
    from soakd.analysis.economics import comparisons
    from soakd.analysis.judging.like_for_like import control_series
    from soakd.analysis.signals import judge_history
    from soakd.analysis.work_advice import on_tasks
    from soakd.health.problems import problems
    from soakd.health.state import Assessment, present_time, stored_health
    from soakd.storage import history
    from soakd.storage.connection import reading
    from soakd.storage.scope import read_scope

    with reading(database) as connection:
        ts, told = present_time(connection), stored_health(connection, running=True).told
        run, scope = history.read(connection), read_scope(connection)
    judgement = judge_history(run)
    return Assessment(
        ts=ts,
        verdicts=[finding.verdict(ts) for finding in judgement.findings],
        problems=problems(run, judgement, scope, told),
        advice=list(on_tasks(comparisons(run), control_series(run))),
    )


def main(database: Path) -> None:
    give_way()  # it may outlast its lease, and the owner's work goes first in any case
    gc.disable()  # in so short a life it frees next to nothing, and it slows the imports
    print(json.dumps(asdict(assess(database))))
    gc.freeze()  # or the exit would collect all the same


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except SoakdError as error:
        sys.exit(str(error))
