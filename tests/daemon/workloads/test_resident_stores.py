"""The user's real memory: stores that stay running, and questions of their own."""

import json
import re
import socket
import subprocess
import sys
import tomllib
from pathlib import Path

import psutil
import pytest

from soakd.common.errors import SoakdError
from soakd.daemon.config import load_config
from soakd.daemon.support.secrets import verbatim_errors
from soakd.daemon.workloads.recall.stores.mcp import keyword_of
from soakd.daemon.workloads.recall.stores.results import memories_in
from soakd.daemon.workloads.recall.stores.workers.process import WORKERS
from soakd.storage.records import Event, Recall
from tests.support.agents import FakeRound, build
from tests.support.daemon import gone
from tests.support.programs import require

DOCS = Path(__file__).parents[3] / "docs"
SERVER = str(Path(__file__).parents[2] / "support/mcp_memory.py")
STORE = """
import os, pathlib, time
HERE = pathlib.Path(__file__).parent
class Store:
    def __init__(self, namespace):
        print("loading")
        self.file = HERE / f"{namespace}.txt"
        self.file.touch()
    def remember(self, texts):
        with self.file.open("a") as file:
            file.writelines(f"{text}\\n" for text in texts)
    async def search(self, query, limit):
        if (HERE / "hang").exists():
            time.sleep(600)
        if (HERE / "crash").exists():
            os._exit(7)
        words = set(query.strip("?").split())
        lines = self.file.read_text().splitlines()
        lines.sort(key=lambda line: -len(words & set(line.split())))
        return {"results": [{"memory": line} for line in lines[:limit]]}
    def forget(self, mark):
        self.file.write_text("".join(m + "\\n" for m in self.file.read_text().splitlines() if mark not in m))
"""
PYTHON = {"store": "python", "python": sys.executable, "file": "store.py", "levels": [1]}
MCP = {
    "store": "mcp",
    "levels": [1],
    "remember": {"tool": "add", "arguments": {"notes": [{"id": "{id}", "text": "{text}"}]}},
    "search": {"tool": "find", "arguments": {"query": "{keyword}"}},
    "forget": {"tool": "drop", "arguments": {"ids": ["{id}"]}},
}
PRIVATE = "My dentist is Dr. Quill, and the safe's code is hunter2."
QUESTIONS = "question,answer\nWho is my dentist?,Quill\nWhat is my cat called?,Tom\n"


@pytest.fixture(autouse=True)
async def store_file(tmp_path):
    (tmp_path / "store.py").write_text(STORE)
    (tmp_path / "questions.csv").write_text(QUESTIONS)
    yield
    await WORKERS.keep_only([])


def recalls(played):
    return [record for record in played.records if isinstance(record, Recall) and record.arm != "control"]


def starts(played):
    return [record.detail["start_s"] for record in played.records if isinstance(record, Event)]


async def test_a_class_is_started_once_and_again_after_it_hangs_or_crashes(tmp_path):
    workload, played = (
        build("recall", tmp_path, **PYTHON, namespace="scratch", timeout="2s"),
        FakeRound(lambda _: "?"),
    )
    await played.play(workload, 2)
    assert {row.retrieved for row in recalls(played)} == {True}
    assert len(starts(played)) == 3  # the namespace is tried from another, once
    for fault, reason, words in (
        ("hang", "store_timeout", "did not answer"),
        ("crash", "store_error", "status 7"),
    ):
        (tmp_path / fault).touch()
        process = psutil.Process(WORKERS.store_pid("recall"))
        (task,) = await played.play(workload)
        assert (task.grade.reason, words in task.grade.explanation) == (reason, True)
        (tmp_path / fault).unlink()
        await played.play(workload)
        assert recalls(played)[-1].retrieved and gone([process])
    assert len(starts(played)) == 5


@pytest.mark.parametrize("is_http", [False, True])
async def test_an_mcp_server_is_told_in_batches_and_forgets_only_soakds_facts(tmp_path, is_http, request):
    (file := tmp_path / "kept.json").write_text(json.dumps({"mine": PRIVATE}))
    where = {"run": [sys.executable, SERVER, str(file)]}
    if is_http:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        server = subprocess.Popen(
            [*where["run"], str(port)], stderr=subprocess.PIPE, stdout=subprocess.DEVNULL
        )
        request.addfinalizer(lambda: (server.kill(), server.communicate()))
        assert any(b"running on" in line for line in server.stderr)
        where = {"url": f"127.0.0.1:{port}/mcp"}
    workload, played = build("recall", tmp_path, **MCP, **where), FakeRound(lambda _: "?")
    await played.play(workload, 2)
    assert {row.retrieved for row in recalls(played)} == {True}
    assert file.with_suffix(".log").read_text().splitlines() == ["drop", "add 8", "add 8", "add 8"]
    assert SERVER in psutil.Process(WORKERS.store_pid("recall")).cmdline()
    await workload.memory("small").forget()
    assert json.loads(file.read_text()) == {"mine": PRIVATE}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (PYTHON | {"namespace": "n", "class_name": "Absent"}, "no attribute 'Absent'"),
        (PYTHON | {"namespace": "n", "python": "/no/python"}, "no program"),
        (
            MCP
            | {
                "run": [sys.executable, SERVER, "x.json"],
                "search": {"tool": "fnd", "arguments": {"q": "{text}"}},
            },
            "Did you mean `find`?",
        ),
    ],
)
async def test_check_says_what_is_wrong(tmp_path, options, words):
    with verbatim_errors():
        assert words in await build("recall", tmp_path, **options).check()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (PYTHON, "must not stay in your agent's memory"),
        (MCP | {"run": ["x"], "forget": None, "namespace": "n"}, "does not reach the server"),
        (PYTHON | {"questions": "questions.csv", "forget": True}, "only to be searched"),
        (MCP | {"url": "h", "forget": None, "questions": "questions.csv", "copy_of": "."}, "starts itself"),
        ({"questions": "questions.csv"}, "facts: is missing"),
        ({"facts": "facts.txt"}, "needs a file of `questions`"),
    ],
)
def test_a_set_up_that_could_do_harm_is_refused(daemon, scripted, options, words):
    schedule = {"workload": "recall", "tiers": "local", "every": "1h"} | {
        k: v for k, v in options.items() if v
    }
    with pytest.raises(SoakdError, match=words):
        load_config(daemon.configure(scripted().tier(), schedules={"memory": schedule}).config)


async def test_own_facts_are_told_once_and_their_questions_asked(tmp_path):
    (tmp_path / "facts.txt").write_text("\ufeffMy dentist is Dr. Quill.\r\n\r\nThe sky is blue.\r\n")
    workload = build(
        "recall", tmp_path, **PYTHON, namespace="n", facts="facts.txt", questions="questions.csv"
    )
    played = FakeRound(lambda _: "Dr. Quill")
    tasks = await played.play(workload, 6)
    assert (tmp_path / "n.txt").read_text() == "My dentist is Dr. Quill. [soakd]\nThe sky is blue. [soakd]\n"
    assert sorted(row.retrieved for row in recalls(played)) == [False] * 6 + [True] * 6
    assert {task.grade.reason for task in tasks} == {None, "not_retrieved"}


async def test_what_is_only_searched_reaches_a_model_if_the_user_says_so(tmp_path):
    (tmp_path / "real.txt").write_text(PRIVATE)
    options = PYTHON | {"namespace": "real", "questions": "questions.csv", "send_to_model": True}
    (task,) = await FakeRound(lambda _: "?").play(build("recall", tmp_path, **options))
    assert PRIVATE in task.agent.requests[0].messages[-1].content


def test_questions_alone_change_store_and_send_nothing(daemon, scripted, tmp_path):
    (tmp_path / "real.txt").write_text(PRIVATE)
    server = scripted()
    schedule = PYTHON | {
        "workload": "recall",
        "tiers": "local",
        "every": "100ms",
    }
    daemon.configure(
        server.tier(),
        schedules={"memory": schedule | {"namespace": "real", "questions": "questions.csv"}},
        host={"every": "100ms"},
    )
    daemon.start().wait_for("recalls", 6)
    assert daemon.wait_for("process_samples", name="memory")[0].anon_bytes > 0
    assert 'age="unknown",result="found"' in daemon.scrape()
    unknown = json.loads(daemon.command("status", "--json").stdout)["unknown"]
    assert {each["subject"] for each in unknown} <= {"soakd"}  # whose analysis is off
    daemon.stop()
    assert daemon.rows("events", kind="stopped")
    daemon.start().wait_for("events", 2, kind="store_started")
    children = daemon.inspected.children(recursive=True)
    daemon.kill()
    assert gone(children) and (tmp_path / "real.txt").read_text() == PRIVATE
    (day,) = daemon.sql("SELECT * FROM recall_curve")
    assert (day.fact_age, 0.4 < day.retrieved_ratio < 0.6) == ("unknown", True)
    assert not server.calls and not daemon.rows("tasks")
    stored = b"".join(path.read_bytes() for path in daemon.folder.glob("soakd.db*") if path.is_file())
    assert b"hunter2" not in stored and "hunter2" not in daemon.output


@pytest.mark.parametrize(
    ("result", "memories"),
    [
        ("one\n\ntwo", ["one", "two"]),
        ({"results": [{"id": "x", "memory": "one", "score": 1}]}, ["one"]),
        (
            {"entities": [{"name": "Bo", "entityType": "t", "observations": ["a", "b"]}], "relations": []},
            ["Bo: a", "Bo: b"],
        ),
        (['{"query": "where", "hits": []}'], []),
        ({"result": "one"}, ["one"]),
        ([["one", 0.9]], ["one"]),
    ],
)
def test_memories_are_found_in_any_shape(result, memories):
    assert memories_in(result) == memories


def test_a_keyword_is_the_name_or_the_longest_word():
    questions = ("Which compartment holds Ada Novak's lamp?", "Take Ada Novak's lamp.", "Who is my dentist?")
    assert [*map(keyword_of, questions)] == ["Ada Novak", "Ada Novak", "dentist"]


def recipe(name):
    blocks = re.findall(r"```toml\n(.*?)```", (DOCS / "memory.md").read_text(), re.S)
    (table,) = (tables[name] for block in blocks if name in (tables := tomllib.loads(block)["schedules"]))
    return {key: value for key, value in table.items() if key not in ("workload", "tiers", "every")}


async def test_the_recipe_for_the_reference_server(tmp_path):
    require("mcp-server-memory")
    here = {"run": ["mcp-server-memory"]}
    workload, played = build("recall", tmp_path, **recipe("graph") | here), FakeRound(lambda _: "?")
    await played.play(workload, 2)
    assert {row.retrieved for row in recalls(played) if row.kind != "absent"} == {True}
    (file,) = workload.place.folder.rglob("*.jsonl")
    await workload.memory("small").forget()
    assert file.read_text().strip() == ""


def test_the_recipe_for_mem0_is_the_example_file(tmp_path):
    file = build("recall", tmp_path, **recipe("mem0")).options.file
    assert "\nclass Store:" in (DOCS / "examples" / file.name).read_text()
