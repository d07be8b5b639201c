"""Which findings are one problem, and when the evidence is enough."""

import pytest

from soakd.analysis import Drift, problems
from soakd.analysis.judging.finding import Finding
from soakd.analysis.signals.catalogue import SIGNALS
from soakd.common.units import GIB, HOUR
from soakd.exporters.report import contents
from tests.support.runs import Run, day, times


def finding(subject, signal, since=10, *, grown=0, **fields):
    drift = Drift(state="degrading", samples=1, since=day(since), baseline=GIB, current=GIB + grown)
    return Finding(kind=SIGNALS[signal], subject=subject, drift=drift, summary="", **fields)


@pytest.mark.parametrize(
    ("findings", "leads"),
    [
        (
            [
                finding("a", "ttft", 20, signs={"swapping"}),
                finding("host", "pressure", 19),
                finding("server", "memory", 1, grown=4 * GIB),
            ],
            ["server memory"],
        ),
        (
            [finding("host", "pressure", 19), finding("server", "memory", 1, grown=1e7)],
            ["server memory", "host pressure"],
        ),
        ([finding("a", "ttft", 5), finding("host", "pressure", 19)], ["host pressure", "a ttft"]),
        (
            [finding("a", "ttft"), finding("a", "decode"), finding("a", "pass_rate"), finding("b", "ttft")],
            ["a ttft"],
        ),
        ([finding("a", "ttft", 5), finding("a", "pass_rate", 20)], ["a ttft", "a pass_rate"]),
        ([finding("a", "ttft"), finding("elsewhere", "ttft")], ["a ttft", "elsewhere ttft"]),
        (
            [finding("a", "availability"), finding("b", "availability"), finding("server", "running")],
            ["server running"],
        ),
        (
            [finding("a", "ttft", cause="neighbour"), finding("elsewhere", "decode", cause="neighbour")],
            ["a ttft"],
        ),
        (
            [finding("host", "disk"), finding("logs", "folder_size"), finding("host", "probe")],
            ["logs folder_size", "host probe"],
        ),
    ],
)
def test_findings_that_share_a_cause_are_one(tmp_path, findings, leads):
    run = Run(tmp_path)
    for name, watch in (("a", "server"), ("b", "server"), ("elsewhere", "other")):
        run.tier(name, watch=watch)
    run.host(day(0))
    run.host(day(30))

    groups = problems.group(run.history(), findings)

    assert [f"{group.lead.subject} {group.lead.signal}" for group in groups] == leads
    assert sum(len(group.findings) for group in groups) == len(findings)


def test_a_small_change_is_suspected_before_it_is_an_incident(tmp_path):
    run = Run(tmp_path)
    for ts in times(10):
        run.task(ts, call={"ttft_s": 0.5 if ts < day(10) else 0.6})
    headlines = []
    for hour in range(0, 120, 6):
        for quarter in range(24):
            run.task(day(10) + (hour + quarter / 4) * HOUR, call={"ttft_s": 0.6})
        headlines.append(contents.build(run.write()).summary.headline)
        if headlines[-1] == "small is degrading":
            break

    assert headlines[-1] == "small is degrading"
    assert headlines[-4:-1].count("small may be degrading") == 2
