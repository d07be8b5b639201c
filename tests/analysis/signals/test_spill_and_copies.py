"""A model that spills from the GPU, or is loaded twice, is named as that."""

import pytest

from soakd.analysis.problems import group
from soakd.analysis.signals import judge_history
from soakd.daemon.providers.dialect import Target
from soakd.daemon.providers.servers.lm_studio import LmStudio
from soakd.daemon.providers.servers.ollama import OllamaServer
from soakd.storage.records import ProcessSample, Runner, RunnerSample, Traffic
from tests.support.runs import GIB, HOUR, MINUTE, START

ONSET, MINUTES = START + 4 * HOUR, [START + n * MINUTE for n in range(360)]


def leads(run):
    history = run.history()
    return [
        x.lead for x in group(history, [f for f in judge_history(history).findings if f.state == "degrading"])
    ]


@pytest.mark.parametrize("says", [True, False])
def test_a_spill_after_an_upgrade_leads_the_slowdown(run, says):
    """Without the server's word, the driver's figure shows it."""
    run.tier()
    for ts in MINUTES:
        share = 0.5 if ts >= ONSET else 1.0
        run.task(ts, call={"decode_tps": 40 * share, "gpu_ratio": share if says else None})
        run.host(ts, gpu_used_bytes=int(6 * GIB * share), gpu_total_bytes=8 * GIB)
    run.event(ONSET + 3, "server_version_changed", "small", "Ollama 0.24.0 → 0.25.0")
    (lead,) = leads(run)
    assert "spilled from the GPU" in lead.summary
    assert (lead.cause, lead.advice) == ("server", "Roll back to Ollama 0.24.0")


def test_a_slowdown_with_the_same_gpu_memory_is_no_spill(run):
    run.tier()
    for ts in MINUTES:
        run.task(ts, call={"decode_tps": 20 if ts >= ONSET else 40})
        run.host(ts, gpu_used_bytes=6 * GIB, gpu_total_bytes=8 * GIB)
    run.event(ONSET + 3, "server_version_changed", "small", "Ollama 0.24.0 → 0.25.0")
    assert [lead.signal for lead in leads(run)] == ["decode"]


@pytest.mark.parametrize(("tier", "subject"), [("small", "small"), (None, "home")])
def test_the_owners_calls_show_a_spill_and_the_window_behind_it(run, tier, subject):
    run.tier()
    run.task(START)
    for ts in MINUTES:
        share, window = (0.6, 32768) if ts >= ONSET else (1.0, 4096)
        run.add(
            Traffic(ts=ts, gateway="home", model="big", tier=tier, gpu_ratio=share, context_tokens=window)
        )
    (lead,) = leads(run)
    assert (lead.subject, lead.drift.since, lead.cause) == (subject, ONSET, "context")
    assert "from 100% to 60%" in lead.summary and "back to 4096 tokens" in lead.advice


@pytest.mark.parametrize(
    ("second", "since", "listed", "told"),
    [
        ("big", ONSET, None, "loaded_twice"),
        ("big", ONSET, 1, "loaded_twice"),  # the server has forgotten one
        ("other", ONSET, 1, "orphans"),
        ("other", ONSET, 2, None),
        ("big", START, None, None),  # one for each GPU
        ("big", MINUTES[-7], None, None),  # the old one may yet end
    ],
)
def test_two_processes_with_one_model(run, second, since, listed, told):
    for number, (model, began) in enumerate([("big", START), (second, since)], 1):
        run.add(Runner(id=number, ts=began, name="server", identity=str(number), pid=number, model=model))
        run.add(*(RunnerSample(ts=ts, runner_id=number, anon_bytes=GIB) for ts in MINUTES if ts >= began))
    for ts in MINUTES:
        count = 1 + (ts >= since)
        loaded = listed and min(listed, count)
        run.add(
            ProcessSample(ts=ts, name="server", anon_bytes=count * GIB, runners=count, loaded_models=loaded)
        )
    found = leads(run)
    assert [lead.signal for lead in found] == [told] * bool(told)
    if told == "loaded_twice":
        assert found[0].summary.startswith("big has been loaded twice") and "PID 2" in found[0].notes[0]


def test_a_second_copy_explains_the_spill_that_it_causes(run):
    run.tier()
    for ts in MINUTES:
        run.task(ts, call={"gpu_ratio": 0.5 if ts >= ONSET else 1.0})
        run.add(ProcessSample(ts=ts, name="server", doubled_model="big" if ts >= ONSET else None))
    assert [(lead.signal, lead.drift.since) for lead in leads(run)] == [("loaded_twice", ONSET)]


@pytest.mark.parametrize(
    ("kind", "route", "models", "doubled"),
    [
        (OllamaServer, "/api/ps", [{"name": "a", "digest": "1"}, {"name": "a:latest", "digest": "2"}], "a"),
        (OllamaServer, "/api/ps", [{"name": "a", "digest": "1"}, {"name": "b", "digest": "1"}], "a"),
        (OllamaServer, "/api/ps", [{"name": "a"}, {"name": "b"}], None),
        (LmStudio, "/api/v1/models", [{"key": "a", "loaded_instances": [{"id": "a"}, {"id": "a:2"}]}], "a"),
    ],
)
async def test_a_server_that_lists_a_model_twice(scripted, kind, route, models, doubled):
    server = scripted("openai")
    server.routes = {route: {"models": models}}
    assert (await kind().claims(Target(server.url, "a"))).doubled_model == doubled
