"""`check`, `compare` and `study` get their turn beside the schedules, and say what they wait for."""

import asyncio
import re
import subprocess
import threading

from soakd.daemon.execution.machine import leases as machines
from soakd.daemon.execution.machine.leases import Machine, Shift
from tests.support.daemon import SOAKD
from tests.support.daemon_configs import one_canary, prompts, tier


async def take_turns(shift, machine, order, times):
    for _ in range(times):
        async with shift.lease(machine):
            order.append(shift.owner)
            await asyncio.sleep(0)
    shift.leave()


async def test_it_goes_ahead_of_a_long_round_which_is_not_starved(monkeypatch):
    monkeypatch.setattr(machines, "_BETWEEN_TRIALS_S", 0.04)
    monkeypatch.setattr(machines, "_LONGEST_DEFERRAL_S", 0.02)
    machine, order = Machine(), []
    long_round = asyncio.create_task(take_turns(Shift("r"), machine, order, 4))
    while not order:
        await asyncio.sleep(0)
    while not long_round.done():
        await take_turns(Shift("s", paced=False), machine, order, 2)
    assert re.fullmatch("(r(ss)+){3}r(ss)*", "".join(order))


def test_a_comparison_runs_while_max_busy_holds_a_round_back(daemon, scripted):
    server = scripted("ollama", first_token_s=0.03)
    mine = prompts(daemon, [f"item {n}" for n in range(100)], "old", batch=100)
    tiers = {"old": tier(server), "new": tier(scripted("ollama"))}
    daemon.configure(tiers=tiers, schedules={"mine": mine}, max_busy=0.00005, host={"every": "1s"}).start()
    daemon.wait_until(lambda: any("max_busy" in row.value for row in daemon.rows("state", key="waits")))
    scheduled = len(daemon.rows("tasks"))

    with subprocess.Popen([SOAKD, "compare", "old", "new", "--config", daemon.config]) as compare:
        try:
            daemon.wait_for("tasks", 4, study="compare", tier="new", outcome="pass")
        finally:
            compare.kill()

    assert len(daemon.rows("tasks", study=None)) == scheduled
    assert f" {scheduled}/{scheduled} " in daemon.command("status").stdout


def first_wait(daemon, *command):
    arguments = [SOAKD, *command, "--config", daemon.config]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as process:
        try:
            return next(line for line in process.stderr if line.startswith("Waiting"))
        finally:
            process.kill()


def test_check_names_the_task_that_it_waits_for(daemon, scripted):
    done = threading.Event()
    server = scripted(reply=lambda asked: done.wait(60) and asked.prompt)
    one_canary(daemon, server).start().wait_until(lambda: server.calls)
    try:
        assert first_wait(daemon, "check") == "Waiting for a task of the schedule canary on small to end.\n"
    finally:
        done.set()


def test_a_study_says_that_the_server_is_busy(daemon, scripted):
    server = scripted("llama-server")
    server.busy = True
    one_canary(daemon, server).start()
    assert "the server of small, which is busy" in first_wait(daemon, "study", "layout", "--quick")
