"""A CPU or a GPU that heat holds back. The probe uses no GPU, so a hot one would pass for a slow server."""

from collections.abc import Iterator

import numpy as np

from soakd.analysis.judging import cause
from soakd.analysis.judging.chart import Chart
from soakd.analysis.judging.finding import Finding, some_of, without_baseline
from soakd.analysis.judging.like_for_like import HOST, TierHistory, baseline_start
from soakd.analysis.judging.look import Look
from soakd.analysis.judging.signal import Signal
from soakd.analysis.stats.arrays import latest
from soakd.common import formatting as say
from soakd.common.units import DAY
from soakd.storage import series as sources
from soakd.storage.columns import Flags, Floats

HEAT = Signal(
    name="heat",
    subject="host",
    degrading_when="the CPU or a GPU stays at its temperature limit, or heat has slowed a tier",
    columns="host_samples.temperature_celsius host_samples.throttles "
    "host_samples.gpu_temperature_celsius host_samples.hot_gpus",
    noun="heat",
    advice="Check this machine's fans and vents, and give it cooler air or a lower power limit",
    explains=lambda own, other: other.cause == "heat" or (own.series == "CPU" and other.cause == "host"),
    rank=125,
    is_seen_directly=True,
    charts=(
        Chart(
            title="temperature",
            unit="°C",
            source=sources.HOST,
            lines={"CPU": "temperature_celsius", "GPU": "gpu_temperature_celsius"},
        ),
    ),
)
SIGNALS: tuple[Signal, ...] = (HEAT,)

_USUAL_CPU_LIMIT_CELSIUS = 94  # AMD's count no throttling, and most of them stop at 95
_LASTING_SAMPLES, _MOSTLY = 40, 0.7
_FEWEST_SAMPLES, _FEWEST_IF_ALL_HOT, _NOTABLE_RISE = 5, 2, 0.3


def findings(look: Look) -> Iterator[Finding]:
    rows = look.history.host.between(baseline_start(look.history, HOST))
    cpu_celsius, throttles = rows.column("temperature_celsius"), rows.column("throttles")
    is_cpu_hot = np.where(np.isnan(cpu_celsius), np.nan, cpu_celsius >= _USUAL_CPU_LIMIT_CELSIUS)
    for part, marks, celsius in (
        ("CPU", np.where(np.isnan(throttles), is_cpu_hot, throttles), cpu_celsius),
        ("GPU", rows.column("hot_gpus"), rows.column("gpu_temperature_celsius")),
    ):
        if (known := np.isfinite(marks)).any():
            yield _judge(look, part, rows.ts[known], marks[known] > 0, latest(celsius))


def _judge(look: Look, part: str, times: Floats, hot: Flags, celsius: float | None) -> Finding:
    slowed = [
        finding
        for tier in look.tiers
        if _may_use(part, look, tier)
        for finding in look.of_tier(tier)
        if _is_unexplained_slowdown(finding) and _became_hot(times, hot, tier, finding.drift.since or 0)
    ]
    onsets = [finding.drift.since or 0 for finding in slowed]
    lately = hot[-_LASTING_SAMPLES:]
    if len(lately) == _LASTING_SAMPLES and lately.mean() >= _MOSTLY:
        # The stretch up to now in which hot samples most outnumber the others.
        onsets.append(float(times[-1 - np.argmax(np.cumsum(np.where(hot[::-1], 1, -1)))]))
    since = min(onsets, default=None)
    finding = Finding(
        kind=HEAT,
        subject=HOST,
        series=part,
        drift=without_baseline(since is not None, len(hot), since),
        summary=f"heat has held the {part} back{say.since(since)}"
        if since is not None
        else f"the {part} does not stay at its temperature limit",
        cause="heat" if since is not None else None,
    )
    counted = lately if since is None else hot[times >= since]
    if counted.any():
        samples = some_of(int(counted.sum()), len(counted))
        finding.note(
            f"It was at its limit in {samples} samples {'lately' if since is None else 'since then'}"
        )
    finding.note(None if celsius is None else f"It is at {celsius:.0f} °C now")
    for each in slowed:
        each.notes = [note for note in each.notes if note != cause.PROBE_UNCHANGED]
        each.note(f"The {part} has been at its temperature limit since then, so the cause is heat")
        each.cause, each.advice = "heat", HEAT.advice
    return finding


def _may_use(part: str, look: Look, tier: TierHistory) -> bool:
    calls = look.history.calls
    return tier.local and (part == "CPU" or latest(calls[calls.has("tier", tier.name)].gpu_ratio) != 0)


def _is_unexplained_slowdown(finding: Finding) -> bool:
    is_slower = finding.kind.group == "speed" and finding.state == "degrading"
    return is_slower and finding.cause in ("server", "host", None)


def _became_hot(times: Floats, hot: Flags, tier: TierHistory, since: float) -> bool:
    """A part may cool between tasks, so the samples that follow them are looked at by themselves too."""
    follows_task = np.isin(np.arange(len(times)), np.searchsorted(times, tier.attempts.ts))
    for chosen in (np.ones(len(times), dtype=np.bool_), follows_task):
        before, after = (
            hot[chosen & (since - 3 * DAY <= times) & (times < since)],
            hot[chosen & (times >= since)],
        )
        # An investigation may prove a slowdown when there are only a few samples of it.
        is_plain = len(after) >= _FEWEST_IF_ALL_HOT and after.all()
        after = after[len(after) // 2 :]
        has_enough = len(before) >= _FEWEST_SAMPLES and (is_plain or len(after) >= _FEWEST_SAMPLES)
        if has_enough and after.mean() - before.mean() >= _NOTABLE_RISE:
            return True
    return False
