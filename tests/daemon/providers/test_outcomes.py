"""Every wire fault, through the daemon to its row in `tasks`."""

import json

import pytest

from tests.support.daemon import DaemonProcess
from tests.support.scripted import Answer, Raw, ScriptedServer
from tests.support.scripted_calls import ONE_OF_EACH_API

RIGHT = "It is 17, a prime."
CASES = {
    "right": (RIGHT, "pass", None),
    "ruled": (f"17\n{'-' * 40}", "pass", None),
    "wrong": ("170", "fail", "wrong"),
    "garbage": ("@" * 31, "fail", "degenerate"),
    "empty": ("", "abstain", "empty"),
    "declined": ("I don't know.", "abstain", "declined"),
    "thoughts": (Answer(reasoning=RIGHT), "error", "reasoning_only"),
    "no-credit": (Raw([{"error": {"type": "insufficient_quota"}}], 429), "error", "no_credit"),
    "overflow": (Raw([{"error": "prompt is too long"}], 400), "error", "context_overflow"),
    **{
        fault: (Answer(RIGHT, fault=fault), "error", reason)
        for fault, reason in {
            "hang": "timeout",
            "headers_only": "timeout",
            "pings": "timeout",
            "stall": "timeout",
            "runaway": "runaway",
            "cut": "cut_stream",
            "drop": "cut_stream",
            "late_error": "server_error",
            "overloaded": "server_error",
            "rate_limited": "rate_limited",
            "unauthorized": "unauthorized",
        }.items()
    },
}


def _tier(server, model, **more):
    """Each is a machine of its own, so that the timeouts pass side by side."""
    patience = {"first_token_timeout": "3s"} if model in ("hang", "headers_only", "pings") else {}
    stall = {"stall_timeout": "1s"} if model == "stall" else {}
    keys = {"api": server.api, "url": server.url, "model": model, "machine": f"{server.kind}.{model}"}
    return keys | {"max_output_tokens": 64} | patience | stall | more


@pytest.fixture(scope="module", params=ONE_OF_EACH_API)
def finished(request, tmp_path_factory):
    folder, models = tmp_path_factory.mktemp("outcomes"), list(CASES)
    task = {"prompt": "Think it over. " * 200 + "What is 8 + 9?", "expect": "17"}
    (folder / "tasks.jsonl").write_text(json.dumps(task))
    with (
        ScriptedServer(
            request.param,
            reply=lambda asked: CASES[asked.model][0],
            parallel=True,
            models=models,
            loaded=models,
            routes={"/slots": [{"is_processing": False}]},
        ) as server,
        ScriptedServer(request.param, reply=RIGHT, context=512, overflow="half") as narrow,
        DaemonProcess(folder) as daemon,
    ):
        tiers = {name: _tier(server, name) for name in CASES} | {"narrow": _tier(narrow, "tiny")}
        schedule = {"workload": "prompts", "file": "tasks.jsonl", "tiers": list(tiers), "every": "1h"}
        daemon.configure(tiers=tiers, schedules={"mine": schedule}).start()
        daemon.wait_for("tasks", len(tiers))
        daemon.stop()
        return daemon


def test_each_fault_has_its_outcome_and_reason(finished):
    expected = {name: case[1:] for name, case in CASES.items()} | {"narrow": ("error", "truncated")}
    assert {task.tier: (task.outcome, task.reason) for task in finished.rows("tasks")} == expected


def test_a_failed_call_has_no_speed_and_a_timeout_keeps_its_wait(finished):
    failed = [call for call in finished.rows("calls") if call.error]
    assert {(call.decode_tps, call.prefill_tps) for call in failed} == {(None, None)}
    assert all(call.total_s > 0 for call in failed if call.error == "timeout")
    assert {call.output_tokens for call in failed if call.error == "cut_stream"} == {None}


def test_the_trace_says_what_came_and_what_to_change(finished):
    shown = finished.command("trace", str(finished.rows("tasks", tier="narrow")[0].id)).stdout
    assert "the server read 258" in shown
    assert "OLLAMA_CONTEXT_LENGTH" in shown
    assert RIGHT in shown


def _first_canaries(daemon, server, count):
    schedule = {"workload": "canary", "tiers": "local", "every": "50ms", "repeat": False}
    daemon.configure(server.tier(), schedules={"canary": schedule}).start().wait_for("tasks", count)
    return daemon.sql("SELECT * FROM tasks JOIN calls ON task_id = id ORDER BY id")[:count]


def test_the_call_after_a_runaway_may_have_queued_behind_it(daemon, scripted):
    server = scripted(
        reply=lambda asked: Answer(asked.prompt, fault="runaway" if asked.number == 1 else None)
    )
    runaway, after = _first_canaries(daemon, server, 2)
    assert (runaway.reason, after.outcome, after.contended) == ("runaway", "pass", True)


def test_a_model_that_is_seen_to_reason_gets_the_whole_output_cap(daemon, scripted):
    server = scripted(reply=lambda asked: Answer(asked.prompt, reasoning="Hm " * 300))
    starved, fed = _first_canaries(daemon, server, 2)
    assert (starved.reason, fed.outcome) == ("reasoning_only", "pass")
    assert [asked.max_tokens for asked in server.calls[:2]] == [48, 1024]
