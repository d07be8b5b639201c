"""Leaks, caches, orphans and a host that runs out, each beside a look-alike that must stay quiet."""

import pytest

from soakd.storage.event_kinds import EventKind
from soakd.storage.records import Decision, ProcessSample, Runner, RunnerSample
from tests.support.runs import GIB, HOUR, MIB, MINUTE, START, day, times


def serve(run, held, *, minutes=240, start=START, runner_id=1, model="model-a", cache=None, free=8 * GIB):
    """One request and one sample a minute. `held` gives the runner's memory after so many requests."""
    run.tier()
    identity = {"id": runner_id, "identity": str(runner_id), "pid": 100 + runner_id}
    run.add(Runner(ts=start, name="server", model=model, prompt_cache_bytes=cache, **identity))
    for n in range(minutes):
        ts, memory = start + n * MINUTE, {"anon_bytes": 70 * MIB, "swap_bytes": 0} | held(n)
        run.task(ts)
        run.host(ts, mem_available_bytes=free, swap_total_bytes=0, swap_used_bytes=0)
        run.add(
            RunnerSample(ts=ts, runner_id=runner_id, **memory), ProcessSample(ts=ts, name="server", **memory)
        )


def leak(n):
    return {"swap_bytes": 230 * MIB + 8 * MIB * n}


def test_growth_is_not_put_down_to_soakds_requests_where_the_owner_calls_too(run):
    serve(run, leak)
    run.event(START + HOUR, "visited", "small", "soakd ended a visit.")
    memory = run.judge().one("memory")
    assert memory.detail.get("bytes_per_request") is None and "for each" not in memory.explanation


def test_a_leak_that_rss_does_not_show(run):
    serve(run, leak)
    memory = run.judge().one("memory")
    assert (memory.subject, memory.state) == ("server", "degrading")
    assert memory.detail["bytes_per_request"] == pytest.approx(8 * MIB, rel=0.02)
    assert memory.detail["bytes_per_hour"] == pytest.approx(480 * MIB, rel=0.02)
    assert memory.wall_earliest_ts <= START + 4 * HOUR + 1024 * MINUTE
    assert memory.wall_latest_ts >= START + 4 * HOUR + 900 * MINUTE
    for words in ("480 MiB an hour", "8.0 MiB for each", "RAM and swap run out between"):
        assert words in memory.explanation
    assert "A restart every" not in memory.explanation


def test_growth_that_levels_off_is_not_a_leak(run):
    serve(run, lambda n: leak(min(n, 60)))
    memory = run.judge().one("memory")
    assert (memory.state, memory.wall_earliest_ts) == ("stable", None)
    assert "grew, then levelled off" in memory.explanation


def test_a_rise_too_small_to_matter_is_not_called_steady(run):
    serve(run, lambda n: {"anon_bytes": 5 * GIB + n * MIB // 40}, minutes=4 * 24 * 60)
    memory = run.judge().one("memory")
    assert memory.state == "stable"
    assert "is growing slowly, by 36 MiB a day" in memory.explanation


def test_mapped_weights_being_paged_in_are_not_a_leak(run):
    serve(run, lambda n: {"file_bytes": 8 * MIB * n})
    assert run.judge().one("memory").state == "stable"


def test_a_prompt_cache_that_outgrows_the_host_is_growth_and_not_called_a_leak(run):
    serve(run, lambda n: {"anon_bytes": GIB + 40 * MIB * n}, minutes=140, cache=8 * GIB, free=GIB)
    memory = run.judge().one("memory")
    assert memory.state == "degrading"
    assert "memory growth" in memory.explanation
    assert "--cache-ram" in memory.explanation
    assert "leak" not in memory.explanation


def test_a_swap_to_a_larger_model_is_not_a_leak(run):
    serve(run, lambda n: {"anon_bytes": GIB})
    serve(run, lambda n: {"anon_bytes": 5 * GIB}, start=START + 4 * HOUR, runner_id=2, model="model-b")
    assert {v.series: v.state for v in run.judge() if v.signal == "memory"} == {
        "model-a": "stable",
        "model-b": "stable",
    }


def test_short_lifetimes_are_not_judged(run):
    for n in range(40):
        serve(run, leak, minutes=5, start=START + n * HOUR, runner_id=n + 1)
    memory = run.judge().one("memory")
    assert memory.state == "too_early"
    assert "lifetimes are too short to judge" in memory.explanation


def test_a_fresh_restart_does_not_hide_a_leak(run):
    for n, minutes in enumerate((240, 240, 3)):
        serve(run, leak, minutes=minutes, start=START + n * 4 * HOUR, runner_id=n + 1)
    memory = run.judge().one("memory")
    assert (memory.state, memory.wall_earliest_ts) == ("degrading", None)
    assert "restored memory" in memory.explanation


def test_the_server_leaks_while_its_runner_is_steady(run):
    serve(run, lambda n: {"anon_bytes": GIB})
    for record in run.records:
        if isinstance(record, ProcessSample):
            record.anon_bytes += 100 * MIB + int(record.ts - START) * 100_000
    assert run.judge().alarms == {("memory", "rest of the tree")}


def test_a_tree_with_no_runners_is_judged_between_its_restarts(run):
    for n, ts in enumerate(times(4, 5 * MINUTE)):
        run.add(ProcessSample(ts=ts, name="server", anon_bytes=GIB + 4 * MIB * (n % 576)))
    memory = run.judge().one("memory")
    assert memory.detail["bytes_per_hour"] == pytest.approx(48 * MIB, rel=0.02)


def test_a_rebaseline_forgets_earlier_growth(run):
    serve(run, leak)
    run.add(Decision(ts=day(1), subject="server", decision="known", rebaseline=True))
    assert not run.judge().alarms


def with_models(run, loaded_at):
    serve(run, lambda n: {"anon_bytes": 4 * GIB}, minutes=30)
    for n, sample in enumerate(record for record in run.records if isinstance(record, ProcessSample)):
        sample.runners, sample.loaded_models = 1, loaded_at(n)
    return run.judge()


def test_a_runner_outlives_its_model(run):
    orphans = with_models(run, lambda n: int(n < 20)).one("orphans")
    assert (orphans.state, orphans.since) == ("degrading", START + 20 * MINUTE)
    assert "PID 101 (29 min old, holding 4.0 GiB)" in orphans.explanation


@pytest.mark.parametrize(
    "loaded_at",
    [lambda n: int(n != 29), lambda n: None, lambda n: int(n < 10 or n > 25)],
    ids=["for one sample", "a server that lists no models", "it went away"],
)
def test_a_passing_or_unknown_mismatch_is_no_orphan(run, loaded_at):
    assert not with_models(run, loaded_at).alarms


def test_memory_that_a_kill_has_just_freed_is_available_now(run):
    for n in range(60):
        run.host(START + n * MINUTE, mem_available_bytes=(2 if n < 58 else 14) * GIB)
    assert "Now 14 GiB is available" in run.judge().one("pressure").explanation


@pytest.mark.parametrize("has_pressure_files", [True, False])
def test_swap_and_zram_fill(run, has_pressure_files):
    for ts in times(4, 2 * MINUTE):
        ramp = max(0, (ts - day(3.8)) / (day(4) - day(3.8)))
        stored = int(ramp * 4 * GIB)
        run.host(
            ts,
            mem_total_bytes=8 * GIB,
            mem_available_bytes=int(run.noisy(1330 * MIB - ramp * 1070 * MIB, 0.01)),
            swap_total_bytes=4 * GIB,
            swap_used_bytes=stored,
            swap_in_bytes_per_s=int(ramp * 20 * MIB),
            swap_out_bytes_per_s=int(ramp * 20 * MIB),
            zram_stored_bytes=stored,
            zram_ram_bytes=stored // 4,
            memory_stall_ratio=0 if has_pressure_files else None,
        )
    run.event(day(4), EventKind.OOM_KILL, "host", "the kernel killed a process")
    run.event(day(4), EventKind.STALLED, "soakd", "no turn for 240 s")
    run.task(day(4), outcome="skipped", reason="low_memory")
    pressure = run.judge().one("pressure")
    assert pressure.state == "degrading"
    for words in (
        "zram holds 4.0 GiB in 1,0",
        "1 OOM kill",
        "1 soakd stall",
        "skipped 1 task for lack of memory",
    ):
        assert words in pressure.explanation


@pytest.mark.parametrize(
    "extras",
    [{}, {"zram_stored_bytes": 7 * GIB, "zram_ram_bytes": 2 * GIB, "memory_stall_ratio": 0}],
    ids=str,
)
def test_full_swap_with_no_traffic_and_ample_memory_is_quiet(run, extras):
    for ts in times(4):
        swap = {
            "swap_total_bytes": 8 * GIB,
            "swap_used_bytes": int(7.2 * GIB * min(1, (ts - START) / 200_000)),
        }
        run.host(ts, swap_in_bytes_per_s=0, swap_out_bytes_per_s=0, **swap, **extras)
    assert run.judge().one("pressure").state == "stable"


def test_a_long_run_is_thinned_without_losing_its_leak_or_its_latest_samples(run, monkeypatch):
    monkeypatch.setattr("soakd.storage.history._RECENT_SAMPLES", 100)
    serve(run, leak, minutes=1200)
    trees = run.history().trees
    assert len(trees) == 201
    assert list(trees.ts[-100:]) == [START + n * MINUTE for n in range(1100, 1200)]
    assert run.judge().one("memory").detail["bytes_per_request"] == pytest.approx(8 * MIB, rel=0.02)
