"""The host's fixed probe: work that uses no model, and so is the control for everything that does."""

from collections.abc import Iterator
from dataclasses import replace

from soakd.analysis import judge
from soakd.analysis.judging import cause, drifting
from soakd.analysis.judging.chart import Chart
from soakd.analysis.judging.finding import Finding
from soakd.analysis.judging.like_for_like import HOST, baseline_start
from soakd.analysis.judging.look import Look
from soakd.analysis.judging.signal import Signal
from soakd.common import formatting as say
from soakd.storage import series as sources

PROBE_CHART = Chart(
    title="the fixed probes", unit="s", source=sources.PROBES, lines={"CPU": "cpu_s", "memory": "memory_s"}
)
PROBE = Signal(
    name="probe",
    subject="host",
    degrading_when="the fixed probe has slowed",
    columns="probe_samples.cpu_s probe_samples.memory_s",
    noun="the fixed CPU probe",
    unit=say.seconds,
    label="the probe",
    advice="Look for other programs, swap or heat on this machine",
    group="probe",
    explains=lambda _, other: other.cause in ("host", "neighbour"),
    all_clear="otherwise",
    charts=(PROBE_CHART,),
    place_in_report=3,
)

_MEMORY_PROBE = replace(PROBE, noun="the fixed memory probe")
SIGNALS: tuple[Signal, ...] = (PROBE,)


def findings(look: Look) -> Iterator[Finding]:
    history = look.history
    if not len(history.probes):
        return
    rows = history.probes.between(baseline_start(history, HOST))
    for series, kind, values in (("cpu", PROBE, rows.cpu_s), ("memory", _MEMORY_PROBE, rows.memory_s)):
        finding = drifting.finding(kind, HOST, None, judge(rows.ts, values), rows.ts)
        finding.series = series
        if finding.state == "degrading":
            finding.cause = "host"
            finding.note("The probe uses no model, so the cause is the host: heat, swap or other programs")
            cause.note_swapping(finding, history, finding.drift.since or 0)
        if finding.moved:
            cause.note_coincidences(finding, history, {HOST}, rows.ts)
        yield finding
