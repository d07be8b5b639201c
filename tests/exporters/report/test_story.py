"""What the report opens with."""

from dataclasses import replace

import pytest

from soakd.exporters.report import contents, formats
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import Incident, ProcessSample, Restart
from soakd.storage.tier_advice import KindAdvice, advice_record
from tests.support.clock import stopped_at
from tests.support.runs import DAY, GIB, HOUR, MIB, START, Run, day, times
from tests.support.turns import turn


@pytest.fixture
def run(tmp_path):
    run = Run(tmp_path)
    run.tier()
    return run


def told(run, **options):
    with stopped_at(day(8)):
        report = contents.build(run.write(), **options)
    return {part.name: [(line.ts, line.state, line.text) for line in part.lines] for part in report.story}


def incident(number, subject, since, closed_ts):
    title = f"{subject}: it broke since 1 Jan 00:00"
    words = {"title": title, "advice": "", "explanation": "", "evidence": {}, "resolution": "recovered"}
    return Incident(id=number, subject=subject, opened_ts=since, since=since, closed_ts=closed_ts, **words)


def hold(run, held_bytes):
    for ts in times(8):
        run.host(ts)
        run.add(ProcessSample(ts=ts, name="server", anon_bytes=round(held_bytes(ts)), processes=1))


def test_a_young_run_gets_no_all_clear(run):
    run.task(START)
    story = told(run, running=True)
    assert set(story) == {"changes", "limits"}
    assert story["limits"] == [(None, None, "There is not enough data to tell yet.")]
    assert "No change was found." not in str(story)


def test_an_incident_goes_with_what_was_done_on_its_own_server(run):
    for ts in times(8, HOUR):
        run.task(ts)
    run.add(incident(1, "small", day(2) + HOUR, day(3)), incident(2, "small", day(5), day(6)))
    run.event(day(2), EventKind.SERVER_VERSION_CHANGED, "small", "Ollama 1 → 2")
    run.event(day(2) + 5, EventKind.RESTARTED, "server", "server restarted")
    run.event(day(2.9), EventKind.FLAGS_CHANGED, "server", "server has other flags")
    run.event(day(5), EventKind.RESTARTED, "other", "other restarted")
    story = told(run)
    assert story["actions"] == [
        (day(2), "worse", "small: Ollama 1 → 2. Incident 1 followed."),
        (day(2.9), "better", "server has other flags. Incident 1 ended after it."),
        (day(5), "unclear", "other restarted. Its effect is not known."),
    ]
    assert story["changes"][0][:2] == (day(2) + HOUR, "over")
    assert story["changes"][0][2].startswith("small: it broke (incident 1, closed ")


def test_a_restart_by_soakd_is_told_once_and_a_dry_run_is_not(run):
    hold(run, lambda ts: GIB)
    measured = {
        "watch": "server",
        "incident_id": 1,
        "reason": "uptime",
        "measure": "ttft_s",
        "ended_ts": day(4),
    }
    run.add(Restart(id=1, ts=day(1), dry_run=True, **measured))
    run.add(Restart(id=2, ts=day(3), dry_run=False, before=2, after=2, helped=False, **measured))
    run.event(day(3) + 30, EventKind.RESTARTED, "server", "server restarted")
    ((ts, result, text),) = told(run)["actions"]
    assert (ts, result) == (day(3), "no change") and text.startswith("Restarting server did not help.")


@pytest.mark.parametrize(
    ("after_s", "result", "effect"),
    [
        (20, "better", "In a day, the median wait went from 1 min to 20 s."),
        (35, "unclear", "Its effect is not known."),
    ],
)
def test_a_note_has_the_agents_wait_around_it_and_its_text_only_when_asked(run, after_s, result, effect):
    for ts in times(2, HOUR):
        run.add(*turn(ts, 60 if ts < day(1) else after_s))
    run.event(day(1) - 1, EventKind.NOTE, "soakd", "Fewer tools")
    assert told(run)["actions"] == [(day(1) - 1, result, f"A change that you noted. {effect}")]
    assert told(run, with_traces=True)["actions"][0][2] == f"You noted “Fewer tools”. {effect}"


@pytest.mark.parametrize(
    ("an_hour", "start"),
    [(0, "None is in sight for "), (30 * MIB, "server: at this rate RAM and swap run out between ")],
)
def test_the_next_limit(run, an_hour, start):
    hold(run, lambda ts: GIB + an_hour * (ts - START) / HOUR)
    ((_, _, text),) = told(run, running=True)["limits"]
    assert text.startswith(start)


def test_advice_from_the_owners_calls_needs_no_schedule(run):
    run.task(START)
    tiers = {"old": "big", "new": "small", "old_model": "8b", "new_model": "model-a"}
    saved = {"saved_s_a_month": None, "saved_usd_a_month": None, "calls": 40, "conversations": 9}
    run.add(
        advice_record(
            [KindAdvice(ts=START, kind="tool", step="keep", text="It breaks them.", **tiers, **saved)]
        )
    )
    report = contents.build(run.write())
    for text in (formats.as_markdown(report), formats.as_html(report)):
        assert "Use big for your calls that follow a tool" in text and "It breaks them." in text


def test_a_restart_is_not_blamed_for_the_leak_that_it_interrupted(run):
    hold(run, lambda ts: GIB + 30 * MIB * ((ts - START - 1) % (4 * DAY)) / HOUR)
    evidence = {"server/memory/": {"source": "verdict", "first_ts": day(2), "hold_s": DAY}}
    leak = replace(incident(1, "server", day(4) + 60, None), opened_ts=day(2), resolution=None)
    run.add(replace(leak, evidence=evidence))
    run.event(day(4), EventKind.RESTARTED, "server", "server restarted")
    ((_, result, text),) = told(run)["actions"]
    assert (result, text) == (
        "better",
        "server restarted. Its memory fell from 3.8 GiB to 1.0 GiB, but incident 1 went on.",
    )
