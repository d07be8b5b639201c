"""The embedded engine crashes, and soakd is killed with children at work."""

import pytest

from soakd.daemon.engine.models import DEFAULT_MODELS
from tests.support.daemon import gone
from tests.support.daemon_configs import canary, tier
from tests.support.processes_left import named, naming, new_mark
from tests.support.programs import require
from tests.support.scripted_cli import soakd


@pytest.mark.timeout(1200)
def test_work_resumes_after_an_engine_crash_and_kill_9_leaves_no_engine(daemon, real_models):
    tiers = {"small": {"api": "embedded", "model": DEFAULT_MODELS["small"], "threads": 1}}
    daemon.configure(tiers=tiers, schedules={"canary": canary("small", every="1h")})
    assert "answered" in soakd("check", "--config", daemon.config).out  # waits for a download of any length
    daemon.configure(tiers=tiers, schedules={"canary": canary("small", every="1s")})
    daemon.start().wait_for("tasks", outcome="pass")
    (engine,) = daemon.inspected.children()
    engine.kill()
    error = daemon.wait_for("tasks", outcome="error")[0]
    assert error.reason in ("cut_stream", "unreachable")
    assert "signal 9" in daemon.wait_for("events", kind="engine_failed")[0].message
    daemon.wait_for("calls", 2, cold=True, error=None)

    (successor,) = daemon.inspected.children()
    daemon.kill()
    assert gone([successor])


def test_kill_9_leaves_nothing_in_the_sandbox(daemon, scripted):
    require("bwrap")
    mark = new_mark()
    code = f"{naming(mark)}import os, time\nos.fork()\ntime.sleep(99)\ndef add_some(x):\n    pass"
    server = scripted(reply=f"```python\n{code}\n```")
    coding = {"workload": "coding", "tiers": ["small"], "every": "1h", "levels": [1], "pool": 1}
    daemon.configure(tiers={"small": tier(server)}, schedules={"code": coding | {"limits": {"time": "99s"}}})
    daemon.start().wait_until(lambda: len(named(mark)) == 2)
    children = daemon.inspected.children(recursive=True)
    daemon.kill()
    assert gone([*children, *named(mark)])
