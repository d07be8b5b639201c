"""What piles up, loops or vanishes, in a trial of seconds and in a run of days, beside healthy twins."""

import numpy as np
import pytest

from soakd.analysis import judge_lifetime
from soakd.analysis.signals import judge_history
from soakd.storage.history import FolderSamples, HostSamples, Trees
from soakd.storage.records import Event, ProcessSample, Runner, RunnerSample
from tests.support import healthy_resources
from tests.support.healthy_resources import history, table
from tests.support.runs import DAY, GIB, HOUR, MIB, START, times

RAMP = np.linspace(0, 1, 200)
at_both_paces = pytest.mark.parametrize("span_s", [40, 4 * DAY])


def degrading(**tables):
    found = judge_history(history(**tables)).findings
    for each in found:
        assert each.summary
        assert all(each.notes)
    return {each.signal: each for each in found if each.state == "degrading"}


def tree(span_s, **columns):
    return table(Trees, RAMP * span_s, **{"processes": 1, "restarts": 0} | columns)


@pytest.mark.parametrize("kind", healthy_resources.KINDS)
def test_healthy_months_are_quiet(kind):
    for seed in range(3):
        month = healthy_resources.KINDS[kind](np.random.default_rng(seed))
        assert healthy_resources.alarms(month, range(30, 720, 61)) == []


@at_both_paces
@pytest.mark.parametrize("signal", ["descriptors", "threads", "processes"])
def test_a_count_that_climbs_with_no_limit_known(span_s, signal):
    assert degrading(trees=tree(span_s, **{signal: 20 + 400 * RAMP})).keys() == {signal}
    assert not degrading(trees=tree(span_s, **{signal: 20 + 400 * (RAMP > 0.5)}))


@at_both_paces
def test_descriptors_get_a_time_to_their_limit(span_s):
    rows = tree(span_s, nearest_descriptors=24 + 800 * RAMP, descriptor_limit=1024)
    found = degrading(trees=rows)["descriptors"]
    assert found.wall.expected - START == pytest.approx(1.25 * span_s, rel=0.02)
    assert "LimitNOFILE" in found.advice


def test_a_warm_up_that_runs_into_a_busy_spell_is_no_leak():
    assert not degrading(trees=tree(DAY * 0.6, descriptors=25 + 110 * RAMP, threads=14 + 60 * RAMP))
    leaking = {"descriptors", "threads"}
    assert (
        degrading(trees=tree(DAY * 0.6, descriptors=25 + 250 * RAMP, threads=14 + 130 * RAMP)).keys()
        == leaking
    )
    assert (
        degrading(trees=tree(DAY * 1.5, descriptors=25 + 110 * RAMP, threads=14 + 60 * RAMP)).keys()
        == leaking
    )


@pytest.mark.parametrize(("left_gib", "signals"), [(20, {"disk"}), (50, set())])
def test_a_disk_is_a_fault_within_two_weeks_of_filling(left_gib, signals):
    free = GIB * (left_gib + 40 * (1 - RAMP))
    assert degrading(host=table(HostSamples, RAMP * 20 * DAY, disk_free_bytes=free)).keys() == signals


def test_a_limit_that_is_all_but_reached_needs_no_trend():
    found = degrading(trees=tree(DAY, nearest_descriptors=1000, descriptor_limit=1024))
    assert found["descriptors"].advice.startswith("Raise")
    assert degrading(trees=tree(DAY, threads=8, cgroup_tasks=98, cgroup_task_limit=100)).keys() == {"threads"}


@at_both_paces
@pytest.mark.parametrize("full_at", [1.1, 0.7])
def test_gpu_memory_that_creeps_to_the_top(span_s, full_at):
    def card(used):
        return table(
            HostSamples, RAMP * span_s, gpu_bytes=used, gpu_used_bytes=used, gpu_total_bytes=16 * GIB
        )

    found = degrading(host=card(GIB * (10 + 5.8 * np.minimum(1, RAMP / full_at))))["gpu_growth"]
    assert (found.wall.limit, found.advice) == ("gpu", "Restart the model server now")
    assert not degrading(host=card(GIB * (1 + 14.8 * (RAMP > 0.3))))


@at_both_paces
def test_a_log_that_grows_and_one_that_rotates(span_s):
    def folder(size):
        return table(FolderSamples, RAMP * span_s, size_bytes=size, files=1, scan_s=0.001)

    assert degrading(folders=folder(20 * GIB * RAMP)).keys() == {"folder_size"}
    assert not degrading(folders=folder(3 * GIB * (RAMP * 3.9 % 1)))


def test_a_folder_that_swells_slows_and_fills_its_own_disk():
    columns = {"files": 2e5 * RAMP, "scan_s": 0.1 + 4 * RAMP, "disk_free_bytes": GIB * (50 - 40 * RAMP)}
    found = degrading(folders=table(FolderSamples, RAMP * 4 * DAY, **columns))
    assert found.keys() == {"folder_files", "folder_scan", "disk"}
    assert found["disk"].wall.expected - START == pytest.approx(5 * DAY, rel=0.03)


@at_both_paces
def test_a_restart_loop_and_a_process_that_is_gone(span_s):
    elapsed = np.linspace(0, span_s, 2000)
    number = np.arange(2000)

    def signals(**columns):
        return degrading(trees=table(Trees, elapsed, **{"processes": 1, "restarts": 0} | columns)).keys()

    assert signals(restarts=(number > 1900) & (number % 10 == 0)) == {"restarts"}
    assert signals(processes=number < 1500) == {"running"}
    assert not signals(restarts=number % 330 == 329)
    assert not signals(processes=number % 400 < 100)
    assert not signals(processes=0)


def test_the_wall_is_the_cgroup_and_the_advice_fits_the_time_left():
    def leak(limit):
        held = GIB * (3 + 4 * RAMP)
        rows = tree(4 * DAY, held_bytes=held, cgroup_bytes=held, cgroup_limit_bytes=limit)
        host = table(HostSamples, RAMP * 4 * DAY, available_bytes=100 * GIB, total_bytes=128 * GIB)
        return next(f for f in judge_history(history(trees=rows, host=host)).findings if f.signal == "memory")

    assert "cgroup's memory limit of 9.6 GiB" in " ".join(leak(9.6 * GIB).notes)
    assert leak(9.6 * GIB).advice.startswith("Restart it now")
    assert leak(40 * GIB).advice.startswith("Restart it every")
    assert leak(400 * GIB).wall.limit == "host"


@pytest.mark.parametrize("mib_a_day", [54, 167])
@pytest.mark.parametrize("warm_up", [0, 4 * GIB])
def test_slow_growth_is_told_with_its_rate(mib_a_day, warm_up):
    elapsed = np.arange(0, 4 * DAY, 300.0)
    slow = judge_lifetime(elapsed, 8 * GIB + warm_up * (elapsed > 5 * HOUR) + mib_a_day * MIB * elapsed / DAY)
    assert (slow.growth, 24 * slow.bytes_per_hour / MIB) == (
        "growing_slowly",
        pytest.approx(mib_a_day, rel=0.05),
    )


def test_a_leak_is_still_seen_when_older_samples_are_thinned():
    elapsed = np.concatenate([np.arange(0, 26 * DAY, 330.0), np.arange(26 * DAY, 30 * DAY, 30.0)])
    assert judge_lifetime(elapsed, 5 * GIB + 60 * MIB * elapsed / DAY).growth == "growing"


def test_an_old_leak_does_not_turn_stable():
    host = table(HostSamples, RAMP * 20 * DAY, available_bytes=8 * GIB, total_bytes=16 * GIB)
    assert degrading(trees=tree(4 * DAY, held_bytes=GIB * (1 + RAMP)), host=host).keys() == {"memory"}


def test_a_swapped_model_is_no_cache_and_no_hash(run):
    run.add(Runner(id=1, ts=START, name="server", identity="1", pid=1, model="sha256-1b50a2c3d4e5f6"))
    for n, ts in enumerate(times(2)):
        held = GIB if n < 50 else 5 * GIB
        run.add(
            RunnerSample(ts=ts, runner_id=1, anon_bytes=held),
            ProcessSample(ts=ts, name="server", anon_bytes=held),
        )
    memory = run.judge().one("memory")
    assert memory.series == "another model (1b50a2c3)"
    assert "cache" not in memory.explanation


@pytest.mark.parametrize(
    ("available", "kills", "alarms"), [(195 * MIB, 0, True), (4 * GIB, 1, True), (4 * GIB, 0, False)]
)
def test_a_young_host_that_runs_out_of_memory(available, kills, alarms):
    host = table(HostSamples, [0, 30], available_bytes=available, total_bytes=8 * GIB)
    found = degrading(
        host=host, events=[Event(ts=START + 30, kind="oom_kill", subject="host", message="")] * kills
    )
    assert [each.is_confirmed for each in found.values()] == [True] * alarms
