import json
from datetime import UTC, datetime

import pytest

from soakd.common.units import HOUR, MINUTE
from soakd.daemon.config.tier import Price
from soakd.daemon.execution.cost import Cost, energy_cost, token_cost, worst_case_usd
from soakd.daemon.providers.chat import Message, Reply, Request
from tests.support.daemon_configs import canary, one_canary, prompts, tier
from tests.support.scripted import Raw

PRICE = {"input": 2.0, "cached": 0.5, "output": 8.0}
REQUEST = Request([Message("user", "one two three")], 100)


def test_fresh_cached_and_output_tokens_have_their_own_prices():
    reply = Reply(accepted=True, prompt_tokens=1000, cached_tokens=800, output_tokens=50)
    assert token_cost(Price(**PRICE), REQUEST, reply) == Cost(pytest.approx(1200e-6), "tokens")
    assert token_cost(Price(input=2, output=8), REQUEST, reply).usd == pytest.approx(2400e-6)


def test_counts_that_the_server_left_out_are_an_estimate_and_a_refusal_is_free():
    cut_short = Reply(accepted=True, text="four five")
    assert token_cost(Price(**PRICE), REQUEST, cut_short) == Cost(pytest.approx(22e-6), "estimated_tokens")
    assert token_cost(Price(**PRICE), REQUEST, Reply()).usd == 0


def test_measured_energy_goes_before_estimated_watts():
    price = Price(watts=40, per_kwh=0.25)
    assert energy_cost(price, HOUR, None) == Cost(pytest.approx(0.01), "estimated_watts")
    assert energy_cost(price, HOUR, 3.6e6) == Cost(pytest.approx(0.25), "measured_energy")
    assert energy_cost(Price(per_kwh=0.25), HOUR, None) is None


def test_the_worst_case_is_a_token_a_byte_and_the_whole_cap():
    request = Request([Message("user", "語" * 100)], 100)
    assert worst_case_usd(Price(**PRICE), request) >= (300 * 2 + 100 * 8) / 1e6


def test_each_task_has_its_cost_and_basis_and_failures_count(daemon, scripted):
    def right_every_other_time(asked):
        return asked.prompt if asked.number % 2 else "wrong"

    tiers = {
        "paid": tier(scripted("anthropic", reply=right_every_other_time), price=PRICE),
        "watts": tier(scripted(), price={"watts": 36, "per_kwh": 0.25}),
        "free": tier(scripted(), price=0),
        "unknown": tier(scripted()),
    }
    schedules = {"mine": prompts(daemon, list("abcd"), *tiers, batch=4, every="1h")}
    daemon.configure(host={"root": "."}, tiers=tiers, schedules=schedules).start().wait_for("tasks", 16)

    paid = daemon.rows("tasks", tier="paid")
    for task, call in zip(paid, daemon.rows("calls", tier="paid"), strict=True):
        usd = (
            2 * (call.prompt_tokens - call.cached_tokens) + 0.5 * call.cached_tokens + 8 * call.output_tokens
        )
        assert (task.cost_usd, task.cost_basis) == (pytest.approx(usd / 1e6), "tokens")
        assert call.cost_usd == task.cost_usd
    for task in daemon.rows("tasks", tier="watts"):
        assert (task.cost_usd, task.cost_basis) == (
            pytest.approx(task.duration_s * 2.5e-6),
            "estimated_watts",
        )
    assert {task.cost_usd for task in daemon.rows("tasks", tier="free")} == {0}
    assert {task.cost_usd for task in daemon.rows("tasks", tier="unknown")} == {None}
    (economics,) = daemon.sql("SELECT * FROM tier_economics WHERE tier = 'paid'")
    assert pytest.approx(sum(task.cost_usd for task in paid) / 2, rel=0.01) == economics.cost_per_pass_usd


def test_energy_is_measured_where_the_counter_can_be_read(daemon, scripted, tmp_path):
    (package := tmp_path / "sys/class/powercap/intel-rapl:0").mkdir(parents=True)
    for name, value in {"name": "package-0", "energy_uj": 0, "max_energy_range_uj": 10**12}.items():
        (package / name).write_text(f"{value}\n")

    def burn_36_joules(asked):
        (package / "energy_uj").write_text(f"{36_000_000 * asked.number}\n")
        return asked.prompt

    limits = {"price": {"watts": 999, "per_kwh": 0.25}}
    one_canary(daemon, scripted(reply=burn_36_joules), limits=limits, host={"root": "."}).start()
    task = daemon.wait_for("tasks")[0]
    assert (task.energy_joules, task.cost_basis) == (pytest.approx(36), "measured_energy")
    assert task.cost_usd == pytest.approx(2.5e-6)


def spent(daemon):
    return daemon.sql("SELECT total(cost_usd) AS usd FROM tasks")[0].usd


def test_the_budget_holds_across_schedules_restarts_and_clock_steps_and_renews_daily(daemon, scripted):
    server = scripted("anthropic")
    daemon.clock.set(datetime(2027, 1, 5, 12, tzinfo=UTC))
    tiers = {"cloud": tier(server, price=PRICE, daily_budget=0.005)}
    daemon.configure(tiers=tiers, schedules={name: canary("cloud") for name in "ab"}).start()
    daemon.wait_for("tasks", 4, outcome="skipped", reason="budget")
    calls = len(server.calls)
    assert 0.003 < spent(daemon) <= 0.005

    daemon.kill()
    daemon.start().wait_for("tasks", len(daemon.rows("tasks")) + 4)
    assert len(server.calls) == calls
    assert len(daemon.rows("events", kind="budget_spent")) == 1

    daemon.clock.step(13 * HOUR)
    daemon.wait_for("events", 2, kind="budget_spent")
    assert 0.006 < spent(daemon) <= 0.01

    calls = len(server.calls)
    daemon.clock.step(-13 * HOUR)
    daemon.wait_for("tasks", len(daemon.rows("tasks")) + 4)
    assert len(server.calls) == calls


def test_a_call_cut_off_by_a_crash_is_charged_at_its_worst_case(daemon, scripted):
    server = scripted("anthropic", fault="hang")
    daemon.clock.set(datetime(2027, 1, 5, 12, tzinfo=UTC))
    one_canary(daemon, server, limits={"price": PRICE, "daily_budget": 0.002}).start()
    daemon.wait_until(lambda: server.calls)
    daemon.kill()
    daemon.start().wait_for("tasks", reason="budget")
    assert len(server.calls) == 1


def test_a_429_for_throttling_waits_as_long_as_it_is_told(daemon, scripted):
    throttled = Raw([{"error": {"type": "rate_limit_error"}}], 429, {"retry-after": "300"})
    server = scripted("anthropic", reply=lambda asked: throttled if asked.number == 1 else asked.prompt)
    one_canary(daemon, server, every="5s", limits={"price": PRICE, "daily_budget": 1}).start()
    daemon.run_for(6 * MINUTE)
    refused, second, *_ = daemon.rows("tasks")
    assert (refused.outcome, refused.reason, refused.cost_usd) == ("error", "rate_limited", 0)
    assert second.outcome == "pass" and second.ts - refused.ts >= 300
    assert not daemon.rows("events", subject="small")


def test_a_429_for_exhausted_credit_stops_the_tier_until_a_reload(daemon, scripted):
    server = scripted("openai", reply=Raw([{"error": {"type": "insufficient_quota"}}], 429))
    one_canary(daemon, server, every="5s").start().run_for(15 * MINUTE)
    assert [task.reason for task in daemon.rows("tasks")] == ["no_credit"]
    (event,) = daemon.rows("events", kind="credit_exhausted")
    assert "No credit left" in event.message and daemon.logged("credit_exhausted")

    server.reply = lambda asked: asked.prompt
    daemon.reload()
    daemon.wait_for("tasks", outcome="pass")


def test_keys_reach_the_server_and_nothing_else(daemon, scripted, tmp_path_factory):
    keys = {"from-environment": "sk-first-0123456789", "from-credential": "sk-second-0123456789"}
    credentials = tmp_path_factory.mktemp("credentials")
    (credentials / "SECOND_KEY").write_text(keys["from-credential"] + "\n")
    daemon.environment |= {"FIRST_KEY": keys["from-environment"], "CREDENTIALS_DIRECTORY": str(credentials)}

    def blab(asked):
        said = json.dumps(asked.headers)
        return Raw([{"error": said}], 500) if asked.number % 2 else said

    tiers = {
        name: tier(scripted(kind, key=keys[name], reply=blab), api_key_env=variable)
        for name, kind, variable in zip(
            keys, ("openai", "anthropic"), ("FIRST_KEY", "SECOND_KEY"), strict=True
        )
    }
    daemon.configure(tiers=tiers, schedules={"mine": prompts(daemon, ["hello"], *tiers)}).start()
    for name in tiers:
        daemon.wait_for("tasks", 2, tier=name, outcome="fail")
    written = daemon.scrape().encode()
    daemon.kill()
    written += b"".join(file.read_bytes() for file in daemon.folder.rglob("*") if file.is_file())
    assert b"[redacted]" in written
    assert not any(key.encode() in written for key in keys.values())


def test_a_missing_key_is_refused_at_the_start(daemon, scripted):
    one_canary(daemon, scripted(), limits={"api_key_env": "ABSENT_KEY"}).spawn()
    assert daemon.wait() == 1
    assert "tiers.small.api_key_env" in daemon.output and "ABSENT_KEY is not set" in daemon.output
    assert not daemon.database.exists()
