"""What a run takes over from the one before it."""

import time
from types import SimpleNamespace

import pytest

from soakd.daemon.config.tier import THIS_MACHINE
from soakd.daemon.execution.machine.leases import Machine, Machines
from soakd.daemon.runtime.plans.run_facts import _restore_pace
from soakd.storage.connection import reading
from soakd.storage.records import HostSample
from tests.support.runs import Run


def test_a_restart_remembers_the_busy_time_that_was_no_task(tmp_path):
    run, now, machines = Run(tmp_path), time.time(), Machines(Machine)
    run.task(now - 600, duration_s=100)
    run.add(HostSample(ts=now - 1, busy_ratio=0.1))
    run.history()
    with reading(run.path) as connection:
        _restore_pace(connection, SimpleNamespace(tiers={}), machines)
    assert machines[THIS_MACHINE].pace.busy_s() == pytest.approx(360, rel=0.02)
