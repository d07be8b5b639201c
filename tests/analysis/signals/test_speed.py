"""Slowdowns that people have met on long runs, each beside a look-alike that must stay quiet."""

import pytest

from soakd.common.formatting import moment
from soakd.storage.event_kinds import EventKind
from tests.support.runs import HOUR, START, day, times

CANARY_TTFT = ("ttft", "canary/miss")


def slow_from(run, onset, *, factor=1.4, days=8):
    for ts in times(days):
        run.task(ts, call={"ttft_s": 0.5 * (factor if ts >= onset else 1)})


def test_decoding_that_halves_and_stays_halved(run):
    for ts in times(8):
        run.task(ts, call={"decode_tps": 37 if ts < day(5) else 18})
    verdicts = run.judge()
    decode = verdicts.one("decode")
    assert verdicts.alarms == {("decode", "canary/miss")}
    assert decode.since == pytest.approx(day(5), abs=HOUR)
    assert "from 37 tok/s to 18 tok/s" in decode.explanation
    assert "has not recovered" in decode.explanation


@pytest.mark.parametrize("named", [True, False])
def test_a_shift_to_long_prompts_is_not_a_slowdown(run, named):
    for ts in times(8):
        run.task(ts)
        tokens = run.random.choice([20, 20, 20, 20, 1800] if ts < day(4) else [20, 1800, 1800, 1800, 1800])
        call = {"prompt_tokens": tokens, "ttft_s": 0.1 + tokens / 500, "decode_tps": 37 - tokens / 100}
        run.task(
            ts + 60, schedule="mine", workload="prompts", item=f"p{tokens}" if named else None, call=call
        )
    verdicts = run.judge()
    assert not verdicts.alarms
    assert verdicts.one("ttft", "mine").state == "stable"


def test_a_trial_of_minutes_gets_a_provisional_verdict(run):
    for n in range(300):
        run.task(START + n / 2, call={"ttft_s": 0.02 if n < 150 else 0.1})
        run.task(START + n / 2 + 0.2, tier="healthy", call={"ttft_s": 0.02})
    verdicts = run.judge()
    slow = verdicts.one("ttft", subject="small")
    assert (slow.state, slow.provisional) == ("degrading", True)
    assert {v.subject for v in verdicts if v.state == "degrading"} == {"small"}


def test_an_upgrade_is_named_and_the_probe_clears_the_host(run):
    run.tier()
    run.probes(8)
    slow_from(run, day(5), factor=1.38)
    run.event(day(2), EventKind.DIGEST_CHANGED, "small", "an old change")
    run.event(day(5), EventKind.DIGEST_CHANGED, "other", "another tier's change")
    run.event(day(5), EventKind.SERVER_VERSION_CHANGED, "small", "Ollama 0.24.0 → 0.31.7")
    ttft = run.judge().one("ttft")
    assert ttft.cause == "server"
    assert ttft.change == pytest.approx(0.38, abs=0.02)
    assert ttft.explanation.startswith(
        f"small: first token {ttft.change:.0%} slower since {moment(ttft.since)}."
    )
    assert "The host probe is unchanged." in ttft.explanation
    assert ttft.explanation.endswith("Coincides with Ollama 0.24.0 → 0.31.7.")


def test_an_upgrade_during_a_silence_is_named(run):
    for ts in [*times(4), *times(9, from_day=6)]:
        run.task(ts, call={"ttft_s": 0.5 if ts < day(5) else 0.9})
    run.event(day(4.2), EventKind.SERVER_VERSION_CHANGED, "small", "Ollama 1 → 2")
    assert "Coincides with Ollama 1 → 2" in run.judge().one("ttft").explanation


@pytest.mark.parametrize(
    ("probe_onset", "cause"), [(day(5), "host"), (day(0.0001), "server"), (day(11), None)], ids=str
)
def test_the_host_is_blamed_only_if_its_probe_slowed_at_the_same_time(run, probe_onset, cause):
    run.probes(14, lambda ts: 1.4 if ts >= probe_onset else 1)
    slow_from(run, day(5), days=14)
    assert run.judge().one("ttft").cause == cause


def test_nothing_is_blamed_without_a_control(run):
    slow_from(run, day(5))
    ttft = run.judge().one("ttft")
    assert (ttft.state, ttft.cause) == ("degrading", None)


def test_a_remote_tier_is_not_blamed_on_this_host(run):
    run.tier(local=False, watch=None)
    run.probes(8, lambda ts: 1.4 if ts >= day(5) else 1)
    run.event(day(5), EventKind.OOM_KILL, "host", "an OOM kill")
    slow_from(run, day(5))
    ttft = run.judge().one("ttft")
    assert ttft.cause == "server"
    assert "OOM" not in ttft.explanation


def test_swapping_that_began_with_the_slowdown_is_named(run):
    slow_from(run, day(5))
    for ts in times(8):
        run.host(ts, swap_in_bytes_per_s=2**21 * (ts >= day(5)), swap_out_bytes_per_s=0)
    assert "Coincides with swap traffic of 2.0 MiB/s" in run.judge().one("ttft").explanation


def test_one_schedule_slows_while_the_canary_does_not(run):
    for n, ts in enumerate(times(8)):
        run.task(ts)
        call = {"ttft_s": (1 + n % 7) * (1.5 if ts >= day(5) else 1)}
        run.task(ts + 60, schedule="mine", workload="prompts", item=f"p{n % 7}", call=call)
    verdicts = run.judge()
    assert verdicts.alarms == {("ttft", "mine")}
    assert verdicts.one("ttft", "mine").cause == "workload"


def cached_pairs(run, *, reports_tokens, hit_s, miss_s=lambda ts: 4):
    for ts in times(8):
        cached = 1999 if hit_s(ts) < 1 else 0
        call = {"prompt_tokens": 2000, "ttft_s": miss_s(ts), "cached_tokens": 0 if reports_tokens else None}
        run.task(ts, call=call)
        call |= {"ttft_s": hit_s(ts), "cached_tokens": cached if reports_tokens else None}
        run.task(ts + 5, arm="hit", call=call)
    return run.judge()


@pytest.mark.parametrize("reports_tokens", [True, False])
def test_lost_cache_reuse_is_not_called_a_slower_model(run, reports_tokens):
    run.event(day(5), EventKind.SERVER_VERSION_CHANGED, "small", "b100 → b200")
    verdicts = cached_pairs(run, reports_tokens=reports_tokens, hit_s=lambda ts: 0.05 if ts < day(5) else 4)
    reuse = verdicts.one("cache_reuse")
    assert verdicts.alarms == {("cache_reuse", "canary")}
    assert reuse.baseline > 0.97
    assert reuse.current < 0.05
    assert "cache reuse on canary fell from 99" in reuse.explanation
    assert "Coincides with b100 → b200" in reuse.explanation


@pytest.mark.parametrize("hit_s", [0.05, 4], ids=["a working cache", "no cache at all"])
@pytest.mark.parametrize("reports_tokens", [True, False])
def test_a_cache_that_never_changes_is_quiet(run, reports_tokens, hit_s):
    assert not cached_pairs(run, reports_tokens=reports_tokens, hit_s=lambda ts: hit_s).alarms


def test_a_delay_on_every_call_is_not_a_lost_cache(run):
    verdicts = cached_pairs(
        run,
        reports_tokens=False,
        hit_s=lambda ts: 0.05 + 8 * (ts >= day(5)),
        miss_s=lambda ts: 4 + 8 * (ts >= day(5)),
    )
    assert verdicts.alarms == {CANARY_TTFT, ("ttft", "canary/hit")}


def bursts(run, loaded):
    for ts in times(2):
        run.task(ts, call={"idle_s": 890, "decode_tps": 24, "cpu_mhz": 3400, "temperature_celsius": 55})
        run.task(ts + 5, arm="hit", call={"idle_s": 0.01} | loaded)
        run.host(ts + 400, cpu_mhz=400)
    return run.judge().one("under_load")


@pytest.mark.parametrize(
    ("sensors", "says"),
    [
        ({"cpu_mhz": 1200, "temperature_celsius": 95}, "is down 65% at 95 °C, which looks thermal."),
        ({"cpu_mhz": 1200, "temperature_celsius": 60}, "is down 65%, at a normal 60 °C."),
        ({"cpu_mhz": 1200}, "is down 65%; temperature is unavailable."),
        ({}, "over 192 spells."),
    ],
)
def test_slower_under_load_is_thermal_only_with_heat(run, sensors, says):
    verdict = bursts(run, {"decode_tps": 12} | sensors)
    assert verdict.state == "degrading"
    assert "slower under load, and recovers at rest" in verdict.explanation
    assert verdict.explanation.endswith(says)


def test_a_clock_that_is_low_only_when_idle_is_quiet(run):
    assert bursts(run, {"decode_tps": 24, "cpu_mhz": 3400}).state == "stable"


def converse(run, context_at):
    for n, ts in enumerate(times(8, HOUR / 2)):
        run.task(ts)
        call = {"prompt_tokens": context_at(n), "ttft_s": 0.1 + context_at(n) / 1000}
        run.task(ts + 60, schedule="chat", workload="conversation", item=f"turn-{n}", call=call)
    return run.judge()


def test_a_conversation_that_only_grows_is_blamed_on_its_context(run):
    verdicts = converse(run, lambda n: 500 + 40 * n)
    assert verdicts.alarms == {("context", "chat")}
    assert verdicts.one("context").cause == "context"


def test_a_conversation_that_is_compacted_is_quiet(run):
    assert not converse(run, lambda n: 500 + 40 * (n % 130)).alarms
