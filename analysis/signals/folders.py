"""Watched folders, and the disks that hold them and the database."""

from collections.abc import Iterator

import numpy as np

from soakd.analysis.judging import accumulation
from soakd.analysis.judging.accumulation import Room, Rule
from soakd.analysis.judging.chart import Chart
from soakd.analysis.judging.finding import Finding, without_baseline
from soakd.analysis.judging.like_for_like import HOST, baseline_start
from soakd.analysis.judging.look import Look
from soakd.analysis.judging.signal import Signal
from soakd.analysis.stats.arrays import latest, median, trailing
from soakd.analysis.stats.drift.robust import quantile
from soakd.analysis.stats.drift.samples import Samples, read_finite
from soakd.analysis.stats.drift.verdict import Drift
from soakd.analysis.stats.memory.climb import FEWEST_SAMPLES, level
from soakd.common import formatting as say
from soakd.common.units import DAY, GIB, MIB
from soakd.storage import series as sources
from soakd.storage.columns import Floats
from soakd.storage.history import FolderSamples, History

FOLDER_SIZE_CHART = Chart(
    title="size", unit="bytes", source=sources.FOLDERS, lines={"size": "size_bytes"}, is_routine=True
)
FOLDER_SIZE = Signal(
    name="folder_size",
    subject="watched name",
    degrading_when="a folder grows fast, or toward a full disk",
    columns="folder_samples.size_bytes",
    noun="the folder's size",
    unit=say.format_size,
    advice="Rotate or delete what is growing in the folder {subject}",
    group="folder",
    explains=lambda _, other: other.kind is DISK,
    rank=50,
    is_telling=True,
    all_clear="otherwise",
    charts=(FOLDER_SIZE_CHART,),
)

FOLDER_FILES_CHART = Chart(title="files", unit="count", source=sources.FOLDERS, lines={"files": "files"})
FOLDER_FILES = Signal(
    name="folder_files",
    subject="watched name",
    degrading_when="the number of files in a folder grows fast",
    columns="folder_samples.files",
    noun="the number of files",
    advice="Archive or delete old files in the folder {subject}",
    group="folder",
    rank=60,
    charts=(FOLDER_FILES_CHART,),
)

FOLDER_SCAN_CHART = Chart(title="scan time", unit="s", source=sources.FOLDERS, lines={"scan": "scan_s"})
FOLDER_SCAN = Signal(
    name="folder_scan",
    subject="watched name",
    degrading_when="a folder's scan has become three times slower and takes over a second, "
    "or it cannot be read",
    columns="folder_samples.scan_s",
    noun="a scan of the folder",
    unit=say.seconds,
    advice=FOLDER_FILES.advice,
    group="folder",
    charts=(FOLDER_SCAN_CHART,),
)

FOLDER_DISK_CHART = Chart(
    title="disk free", unit="bytes", source=sources.FOLDERS, lines={"free": "disk_free_bytes"}
)
DISK_CHART = Chart(title="disk free", unit="bytes", source=sources.HOST, lines={"free": "disk_free_bytes"})
DISK: Signal = Signal(
    name="disk",
    subject="host",
    degrading_when="the disk of the database or of a watched folder is full, or would be within 14 days",
    columns="host_samples.disk_free_bytes folder_samples.disk_free_bytes",
    noun="free disk space",
    unit=say.format_size,
    worse="down",
    advice="Free space on the disk that holds soakd's database",
    rank=110,
    charts=(FOLDER_DISK_CHART, FOLDER_SIZE_CHART, DISK_CHART),
)

SIGNALS: tuple[Signal, ...] = (FOLDER_SIZE, FOLDER_FILES, FOLDER_SCAN, DISK)

_DISK_HORIZON_S = 14 * DAY  # downloads and backups make a longer forecast unsure
# A memory folder is meant to grow, and so is a log until it rotates.
_SIZE = Rule(
    kind=FOLDER_SIZE,
    smallest=8 * MIB,
    amount=256 * MIB,
    share=0.25,
    per_day=2 * GIB,
    at_any_pace=5 * GIB,
    horizon_s=_DISK_HORIZON_S,
)
_FILES = Rule(kind=FOLDER_FILES, smallest=100, amount=1000, per_day=10_000, at_any_pace=50_000)
_DISK = Rule(kind=DISK, smallest=8 * MIB, is_room=True, horizon_s=_DISK_HORIZON_S)
SLOW_SCAN_S = 1.0
_SLOWER_BY = 3
_GRACE_SAMPLES = 5
_FULL_BYTES = 16 * MIB
_LOW_BYTES = 256 * MIB  # is full too, on a disk that has had several times as much
_SAME_DISK = 0.002  # of the free space, by which two readings of one disk may differ


def findings(look: Look) -> Iterator[Finding]:
    history = look.history
    host = history.host.between(baseline_start(history, HOST))
    yield from _disk(HOST, host.ts, host.disk_free_bytes)
    for name, every in history.folders.by("name"):
        rows = every.between(baseline_start(history, name))
        if not len(rows):
            continue
        yield from _contents(name, rows)
        yield _scan(name, rows)
        if not _is_on_database_disk(history, rows):
            yield from _disk(name, rows.ts, rows.disk_free_bytes)


def _contents(name: str, rows: FolderSamples) -> Iterator[Finding]:
    free = latest(rows.disk_free_bytes)
    if len(sizes := read_finite(rows.ts, rows.size_bytes)):
        yield accumulation.finding(_SIZE, name, [sizes], None if free is None else Room("disk", free))
    if len(counts := read_finite(rows.ts, rows.files)):
        yield accumulation.finding(_FILES, name, [counts], None)


def _disk(subject: str, times: Floats, free: Floats) -> Iterator[Finding]:
    if not len(samples := read_finite(times, -free)):
        return
    room = Room("disk", -level(samples))
    found = accumulation.finding(_DISK, subject, [samples], room)
    full_bytes = max(_FULL_BYTES, min(_LOW_BYTES, -float(samples.values.min()) / 8))
    if room.left <= full_bytes:
        accumulation.mark_full(found, samples, trailing(-samples.values <= full_bytes), room)
    if found.state == "degrading" and subject != HOST:
        found.advice = f"Free space on the disk that holds the folder {subject}"
    yield found


def _is_on_database_disk(history: History, rows: FolderSamples) -> bool:
    host = read_finite(history.host.ts, history.host.disk_free_bytes)
    if not len(host):
        return False
    there = np.interp(rows.ts, host.times, host.values)
    apart = median(np.abs(rows.disk_free_bytes - there) / np.maximum(there, MIB))
    return apart is not None and apart <= _SAME_DISK


def _scan(name: str, rows: FolderSamples) -> Finding:
    failed = trailing(np.isnan(rows.scan_s) & np.isnan(rows.files) & np.isnan(rows.size_bytes))
    scans = read_finite(rows.ts, rows.scan_s)
    if len(scans) and failed < _GRACE_SAMPLES:
        return _scan_time(name, scans)
    since = float(rows.ts[-failed]) if len(scans) else None
    return Finding(
        subject=name,
        kind=FOLDER_SCAN,
        drift=without_baseline(True, len(scans), since) if since else Drift(state="too_early", samples=0),
        summary="the folder has never been read: it is missing, or forbidden to soakd"
        if since is None
        else f"the folder has been missing or unreadable{say.since(since)}",
        advice=f"Check that the folder {name} still exists, and that soakd may read it",
        is_confirmed=since is not None,
    )


def _scan_time(name: str, scans: Samples) -> Finding:
    """By the quick quarter of a day's scans: a cold cache or a backup slows the rest."""
    edge_s = min(DAY, scans.span_s / 4)
    baseline = quantile(scans.values[scans.times <= scans.times[0] + edge_s], 0.25)
    current = quantile(scans.values[scans.times >= scans.times[-1] - edge_s], 0.25)
    slow_s = max(SLOW_SCAN_S, _SLOWER_BY * baseline)
    is_enough = len(scans) >= FEWEST_SAMPLES / 2  # slow scans are made less often
    since = None
    if is_enough and current >= slow_s:
        onset = np.argmin(np.cumsum(np.where(scans.values >= slow_s, 1, -1))) + 1
        since = float(scans.times[min(int(onset), len(scans) - 1)])
    slower = f", up from {say.seconds(baseline)}, and has been slow{say.since(since)}" if since else ""
    return Finding(
        subject=name,
        kind=FOLDER_SCAN,
        drift=Drift(
            state="degrading" if since else "stable" if is_enough else "too_early",
            samples=len(scans),
            provisional=scans.provisional,
            baseline=baseline,
            current=current,
            change=current / baseline - 1 if since and baseline else None,
            since=since,
        ),
        summary=f"{FOLDER_SCAN.noun} takes {say.seconds(current)}{slower}",
    )
