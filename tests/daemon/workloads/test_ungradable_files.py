import json
import os

import pytest

from soakd.common.errors import SoakdError
from soakd.daemon.config import load_config
from soakd.daemon.providers.chat import Reply
from soakd.daemon.workloads.recall.own_questions import read_facts
from soakd.daemon.workloads.task_files.loading import read_task_file
from soakd.daemon.workloads.task_files.prompt import Prompt
from soakd.exporters.study.baseline import read_baseline
from tests.support.agents import FakeAgent


@pytest.mark.parametrize(
    ("expect", "right", "wrong"),
    [
        (
            "] )",
            ["] )", "])", "`] )`", "**] )**", "The rest is: ] ).", "Open: ( [\nSo the answer is ] ). Done!"],
            ["] ] )", "] ) )", ") ]", "]", "] ) >", "The answer is ] ] ).", "Not ] )", "] ] or ] )"],
        ),
        (">", [">", "It is >."], [">>", ">=", "<", "->"]),
        ("}", ["}", "```\n}\n```"], ["} }", "{ }"]),
        ("*", ["*", "Use `*`."], ["**", "+"]),
    ],
)
def test_an_answer_of_symbols_must_match_whole(expect, right, wrong):
    task = Prompt(prompt="Complete it", expect=expect)
    assert [reply for reply in right + wrong if task.judge(reply).outcome == "pass"] == right


@pytest.mark.parametrize(
    ("record", "words"),
    [
        (
            {"id": "s", "question": [[{"role": "user", "content": "q"}]], "function": []},
            "BFCL.*expected_call",
        ),
        ({"key": 1, "prompt": "q", "instruction_id_list": [], "kwargs": []}, "IFEval.*cannot grade.*regex"),
        ({"qa": [], "conversation": {}, "sample_id": "c"}, "LoCoMo.*`facts`"),
        ({"question": "q", "answer": "a", "haystack_sessions": []}, "LongMemEval"),
        ({"prompt": "def f():", "entry_point": "f", "test": "", "canonical_solution": ""}, "HumanEval"),
    ],
)
def test_a_known_format_is_named_with_what_to_do(tmp_path, record, words):
    (path := tmp_path / "tasks.jsonl").write_text(json.dumps(record))
    with pytest.raises(SoakdError, match=words):
        read_task_file(path)


def test_a_converted_record_may_keep_its_old_keys(tmp_path):
    (path := tmp_path / "tasks.jsonl").write_text('{"prompt": "q", "instruction_id_list": [], "regex": "^A"}')
    assert read_task_file(path).tasks[0].judge("Ah").outcome == "pass"


@pytest.mark.parametrize(
    "read", [read_task_file, read_facts, load_config, lambda path: read_baseline(path, "s")]
)
def test_a_pipe_is_refused_and_never_opened(tmp_path, read):
    os.mkfifo(path := tmp_path / "input.jsonl")
    with pytest.raises(SoakdError, match="is a pipe"):
        read(path)


def test_a_list_of_guesses_is_no_answer():
    right = ["Paris, France.", "Paris, or the City of Light.", "Lyon, Paris or Nice? It is Paris."]
    wrong = [
        "Lyon, Paris or Nice.",
        "Paris, Lyon, or Nice",
        "Maybe Paris or Lyon.",
        "Either Nice or Paris",
    ]
    task = Prompt(prompt="What is the capital of France?", expect="Paris")
    assert [reply for reply in right + wrong if task.judge(reply).outcome == "pass"] == right


async def test_a_call_that_the_server_could_not_parse_fails():
    agent = FakeAgent(lambda _: Reply(text="Sure", finish_reason="bad_tool_call"))
    assert (await Prompt(prompt="?", not_contains="x").attempt(agent)).reason == "bad_tool_call"
