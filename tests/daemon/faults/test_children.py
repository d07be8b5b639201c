"""The embedded engine crashes, and soakd is killed with children at work."""

import itertools

import pytest

from soakd.daemon.engine.models import DEFAULT_MODELS
from tests.support.daemon import gone
from tests.support.daemon_configs import canary, one_canary, tier
from tests.support.processes_left import named, naming, new_mark
from tests.support.programs import require
from tests.support.scripted import spawned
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


def test_an_analysis_that_hangs_holds_tasks_up_for_a_minute_at_most(daemon, scripted):
    hanging = """
import anyio, soakd.daemon.runtime.monitor.analysis_job as job
job.AnalysisJob._run_child = lambda _: anyio.sleep_forever()
"""
    one_canary(daemon, scripted(), every="10s").start(analysis=True, prelude=hanging).run_for(150)
    starts = [task.ts for task in daemon.rows("tasks", outcome="pass")]
    assert starts[-1] - starts[0] > 120 and 55 < max(b - a for a, b in itertools.pairwise(starts)) < 80


def test_without_proc_tasks_run_and_memory_comes_from_psutil(daemon):
    as_on_a_mac = """
from soakd.daemon.samplers import files
read = files.text
files.HAS_PROC, files.text = False, lambda path: "" if "/proc/" in str(path) else read(path)
"""
    with spawned(kind="ollama", version=daemon.folder.name) as server:
        tiers = {"small": {"api": "ollama", "url": server.url, "model": "tiny"}}
        watch = {"server": {"match": f"scripted .*{daemon.folder.name}"}}
        daemon.configure(tiers=tiers, watch=watch, schedules={"canary": canary("small")})
        daemon.start(prelude=as_on_a_mac).wait_for("tasks", 3, outcome="pass")
        (sample, *_), (host, *_) = (
            daemon.wait_for("process_samples", name="server"),
            daemon.wait_for("host_samples"),
        )
    assert sample.anon_bytes > 2**20 < host.mem_available_bytes and host.memory_stall_ratio is None
    assert not {"sampler_failed", "internal_error"} & {event.kind for event in daemon.rows("events")}
