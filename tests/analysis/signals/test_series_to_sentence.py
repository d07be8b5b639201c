"""A series in, the expected sentence out. Each run is ten days long, and goes wrong on the sixth."""

import numpy as np
import pytest

from soakd.analysis import judge, judge_rate, problems
from soakd.analysis.judging import drifting
from soakd.analysis.signals import judge_history
from soakd.analysis.signals.catalogue import SIGNALS
from soakd.common.formatting import moment
from soakd.storage import history as stored
from soakd.storage.records import Traffic
from tests.support.healthy_resources import history, table
from tests.support.runs import DAY, GIB, MIB, START, Run, day, times

ELAPSED = np.arange(0, 10 * DAY, 900.0)
IS_AFTER = ELAPSED >= 6 * DAY
DAYS_AFTER = np.maximum(ELAPSED / DAY - 6, 0)
NOISE = np.random.default_rng(0).lognormal(0, 0.01, len(ELAPSED))


def step(before, after):
    return np.where(IS_AFTER, after, before)


def said(finding):
    """With the onset as ONSET, once it is known to be near the true one."""
    if finding.drift.since is None:
        return finding.summary
    assert abs(finding.drift.since - day(6)) < DAY
    return finding.summary.replace(moment(finding.drift.since), "ONSET")


@pytest.mark.parametrize(
    ("signal", "values", "sentence"),
    [
        ("ttft", step(0.5, 0.5), "first token on it is steady at 500 ms"),
        ("ttft", step(0.5, 0.5)[:4], "too early to judge first token on it (4 samples)"),
        ("ttft", step(0.5, 0.7), "first token 40% slower since ONSET"),
        ("ttft", step(0.5, 2.0), "first token 4.0× slower since ONSET"),
        ("ttft", step(0.5, 0.25), "first token 50% faster since ONSET"),
        ("decode", step(40, 20), "decoding 50% slower since ONSET"),
        ("decode", step(40, 40), "decoding on it is steady at 40 tok/s"),
        ("duration", step(10, 15), "a whole task 50% slower since ONSET"),
        ("pass_rate", step(1, 1), "pass rate on it is steady at 100%"),
        ("pass_rate", step(1, 0), "pass rate on it fell from 100% to 0% since ONSET"),
        ("pass_rate", step(0, 1), "pass rate on it rose from 0% to 100% since ONSET"),
    ],
)
def test_a_level_or_a_share_that_drifts(signal, values, sentence):
    kind, ts = SIGNALS[signal], START + ELAPSED[: len(values)]
    noisy = values * NOISE[: len(values)]
    drift = judge_rate(ts, values.astype(float)) if kind.is_share else judge(ts, noisy, worse=kind.worse)
    assert said(drifting.finding(kind, "small", "it", drift, ts)) == sentence


def tree(**columns):
    return {"trees": table(stored.Trees, ELAPSED, **{"processes": 1, "restarts": 0} | columns)}


def host(**columns):
    return {"host": table(stored.HostSamples, ELAPSED, **columns)}


def folder(**columns):
    return {"folders": table(stored.FolderSamples, ELAPSED, **columns)}


@pytest.mark.parametrize(
    ("signal", "tables", "sentence", "advice"),
    [
        ("threads", tree(threads=30), "the number of threads is 30", None),
        (
            "threads",
            tree(threads=30 + 100 * DAYS_AFTER),  # a climb is dated some hours early, which lowers its rate
            "the number of threads has grown by 90 a day since ONSET, from 30 to 427",
            "Restart it from time to time, until you find why the number of threads keeps growing",
        ),
        (
            "descriptors",
            tree(descriptors=step(50, 1000), nearest_descriptors=step(50, 1000), descriptor_limit=1024),
            "the number of open files is 1,000 of 1,024",
            "Raise it's limit on open files (LimitNOFILE)",
        ),
        ("running", tree(), "the process is running", None),
        (
            "running",
            tree(processes=step(1, 0)),
            "the process has been gone since ONSET",
            "Start it again, and read its log for why it ended",
        ),
        ("restarts", tree(), "no restarts", None),
        ("memory", tree(held_bytes=2 * GIB), "memory is steady at 2.0 GiB", None),
        ("orphans", tree(spare_runners=0), "no runner has outlived its model", None),
        (
            "orphans",
            tree(spare_runners=step(0, 2)),
            "2 orphaned runners with no loaded model since ONSET",
            "End the runners that it has left behind",
        ),
        (
            "gpu_memory",
            tree(claimed_vram_bytes=4 * GIB) | host(gpu_bytes=step(4 * GIB, 100 * MIB), gpu_used_bytes=0),
            "the server and the GPU driver disagree since ONSET",
            "Restart it now",
        ),
        ("disk", host(disk_free_bytes=90 * GIB), "free disk space is 90 GiB", None),
        (
            "disk",
            host(disk_free_bytes=GIB * (60 - 10 * DAYS_AFTER)),
            "free disk space has fallen by 9.0 GiB a day since ONSET, from 60 GiB to 20 GiB",
            "Free space on the disk that holds soakd's database",
        ),
        (
            "folder_scan",
            folder(scan_s=step(0.1, 2.0)),
            "a scan of the folder takes 2.0 s, up from 100 ms, and has been slow since ONSET",
            "Archive or delete old files in the folder it",
        ),
        (
            "folder_scan",
            folder(scan_s=step(0.1, np.nan)),
            "the folder has been missing or unreadable since ONSET",
            "Check that the folder it still exists, and that soakd may read it",
        ),
        (
            "probe",
            {"probes": table(stored.Probes, ELAPSED, cpu_s=step(0.02, 0.03) * NOISE)},
            "the fixed CPU probe 50% slower since ONSET",
            "Look for other programs, swap or heat on this machine",
        ),
    ],
)
def test_what_is_sampled(signal, tables, sentence, advice):
    found = next(each for each in judge_history(history(**tables)).findings if each.signal == signal)
    assert (said(found), found.advice) == (sentence, advice)


def slower_traffic(run):
    for ts in times(10, 1800):
        ttft_s = run.noisy(1.0 if ts < day(6) else 2.0)
        calls = {"status": 200, "prompt_tokens": 500, "cached_tokens": 0, "ttft_s": ttft_s}
        run.add(Traffic(ts=ts, gateway="home", model="tiny", tier="small", **calls))


@pytest.mark.parametrize(
    ("canaries", "note", "advice"),
    [
        (
            [],
            "No canary on this model has a verdict, so what slowed it cannot be named",
            "Restart the server of tiny, and schedule a canary on it to find the cause next time",
        ),
        (
            times(10, 1800)[-3:],
            "The canary on small has no verdict yet, so what slowed it cannot be named",
            "Restart the server of tiny, and see whether the speed comes back",
        ),
        (
            times(10, 1800),
            "The canary on small is unchanged",
            "Look at what changed then in how your agent calls tiny: its options, tools or images",
        ),
    ],
)
def test_a_canary_is_advised_only_where_there_is_none(tmp_path, canaries, note, advice):
    run = Run(tmp_path)
    run.tier()
    slower_traffic(run)
    for ts in canaries:
        run.task(ts)
    (found,) = (each for each in judge_history(run.history()).findings if each.state == "degrading")
    assert (found.signal, found.notes[-1], found.advice) == ("traffic_ttft", note, advice)


@pytest.mark.parametrize(
    ("tier", "after", "sentence", "advice"),
    [
        (
            {},
            {"outcome": "error", "reason": "unreachable"},
            "an outage, unreachable since ONSET",
            "Restart server now",
        ),
        (
            {"local": False},
            {"outcome": "error", "reason": "timeout"},
            "an outage, reachable but not generating since ONSET",
            "Check the provider's status and your network, or move this work to another tier",
        ),
        (
            {},
            {"outcome": "error", "reason": "truncated"},
            "96 prompts did not fit the context since ONSET",
            "Raise the tier's `context`, or the server's OLLAMA_CONTEXT_LENGTH",
        ),
        (
            {},
            {"call": {"gpu_ratio": 0.4}},
            "the model has spilled from the GPU to the CPU: its GPU share fell from 100% to 40% on ONSET",
            "Free the GPU's memory and restart server, so that the model loads on the GPU again",
        ),
        (
            {},
            {"call": {"served_model": "other", "model": "model-a"}},
            "other has answered in place of model-a since ONSET, in all 96 calls",
            "Get model-a answering again, or turn off the fallback that replaces it",
        ),
    ],
)
def test_what_a_tier_does(tmp_path, tier, after, sentence, advice):
    run = Run(tmp_path)
    run.tier(**tier)
    healthy = {"call": {"gpu_ratio": 1.0, "served_model": "model-a", "model": "model-a"}}
    for ts in times(10, 3600):
        run.task(ts, **healthy if ts < day(6) else after)
    degrading = [each for each in judge_history(run.history()).findings if each.state == "degrading"]
    (incident,) = problems.group(run.history(), degrading)
    assert (said(incident.lead), incident.lead.advice) == (sentence, advice)
