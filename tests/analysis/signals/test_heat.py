"""Heat: what the GPUs report, when it is an incident, and when it is the cause of a slowdown."""

import pytest

from soakd.analysis import problems
from soakd.analysis.signals import judge_history
from soakd.daemon.samplers import gpu
from tests.support.runs import Run, day, times
from tests.support.scripted_host import Host

COOL = {"temperature_celsius": 60.0, "throttles": 0, "gpu_temperature_celsius": 60.0, "hot_gpus": 0}
HOT_GPU = {"gpu_temperature_celsius": 88.0, "hot_gpus": 1}


def incidents(tmp_path, after, *, before=None, slower=1.0, gpu_ratio=1.0, one_in=1):
    run = Run(tmp_path)
    run.tier()
    run.probes(10)
    for number, ts in enumerate(times(10, 600)):
        is_after = ts >= day(6)
        run.host(ts + 1, **COOL | ((after if is_after else before or {}) if number % one_in == 0 else {}))
        if number % 6 == 0:
            run.task(
                ts, call={"ttft_s": run.noisy(0.5 * (slower if is_after else 1)), "gpu_ratio": gpu_ratio}
            )
    found = [each for each in judge_history(run.history()).findings if each.state == "degrading"]
    groups = problems.group(run.history(), found)
    return [[(each.signal, each.cause) for each in group.findings] for group in groups], found


@pytest.mark.parametrize(
    ("after", "part"),
    [
        (HOT_GPU, "GPU"),
        ({"throttles": 12}, "CPU"),
        ({"throttles": None, "temperature_celsius": 95.0}, "CPU"),
        ({"temperature_celsius": 95.0}, None),  # its own count says that it is not held back
    ],
)
def test_a_part_that_stays_at_its_limit_is_an_incident(tmp_path, after, part):
    _, found = incidents(tmp_path, after)
    assert [(each.series, each.drift.since) for each in found] == [(part, day(6) + 1)] * bool(part)
    for each in found:
        assert each.summary.startswith(f"heat has held the {part} back since")
        assert each.notes[0] == "It was at its limit in all 576 samples since then"


@pytest.mark.parametrize(
    ("story", "told"),
    [
        ({"slower": 2}, [[("heat", "heat"), ("ttft", "heat")]]),
        ({"slower": 2, "one_in": 6}, [[("heat", "heat"), ("ttft", "heat")]]),  # it cools between tasks
        ({"one_in": 6}, []),
        ({"slower": 2, "before": HOT_GPU}, [[("heat", "heat")], [("ttft", "server")]]),
        ({"slower": 2, "gpu_ratio": 0.0}, [[("heat", "heat")], [("ttft", "server")]]),
    ],
)
def test_a_slowdown_is_put_down_to_a_gpu_that_became_hot_under_it(tmp_path, story, told):
    groups, found = incidents(tmp_path, HOT_GPU, **story)
    assert groups == told
    assert all(("fans" in each.advice) == (each.cause == "heat") for each in found)


AMD = "sys/class/drm/card0/device"


@pytest.mark.parametrize(
    ("printed", "junction", "celsius", "hot"),
    [
        ("1, 8192, 71, Not Active, Not Active", None, 71, 0),
        ("1, 8192, 71, Not Active, Not Active\n1, 8192, 88, Active, Not Active", None, 88, 1),
        ("[N/A], [N/A], 90, [N/A], Active", None, 90, 1),
        ("1, 8192, [N/A], [N/A], [N/A]", None, None, None),
        ("", 95_000, 95, 0),
        ("", 109_000, 109, 1),
        ("", None, None, None),
    ],
)
def test_what_the_cards_report(tmp_path, monkeypatch, printed, junction, celsius, hot):
    sensors = {"temp1_input": 70_000, "temp2_input": junction, "temp2_crit": 110_000} if junction else {}
    Host(tmp_path).write({f"{AMD}/hwmon/hwmon3/{name}": value for name, value in sensors.items()})
    monkeypatch.setattr(gpu, "_nvidia_smi", lambda: printed)
    reading = gpu.Gpu(tmp_path).read()
    assert (reading["gpu_temperature_celsius"], reading["hot_gpus"]) == (celsius, hot)
