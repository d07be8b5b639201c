"""soakd itself is killed, or trips over its own code."""

import json
import random
import signal
import time

import psutil
import pytest

from soakd.common.units import MINUTE
from tests.support.daemon import gone
from tests.support.daemon_configs import canary, one_canary, prompts, tier


def test_kill_9_at_random_moments_loses_no_committed_row(daemon, scripted):
    one_canary(daemon, scripted(), every="10ms", host={"every": "20ms"})
    chance, kills = random.Random(1), 5
    for _ in range(kills):
        daemon.start().wait_until(lambda: daemon.logged("task"))
        time.sleep(chance.uniform(0, 0.2))
        seen = daemon.rows("tasks")
        daemon.kill()
        tasks = daemon.rows("tasks")
        assert tasks[: len(seen)] == seen
        assert {entry["id"] for entry in daemon.logged("task")} <= {task.id for task in tasks}
    daemon.start().stop()
    assert daemon.sql("PRAGMA integrity_check") == [{"integrity_check": "ok"}]
    passed = {task.id for task in daemon.rows("tasks", outcome="pass")}
    assert passed == {call.task_id for call in daemon.rows("calls", error=None)}
    gaps = daemon.rows("events", kind="unclean_stop")
    assert len(gaps) == kills and "Nothing was recorded for" in gaps[-1].message


def test_kill_9_in_a_migration_leaves_no_half_format_and_no_child(daemon, scripted, tmp_path):
    """The child is held after the tables are made, and before they are committed."""
    (tmp_path / "sitecustomize.py").write_text(
        "import pathlib, sys, time\n"
        "if 'soakd.storage.migrate' in sys.orig_argv:\n"
        "    from soakd.storage import schema\n"
        f"    midway = pathlib.Path('{tmp_path}/midway')\n"
        "    schema.views_fingerprint = lambda: midway.touch() or time.sleep(600)\n"
    )
    daemon.environment["PYTHONPATH"] = str(tmp_path)
    one_canary(daemon, scripted()).spawn().wait_until((tmp_path / "midway").exists)
    (child,) = daemon.inspected.children()
    daemon.kill()
    assert gone([child])
    assert daemon.rows("sqlite_master") == []

    del daemon.environment["PYTHONPATH"]
    daemon.start().wait_for("tasks", outcome="pass")


BROKEN_CODE = """
from soakd.daemon.workloads import canary
from soakd.daemon.workloads.task_files.prompt import Prompt
from soakd.daemon.runtime import wiring
from soakd.daemon.runtime.schedules import sampling
def broken(*_): raise ZeroDivisionError("a bug")
play = canary.Canary.play
canary.Canary.play = lambda self, round: broken() if self.place.schedule == "round" else play(self, round)
Prompt._judge = wiring.impact = sampling.Sampling._note_host_events = broken
"""


def test_a_workload_or_background_work_that_raises_is_reported_once_and_sinks_nothing(daemon, scripted):
    schedules = {
        "round": canary("small"),
        "grader": prompts(daemon, ["a"], "small"),
        "sound": canary("small"),
    }
    daemon.configure(host={"every": "50ms"}, tiers={"small": tier(scripted())}, schedules=schedules)
    daemon.start(prelude=BROKEN_CODE).wait_for("tasks", 5, schedule="sound", outcome="pass")
    daemon.wait_for("tasks", 3, schedule="grader", outcome="skipped", reason="internal_error")
    daemon.stop()
    events = daemon.rows("events", kind="internal_error")
    assert sorted(event.subject for event in events) == ["round", "soakd", "soakd"]
    assert {event.message for event in events} == {"ZeroDivisionError: a bug"}


def test_a_record_that_cannot_be_stored_takes_no_other_with_it(daemon, scripted):
    prelude = (
        "from soakd.daemon.execution.tasks import session\n"
        "begin = session.Session._begin_call\n"
        "def huge(self, request):\n"
        "    call = begin(self, request)\n"
        "    call.sent_tokens = 2**70 if call.task_id == 2 else 1\n"
        "    return call\n"
        "session.Session._begin_call = huge"
    )
    one_canary(daemon, scripted()).start(prelude=prelude).wait_for("tasks", 4)
    assert [task.id for task in daemon.rows("tasks")][:3] == [1, 2, 3]
    assert [call.task_id for call in daemon.rows("calls")][:2] == [1, 3]
    assert "cannot be stored" in daemon.wait_for("events", kind="internal_error")[0].message


def test_a_stall_of_its_own_is_on_record(daemon, scripted):
    one_canary(daemon, scripted(), every="1m").start().wait_for("tasks")
    daemon.signal(signal.SIGSTOP)
    daemon.wait_until(lambda: daemon.inspected.status() == psutil.STATUS_STOPPED)
    daemon.clock.skip(4 * MINUTE)
    daemon.signal(signal.SIGCONT)
    (stall,) = daemon.wait_for("events", kind="stalled")
    assert json.loads(stall.detail)["seconds"] == pytest.approx(4 * MINUTE, abs=20)
    daemon.wait_for("tasks", 2)
    daemon.run_for(10)
    assert len(daemon.rows("tasks")) in (2, 3)


def test_a_sampler_that_hangs_sinks_neither_the_others_nor_a_stop(daemon):
    dead_mount = "import time, soakd.daemon.samplers.disk as disk; disk.Disk.read = lambda _: time.sleep(1e6)"
    daemon.configure(host={"every": "50ms"}).start(prelude=dead_mount).wait_for("process_samples", 3)
    daemon.clock.skip(11)
    sample = daemon.wait_for("host_samples", 3)[-1]
    assert sample.mem_available_bytes and sample.disk_free_bytes is None
    assert any("disk" in event.message for event in daemon.rows("events", kind="sampler_failed"))
    daemon.stop()
