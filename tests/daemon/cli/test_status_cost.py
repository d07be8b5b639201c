"""`soakd status` stays quick, however long the history."""

import subprocess
import sys

from soakd.health.snapshot import take_snapshot
from soakd.storage import overview
from soakd.storage.connection import reading
from soakd.storage.records import State
from tests.support.runs import Run, times


def test_it_reads_no_more_of_a_longer_history(tmp_path, monkeypatch):
    def steps(days):
        (folder := tmp_path / str(days)).mkdir()
        run, counted = Run(folder), []
        run.add(
            State(key="schedule/canary", value={"workload": "canary", "tiers": ["small"], "every_s": 900})
        )
        for ts in times(days):
            run.task(ts)
        with reading(run.write()) as connection:
            connection.connection.driver_connection.set_progress_handler(lambda: counted.append(1), 100)
            assert take_snapshot(connection, running=False).tiers
        return len(counted)

    monkeypatch.setattr(overview, "MOST_TASKS", 200)
    assert steps(30) < 1.1 * steps(3)


def test_it_loads_no_numpy():
    script = "import sys, soakd.daemon.cli.status; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-P", "-c", script], check=True)
