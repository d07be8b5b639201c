"""The count of the history keeps out of the way of timed calls, of the owner, and of the thinning."""

from types import SimpleNamespace

import anyio
import pytest

from soakd.daemon.execution.machine.leases import Machine, Machines, Shift
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.execution.sharing.owner import Owners
from soakd.daemon.runtime import recount
from soakd.daemon.runtime.schedules.maintenance import Maintenance
from soakd.exporters.metrics import LiveMetrics
from soakd.storage.writer import Writer
from tests.support.runs import START, Run


@pytest.fixture
def parts(tmp_path, monkeypatch):
    for name in ("FIRST_WAIT_S", "_REST_S", "_OWNER_IDLE_S", "_FIRST_RETRY_S"):
        monkeypatch.setattr(recount, name, 0)
    (run := Run(tmp_path)).task(START)
    with Writer(run.write()) as writer:
        metrics, machine, owners, added = LiveMetrics(run.path, most_rows=0), Machine(), Owners(), []
        (recorder := Recorder(writer, metrics, lambda _: None)).listen(added.extend)
        job = recount.Recount(run.path, metrics, recorder, machine, owners, SimpleNamespace(say=print))
        yield SimpleNamespace(**locals())


async def test_it_waits_for_the_owner_and_for_a_timed_call(parts, monkeypatch):
    holders, open_process = [], anyio.open_process
    monkeypatch.setattr(
        anyio,
        "open_process",
        lambda *a, **k: holders.append(parts.machine.leases.holder) or open_process(*a, **k),
    )
    (owner := parts.owners.of("http://127.0.0.1:1")).call_began("theirs")
    async with anyio.create_task_group() as group:
        group.start_soon(parts.job.run)
        await anyio.sleep(0.1)
        async with Shift("lane", urgent=True).lease(parts.machine):
            owner.call_ended("theirs")
            await anyio.sleep(1.1)
            assert holders == []
    assert holders == ["counting"] and b"soakd_tasks_total" in parts.metrics.render()


async def test_a_child_that_dies_is_told_of_and_replaced(parts, monkeypatch):
    real, modules = recount.python_command, ["soakd.daemon.runtime.recount_child", "soakd.absent"]
    monkeypatch.setattr(recount, "python_command", lambda _, *given: real(modules.pop(), *given))
    await parts.job.run()
    assert "will be tried again" in parts.added[0].message
    assert not parts.metrics.uncounted


async def test_no_traffic_is_thinned_meanwhile(parts, monkeypatch):
    thinned = []
    monkeypatch.setattr(Writer, "age_traffic", lambda _: thinned.append(bool(parts.metrics.uncounted)))
    maintenance = Maintenance(SimpleNamespace(max_text=10**9), parts.recorder, Machines(Machine))
    maintenance._prune(parts.writer)
    await parts.job.run()
    maintenance._prune(parts.writer)
    assert thinned == [False]
