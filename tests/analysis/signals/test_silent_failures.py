"""Faults that raise no error of their own, each beside a look-alike that must stay quiet."""

import pytest

from soakd.common.formatting import moment
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import ProcessSample
from tests.support.runs import DAY, GIB, HOUR, MIB, MINUTE, START, day, times

GARBAGE = {"outcome": "fail", "reason": "degenerate"}


def test_every_reply_turns_to_garbage(run):
    for n in range(45):
        run.task(START + n * MINUTE, **(GARBAGE if n >= 30 else {}))
    streak = run.judge().one("streak")
    assert (streak.state, streak.since) == ("degrading", START + 30 * MINUTE)
    assert f"all 15 replies since {moment(streak.since)} were degenerate" in streak.explanation


def test_what_ended_a_streak_is_named(run):
    for n in range(60):
        run.task(START + n * MINUTE, call={"cold": n == 45}, **(GARBAGE if 30 <= n < 45 else {}))
    streak = run.judge().one("streak")
    assert streak.state == "stable"
    assert "It ended when the model was loaded again" in streak.explanation


def test_a_model_that_is_wrong_at_random_has_no_streak(run):
    for n, ts in enumerate(times(30)):
        run.task(ts, item=f"c{n % 8}", outcome="fail" if run.random.random() < 0.3 else "pass")
    verdicts = run.judge()
    assert not verdicts.alarms
    assert "streak" not in {verdict.signal for verdict in verdicts}


def test_hard_items_in_a_row_are_no_streak(run):
    for n, ts in enumerate(times(5)):
        run.task(
            ts, schedule="mine", workload="prompts", item=f"p{n % 60}", outcome=["pass", "fail"][n % 60 >= 30]
        )
    assert not run.judge().alarms


def test_wrong_answers_in_a_row_are_a_streak(run):
    for n in range(120):
        run.task(START + n * MINUTE, item=f"c{n % 8}", outcome="pass" if n < 100 else "fail", reason="wrong")
    assert run.judge().one("streak").state == "degrading"


@pytest.mark.parametrize(
    ("reason", "says"),
    [("unreachable", "unreachable since"), ("timeout", "reachable but not generating since")],
)
def test_an_outage_is_degrading_while_it_lasts(run, reason, says):
    for ts in times(4):
        run.task(ts, **({"outcome": "error", "reason": reason} if ts >= day(3.9) else {}))
    availability = run.judge().one("availability")
    assert availability.state == "degrading"
    assert f"{says} {moment(availability.since)}" in availability.explanation


def test_a_tier_that_never_answered_is_an_outage(run):
    for ts in times(0.05):
        run.task(ts, outcome="error", reason="unreachable")
    assert run.judge().alarms == {("availability", None)}


def test_an_outage_that_is_over_is_told_but_is_not_drift(run):
    for ts in times(8):
        run.task(ts, **({"outcome": "error", "reason": "unreachable"} if day(6) <= ts < day(7.5) else {}))
    verdicts = run.judge()
    assert not verdicts.alarms
    assert "an outage, unreachable for 1.5 days" in verdicts.one("availability").explanation


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (EventKind.SERVER_VERSION_CHANGED, "Ollama 0.20.7 → 0.32.1"),
        (EventKind.DIGEST_CHANGED, "digest aa → bb"),
    ],
)
def test_errors_after_an_upgrade_are_shown_before_and_after(run, kind, message):
    for ts in times(8):
        fails = ts >= day(5) and run.random.random() < 0.4
        run.task(ts, **({"outcome": "error", "reason": "server_error"} if fails else {}))
    run.event(day(5), kind, "small", message)
    verdicts = run.judge()
    availability = verdicts.one("availability")
    assert verdicts.alarms == {("availability", None)}
    assert (availability.baseline, availability.current) == pytest.approx((1, 0.6), abs=0.07)
    assert "samples before" in availability.explanation
    assert f"Coincides with {message}" in availability.explanation


def test_a_harmless_upgrade_is_quiet(run):
    for ts in times(8):
        run.task(ts, **({"outcome": "error", "reason": "unreachable"} if ts == day(5) else {}))
    run.event(day(5), EventKind.SERVER_VERSION_CHANGED, "small", "Ollama 1 → 2")
    assert not run.judge().alarms


def reloading(run, every_s, *, other_tier=False, keep_alive_s=None):
    run.tier()
    run.tier("large")
    for n in range(61):
        run.task(
            START + n * every_s, call={"cold": True, "load_s": 8, "ttft_s": 8.5, "keep_alive_s": keep_alive_s}
        )
        if other_tier:
            run.task(START + (n + 0.5) * every_s, tier="large")
    return run.judge().one("reloads", subject="small")


@pytest.mark.parametrize(
    ("other_tier", "says"), [(False, "60 followed something else"), (True, "60 followed soakd's own switch")]
)
def test_reload_thrash_says_what_came_before_each_load(run, other_tier, says):
    reloads = reloading(run, 2 * MINUTE, other_tier=other_tier, keep_alive_s=300)
    assert reloads.state == "degrading"
    assert "30 times an hour" in reloads.explanation
    assert says in reloads.explanation


@pytest.mark.parametrize(
    ("keep_alive_s", "says"), [(60, "idle expiry"), (0, "idle expiry"), (None, "a pause")]
)
def test_a_short_keep_alive_is_not_thrash(run, keep_alive_s, says):
    reloads = reloading(run, 2 * MINUTE, keep_alive_s=keep_alive_s)
    assert reloads.state == "stable"
    assert f"60 followed {says}" in reloads.explanation
    assert "client" not in reloads.explanation


def test_a_long_keep_alive_makes_even_sparse_reloads_thrash(run):
    assert reloading(run, 10 * MINUTE, keep_alive_s=DAY).state == "degrading"


def test_reloads_after_pauses_that_the_model_used_to_outlast_are_thrash(run):
    for n in range(80):
        run.task(START + n * 2 * MINUTE, call={"cold": n >= 40})
    reloads = run.judge().one("reloads")
    assert (reloads.state, reloads.since) == ("degrading", START + 80 * MINUTE)


def test_a_model_that_expires_between_sparse_calls_is_not_thrashing(run):
    reloads = reloading(run, HOUR)
    assert reloads.state == "stable"
    assert "followed idle expiry" in reloads.explanation


@pytest.mark.parametrize(("fixed", "state"), [(False, "degrading"), (True, "stable")])
def test_truncation_names_the_counts_and_the_setting(run, fixed, state):
    run.tier()
    run.task(START, outcome="error", reason="truncated", call={"sent_tokens": 7900, "prompt_tokens": 2050})
    run.task(START + 60, call={"sent_tokens": 7900 if fixed else 100})
    truncation = run.judge().one("truncation")
    assert truncation.state == state
    assert "sent about 7,900 tokens, and the server read 2,050" in truncation.explanation
    assert ("OLLAMA_CONTEXT_LENGTH" in truncation.explanation) != fixed


@pytest.mark.parametrize("asleep_until", [day(5) - 60, day(4.5)], ids=["at once", "hours later"])
def test_a_model_falls_back_to_the_cpu_after_a_suspend(run, asleep_until):
    run.event(asleep_until, EventKind.SUSPENDED, "host", "a resume from 8 h of sleep")
    for ts in times(20):
        run.task(
            ts, call={"gpu_ratio": 1, "decode_tps": 40} if ts < day(5) else {"gpu_ratio": 0, "decode_tps": 4}
        )
    verdicts = run.judge()
    assert verdicts.alarms == {("gpu_share", None), ("decode", "canary/miss")}
    assert "fell from 100% to 0%" in verdicts.one("gpu_share").explanation
    assert "resume" in verdicts.one("gpu_share").explanation


@pytest.mark.parametrize(
    ("shown", "alarms"), [(169 * MIB, {("gpu_memory", None)}), (7 * GIB, set()), (None, set())]
)
def test_the_server_claims_a_gpu_that_the_driver_shows_empty(run, shown, alarms):
    for ts in times(1):
        run.add(ProcessSample(ts=ts, name="server", server_vram_bytes=7 * GIB))
        run.host(ts, gpu_used_bytes=7 * GIB if ts < START + DAY / 2 else shown)
    assert run.judge().alarms == alarms


@pytest.mark.parametrize(
    ("slow", "is_named"),
    [((0.5, 1), True), ((0, 0), False), ((0.5, 0.7), False), ((0.8, 1), False)],
    ids=["it fell off", "another program ended", "it recovered", "it slowed later"],
)
def test_a_model_that_falls_off_a_shared_gpu(run, slow, is_named):
    run.tier()
    for ts in times(1):
        run.add(ProcessSample(ts=ts, name="server", server_vram_bytes=5 * GIB))
        run.host(ts, gpu_used_bytes=(11 if ts < START + DAY / 2 else 6) * GIB)
        run.task(ts + 1, call={"decode_tps": 8 if slow[0] <= (ts - START) / DAY < slow[1] else 60})
    verdict = run.judge().one("gpu_memory")
    assert (verdict.state == "degrading", "fell by 5" in verdict.explanation) == (is_named, is_named)


def test_a_machine_with_no_gpu_is_quiet(run):
    for ts in times(4):
        run.task(ts, call={"gpu_ratio": 0, "decode_tps": 4})
        run.add(ProcessSample(ts=ts, name="server", server_vram_bytes=0))
    verdicts = run.judge()
    assert not verdicts.alarms
    assert not [verdict for verdict in verdicts if "gpu" in verdict.signal]
