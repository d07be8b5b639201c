import asyncio
from itertools import groupby, pairwise

from soakd.daemon.execution.machine.leases import LeaseQueue
from tests.support.daemon_configs import canary, prompts, tier


async def order_of_admission(*waiters):
    """They queue in this order, behind a holder that uses the model `loaded`."""
    turnstile, order = LeaseQueue(), []

    async def take(owner, model=None, urgent=False, times=1):
        for _ in range(times):
            await turnstile.acquire(owner, model, urgent=urgent)
            order.append(owner)
            await asyncio.sleep(0)
            turnstile.release()

    await turnstile.acquire("holder", "loaded")
    tasks = [asyncio.create_task(take(*waiter)) for waiter in waiters]
    await asyncio.sleep(0)
    turnstile.release()
    await asyncio.gather(*tasks)
    return order


async def test_urgent_work_goes_first_and_then_the_loaded_model():
    order = await order_of_admission(("swap", "other"), ("same", "loaded"), ("canary", "loaded", True))
    assert order == ["canary", "same", "swap"]


async def test_two_urgent_owners_cannot_starve_a_third():
    order = await order_of_admission(("patient", "other"), ("a", None, True, 5), ("b", None, True, 5))
    assert order.index("patient") == 2


async def test_a_waiter_cancelled_as_it_is_admitted_passes_the_turn_on():
    turnstile = LeaseQueue()
    await turnstile.acquire("holder")
    first, second = (asyncio.create_task(turnstile.acquire(name)) for name in "ab")
    await asyncio.sleep(0)
    turnstile.release()
    first.cancel()
    await asyncio.wait_for(second, 60)
    assert first.cancelled()


def overlap(first, second):
    return any(a.received < b.first_token and b.received < a.first_token for a in first for b in second)


def test_tiers_on_one_machine_take_turns_and_others_run_beside_them(daemon, scripted):
    servers = {name: scripted("anthropic", first_token_s=0.1, parallel=True) for name in ("a", "b", "far")}
    tiers = {name: tier(server) for name, server in servers.items()}
    tiers["far"]["machine"] = "another"
    daemon.configure(tiers=tiers, schedules={"canary": canary(*tiers)}).start()
    for name in tiers:
        daemon.wait_for("tasks", 4, tier=name, outcome="pass")
    daemon.stop()

    a, b, far = ([call for call in server.calls if call.first_token] for server in servers.values())
    assert not overlap(a, b)
    assert overlap(a + b, far)
    # The wait for a turn is not latency.
    waited = daemon.sql("SELECT max(queue_s) AS s FROM tasks WHERE tier != 'far'")[0].s
    assert waited > 0.05 > daemon.sql("SELECT min(queue_s) AS s FROM tasks WHERE tier = 'far'")[0].s


def test_rounds_that_are_due_together_are_grouped_by_model(daemon, scripted):
    server = daemon.share_clock_with(scripted(models=["one", "two"], max_loaded=1, load_s=8))
    tiers = {name: tier(server, model=name) for name in server.models}
    schedules = {name: prompts(daemon, ["x", "y"], *tiers, every="1h", batch=2) for name in "abc"}
    daemon.configure(tiers=tiers, schedules=schedules).start().wait_for("tasks", 12, outcome="pass")
    assert [model for model, _ in groupby(call.model for call in server.calls)] == server.loads
    assert sorted(server.loads) == ["one", "two"]


def test_a_due_canary_goes_between_the_calls_of_a_long_round(daemon, scripted):
    server = daemon.share_clock_with(scripted("anthropic", first_token_s=20))
    schedules = {
        "long": prompts(daemon, list("abcdefghij"), "small", every="1h", batch=10),
        "canary": canary("small", every="1m"),
    }
    daemon.configure(tiers={"small": tier(server)}, schedules=schedules).start()
    daemon.wait_for("tasks", 10, schedule="long")
    canaries = daemon.rows("tasks", schedule="canary")
    assert len(canaries) >= 4
    assert all(later.ts - earlier.ts < 60 + 25 for earlier, later in pairwise(canaries))
