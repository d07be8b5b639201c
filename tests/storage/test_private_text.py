"""The rules that keep private text out, one at a time. `tests/test_privacy.py` tries them together."""

import json
import sqlite3
from contextlib import closing
from dataclasses import asdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from soakd.exporters.report import contents, formats
from soakd.storage import schema, traces
from soakd.storage.connection import reading
from soakd.storage.migrate import migrate
from soakd.storage.private_text.command_lines import known_flags
from soakd.storage.private_text.diagnoses import reduced
from soakd.storage.records import Event, Incident, Investigation, Passage, Restart, Runner, State, Verdict
from tests.support.runs import START, Run

MEMORY = "model requires more system memory (5.5 GiB) than is available (3.1 GiB)"
OVERFLOW = "request (803 tokens) exceeds the available context size (512 tokens), try increasing it"


@pytest.mark.parametrize(
    ("error", "kept"),
    [
        (MEMORY, MEMORY),
        (OVERFLOW, OVERFLOW),
        ("the runner stopped on 'the key is in the open'", "the runner stopped on …"),
        ("the runner stopped on dear diary", "the runner stopped on …"),
        ("decode failed: you are my valentine", "decode failed …"),
        ("failed on 4111 1111 1111 1111", "failed on …"),
        ("failed on 秘密の日記", "failed on …"),
        ('model "diary" not found', "model … not found …"),
        ("diary: CUDA error: out of memory", "… CUDA error … out of memory …"),
        ("KeyError: 'diary'", "KeyError …"),
        ("ModuleNotFoundError: No module named 'mem0'", "ModuleNotFoundError … No module named 'mem0' …"),
        ("", ""),
    ],
)
def test_an_error_keeps_its_diagnosis_and_nothing_that_it_quotes(error, kept):
    assert reduced(error) == kept


@given(st.text(), st.text(), st.sampled_from(["", "error: ", "the runner stopped on ", MEMORY]))
def test_no_error_carries_a_private_word(before, after, opening):
    assert "diary" not in reduced(f"{opening}{before}diary{after}")


@pytest.mark.parametrize(
    ("arguments", "kept"),
    [
        ("/usr/bin/claude|-p|dear diary|--model|diary", "claude"),
        ("python3|/home/diary/agent.py|-c|diary|--threads|4", "python3 --threads 4"),
        ("agent|say -c 4711", "agent"),
        ("agent: dear diary", "…"),
        ("ollama|run|diary|dear diary", "ollama run"),
        (
            "/b7/llama-server|-m|/m/a.gguf|--ctx-size=512|-ngl|-1",
            "/b7/llama-server -m /m/a.gguf --ctx-size 512 -ngl -1",
        ),
        ("llama-server|-fa|--api-key|diary|-sys|diary|-ctk|q8_0|-fa|on", "llama-server -fa -ctk q8_0 -fa on"),
        ("llama-server|--chat-template|dear diary|-m|https://me:diary@hub/a.gguf", "llama-server"),
        (
            "/v/python|/v/vllm|serve|Qwen/Qwen3-8B|--dtype|half",
            "python /v/vllm serve Qwen/Qwen3-8B --dtype half",
        ),
        ("VLLM::EngineCore", "VLLM::EngineCore"),
        ("", ""),
    ],
)
def test_a_command_line_keeps_its_program_and_known_flags(arguments, kept):
    assert known_flags(arguments.split("|")) == kept


def test_a_reader_gets_notes_and_traces_only_by_asking(tmp_path):
    run = Run(tmp_path)
    run.add(Passage(task_id=run.task(START).id, call=1, role="user", text="dear diary"))
    run.event(START, "note", "soakd", "my diary")
    run.event(START, "config_rejected", "soakd", "line 3: 'diary' is no number")
    path = run.write()
    assert "diary" not in everything(path, with_text=False)
    assert everything(path, with_text=True).count("diary") == 3
    with reading(path) as connection:
        assert traces.read(connection, 1) == []


def everything(path, *, with_text):
    with reading(path, with_text=with_text) as connection:
        return str([connection.execute(table.select()).all() for table in schema.metadata.tables.values()])


@pytest.fixture
def earlier_release(tmp_path):
    run, old, new = Run(tmp_path), "agent -p dear diary --threads 2", "agent -p more diary --threads 4"
    flags = "Launch flags: -p dear diary → -p more diary; --threads 2 → --threads 4"
    error = "HTTP 500: the runner stopped on 'dear diary'"
    change = Event(
        ts=START, kind="flags_changed", subject="server", message=flags, detail={"before": old, "after": new}
    )
    answer = "server restarted with -p more diary and without -p dear diary: no change beyond ±6%."
    quoting = f"It is slower. It began near the note “my diary”, and near {flags}."
    run.tier()
    run.add(
        change,
        Passage(
            task_id=run.task(START, outcome="error", reason="server_error").id,
            call=None,
            role="grade",
            text=error,
        ),
        Runner(id=1, ts=START, name="server", identity="a", pid=1, command=new),
        State(key="tree/server", value={"flags": new}),
        State(key="notices", value={"notices": [{"text": "The command exited with status 1. diary"}]}),
        Verdict(ts=START, subject="small", signal="ttft", state="degrading", explanation=quoting),
        Incident(
            id=1, opened_ts=START, subject="small", title="Slow", advice="", explanation=quoting, evidence={}
        ),
        Investigation(
            id=1,
            started_ts=START,
            tier="small",
            schedule="canary",
            reason="flags_changed",
            since=START,
            burst=False,
            explanation=answer,
            detail={"changes": [asdict(change)]},
        ),
        Restart(
            id=1,
            ts=START,
            watch="server",
            incident_id=1,
            reason="hang",
            dry_run=False,
            measure="ttft_s",
            error="The command exited with status 1. cannot stop agent -p diary",
        ),
    )
    run.event(START, "tier_down", "small", f"Reachable but not generating; backing off. {error}")
    run.event(START, "investigated", "small", answer)
    run.event(START, "internal_error", "soakd", "KeyError: 'diary'")
    run.event(START, "decision", "small", "Keep, though HTTP 500: happens")
    with closing(sqlite3.connect(path := run.write())) as connection, connection:
        stamp = json.dumps({"fingerprint": schema.views_fingerprint()})
        connection.execute("UPDATE state SET value = ? WHERE key = 'views'", [stamp])
    return path


def test_what_an_earlier_release_stored_is_hidden_and_then_removed(earlier_release):
    before, page = earlier_release.read_bytes(), earlier_release.with_name("run.db.html")
    read, report = everything(earlier_release, with_text=True), contents.build(earlier_release)
    assert b"diary" in before and earlier_release.read_bytes() == before
    assert "diary" not in read + formats.as_json(report) + formats.as_html(report)
    for kept in (
        "the runner stopped on",
        "agent --threads 2 → agent --threads 4",
        "no change beyond",
        "happens",
    ):
        assert kept in read

    page.write_text("diary")
    migrate(earlier_release)
    assert b"diary" not in earlier_release.read_bytes() and not page.exists()
    with reading(earlier_release, with_text=True) as connection:
        assert traces.read(connection, 1)[0].text == "HTTP 500: the runner stopped on …"
