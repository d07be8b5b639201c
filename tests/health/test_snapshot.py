"""Status, the page, the report, the metrics and the digest say the same of one database."""

import json
import re
import shutil
from dataclasses import asdict, replace

import pytest

from soakd.common.formatting import seconds, speed
from soakd.daemon.demo.verdicts import store_verdicts
from soakd.daemon.runtime.control import channel
from soakd.exporters.messages import wording
from soakd.exporters.metrics import LiveMetrics, catalog
from soakd.exporters.page.exchange import PageRequest
from soakd.exporters.page.routes import respond
from soakd.health.snapshot import take_snapshot
from soakd.storage.connection import reading
from soakd.storage.records import Incident, State
from soakd.storage.writer import Writer
from tests.support.clock import stopped_at
from tests.support.runs import MINUTE, Run, day, times
from tests.support.scripted_cli import soakd

END = day(5)


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    """`small` slowed a day ago, and again in its last calls. It has two canaries. `idle` has stopped."""
    run = Run(tmp_path_factory.mktemp("surfaces"))
    run.tier("small")
    run.tier("idle")
    for name, tiers, every_s in (("canary", ["small", "idle"], 900), ("long", ["small"], 1800)):
        run.add(
            State(key=f"schedule/{name}", value={"workload": "canary", "tiers": tiers, "every_s": every_s})
        )
    for number, ts in enumerate(times(5)):
        run.task(ts, call={"ttft_s": 3 if ts > END - 90 * MINUTE else 1 if ts >= day(4) else 0.5})
        if number % 2:
            run.task(ts + 10, schedule="long", arm="miss", call={"ttft_s": 20, "decode_tps": 5})
        if ts < day(4):
            run.task(ts + 20, tier="idle")
    store_verdicts(run.write())
    with Writer(run.path) as writer:
        writer.write([State(key="analysis", value={"ts": END})])
    return run.path


@pytest.fixture
def database(judged, tmp_path, monkeypatch):
    monkeypatch.setattr(channel, "is_running", lambda _: True)
    with stopped_at(END):
        yield shutil.copy(judged, tmp_path / "copy.db")


def page(database, path, unsaved=None):
    request = PageRequest(
        path=path, query="", takes_gzip=False, may_read_text=False, running=True, unsaved=unsaved or {}
    )
    return respond(database, request).body.decode()


def report(database, kind):
    soakd("report", "--output", file := database.with_name(f"report.{kind}"), "--database", database)
    return file.read_text("utf-8")


def snapshot(database, unsaved=None):
    with reading(database) as connection:
        return take_snapshot(connection, running=True, unsaved=unsaved)


def in_words(database, unsaved=None):
    digest = wording.summary("digest", snapshot(database, unsaved), since=0)
    return {
        "status": soakd("status", "--database", database).out,
        "report": report(database, "md"),
        "digest": f"{digest.title}\n{digest.text}",
        "page": page(database, "", unsaved),
    }


def test_they_tell_the_same_incidents_and_unknowns(database):
    health = snapshot(database).health
    (incident,), (unknown,) = health.open, health.unknowns
    assert (health.headline, incident.subject, unknown[:5]) == ("small is degrading", "small", "idle:")
    for surface, text in in_words(database).items():
        assert all(words in text for words in (health.headline, incident.advice[:20], unknown[:40])), surface

    documents = [
        soakd("status", "--json", "--database", database).out,
        report(database, "json"),
        page(database, "/api/v1/status"),
    ]
    for document in map(json.loads, documents):
        assert [each["id"] for each in document["incident_records"]] == [incident.id]
        assert document["unknown"] == [asdict(gap) for gap in health.gaps]

    (live := LiveMetrics(database)).show_health(health, None)
    states = re.findall(r'soakd_subject_state\{subject="(\w+)"\} (\d)', live.render().decode())
    assert (
        {name: catalog.VERDICT_STATES[int(number)] for name, number in states}
        == {tier["tier"]: tier["state"] for tier in json.loads(documents[2])["tiers"]}
        == {"small": "degrading", "idle": "unknown"}
    )


def test_they_give_the_same_speeds_and_baselines_of_one_series(database):
    _, small = json.loads(page(database, "/api/v1/status"))["tiers"]
    figures = [small[key] for key in ("ttft_s", "baseline_ttft_s", "decode_tps")]
    assert figures == pytest.approx([3, 0.5, 37], rel=0.1)

    (now, was), decoding, shown = map(seconds, figures[:2]), speed(figures[2]), in_words(database)
    assert re.search(rf"small +{now} \(was {was}\) +{decoding}", shown["status"])
    assert f"Now: first token {now} (baseline {was}), decoding {decoding}" in shown["report"]
    assert f"small: first token {now}, {decoding}" in shown["digest"]
    assert shown["report"].count("Now:") == 1  # none for the tier that is not being measured


def test_they_tell_what_only_the_daemon_knows_and_give_no_advice_once_it_is_well(database, monkeypatch):
    piece = {"source": "fact", "first_ts": END - 60, "hold_s": 600}
    full = Incident(
        id=9,
        opened_ts=END - 60,
        subject="host",
        title="host: the disk is full",
        advice="Free some space.",
        explanation="",
        evidence={"host/disk_full/": piece},
    )
    mended = replace(full, evidence={"host/disk_full/": piece | {"ok_since": END}})
    for incident in (full, mended):
        held = {"incidents": [asdict(incident)]}
        monkeypatch.setattr(channel, "held_in_memory", lambda _, held=held: held)
        for surface, text in in_words(database, held).items():
            assert full.title in text, surface
            assert (full.advice in text, "Nothing needs doing" in text) == (
                incident is full,
                incident is mended,
            )
