import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from soakd.common.errors import SoakdError
from soakd.daemon.workloads.base import Ungraded
from soakd.daemon.workloads.task_files.loading import read_task_file
from soakd.daemon.workloads.task_files.prompt import Prompt

TASKS = '{"prompt": "What is 8 + 9?", "expect": "17"}\n{"prompt": "Capital of Peru?", "expect": "Lima"}\n'


def judge(text, expect, **more):
    return Prompt(prompt="?", expect=expect, **more).judge(text)


GRADED = [
    # How to grade, what is expected, replies that pass, and near misses.
    (
        "answer",
        "17",
        ["Your number is 17, a prime!", "17.", "**17**", "8+9=17", "It is 17.0", "１７"],  # noqa: RUF001
        ["170", "117", "17.5", "-17", "0.17", "17,000", "It is not 17.", "v17"],
    ),
    ("answer", 1200, ["$1,200.00", "1200"], ["1,2000", "12,000", "1.200"]),
    ("answer", -3, ["-3", "It is −3."], ["3", "5-3"]),
    ("answer", 0.00001, ["0.00001", "1e-05"], ["0.0001"]),
    ("answer", "Paris", ["PARIS.", "It's Paris, France", "_Paris_"], ["Parisian", "Not Paris"]),
    ("answer", "New York.", ["new\n york"], ["New Yorker"]),
    ("answer", "C++", ["Use C++."], ["Use C."]),
    ("answer", "東京", ["首都は東京です"], ["京都"]),
    ("answer", ["4", "four"], ["Four.", "4"], ["fourteen", "44"]),
    ("answer", True, ["True.", "true"], ["untrue", "False", "not true"]),
    ("contains", "paris", ["Parisian"], ["Par is"]),
    ("regex", r"^\d{4}$", ["2024\n"], ["in 2024"]),
    ("regex", "Yes", ["Yes"], ["yes"]),
    ("number", 17, ["8 + 9 = 17", "17, not 18", "seventeen"], ["17 + 1 = 18", "seventy"]),
    (
        "json",
        {"city": "Lima", "n": [1, 2]},
        ['```json\n{"n": [1, 2.0], "city": "lima", "more": 0}\n```'],
        [
            '{"city": "Lima"}',
            '{"city": "Lima", "n": [2, 1]}',
            '{"city": "Lima", "n": [true, 2]}',
            "{city: Lima}",
        ],
    ),
    ("json", "[1, 2]", ["Here: [1,2]"], ["[1]", "[1, 2, 3]", "[" * 5000 + "a b c d e f g h"]),
    ("answer", {"a": None}, ['{"a": null}'], ["{}"]),
]


@pytest.mark.parametrize(("grade", "expect", "right", "near"), GRADED)
def test_right_and_nearly_right_answers(grade, expect, right, near):
    outcomes = {text: judge(text, expect, grade=grade).outcome for text in right + near}
    assert outcomes == dict.fromkeys(right, "pass") | dict.fromkeys(near, "fail")


def test_a_tolerance_is_exact_at_its_edge():
    outcomes = [judge(text, 0.3, grade="number", tolerance=0.1).outcome for text in ("0.2", "0.4", "0.401")]
    assert outcomes == ["pass", "pass", "fail"]


@given(st.sampled_from(GRADED), st.text() | st.text('0123456789,.-$ e[]{}":'))
def test_any_reply_gets_a_grade_that_says_what_was_expected(case, text):
    grade = judge(text, case[1], grade=case[0])
    assert grade.outcome in ("pass", "fail", "abstain")
    assert grade.expected
    assert grade.explanation


def test_a_pattern_that_takes_for_ever_is_not_the_models_failure():
    with pytest.raises(Ungraded) as stopped:
        judge("a" * 60 + "!", "(a|aa)+$", grade="regex")
    assert (stopped.value.grade.outcome, stopped.value.grade.reason) == ("skipped", "grader_timeout")


@pytest.fixture
def read(tmp_path):
    def written(text):
        (tmp_path / "tasks.jsonl").write_bytes(text.encode())
        return read_task_file(tmp_path / "tasks.jsonl").tasks

    return written


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TASKS,
        TASKS.replace("\n", "\r\n"),
        TASKS.replace("\n", "\r"),
        "\n \n" + TASKS.replace("\n", " \n\n\t"),
        TASKS.strip(),
        TASKS.replace("}", ', "grade": null, "tolerance": null}'),
        TASKS.replace('"prompt"', '"Prompt"'),
    ],
)
def test_a_file_as_people_save_it_means_the_same(read, text):
    assert read(text) == read(TASKS)


def test_a_line_separator_inside_a_prompt_is_text(read):
    assert read(TASKS.replace("8 + 9", "8\u2028+ 9"))[0].prompt == "What is 8\u2028+ 9?"


def test_a_moved_task_keeps_its_name_and_an_edited_one_does_not(read):
    first, second = (prompt.name for prompt in read(TASKS))
    assert read(TASKS.splitlines()[1])[0].name == second != first
    assert read(TASKS.replace("17", "18"))[0].name != first


@pytest.mark.parametrize(
    ("line", "words"),
    {
        '{"prompt": "a"}': "expect: is missing",
        '{"prompt": " ", "expect": "a"}': "prompt: is empty",
        '{"prompt": "a", "expct": "a"}': "Did you mean `expect`?",
        '{"prompt": "a", "expect": ""}': "any reply would pass",
        '{"prompt": "a", "expect": []}': "any reply would pass",
        '{"prompt": "a", "expect": null}': "expect: is missing",
        '{"prompt": "a", "expect": [{"a": 1}]}': '"grade": "json"',
        '{"prompt": "a", "expect": "1,5", "grade": "number"}': "should be a number",
        '{"prompt": "a", "expect": "(", "grade": "regex"}': "regular expression",
        '{"prompt": "a", "expect": "a", "grade": "json"}': "object or list",
        '{"prompt": "a", "expect": "a", "grade": "regexp"}': "Did you mean `regex`?",
        '{"prompt": "a", "expect": 3, "tolerance": 1}': '"grade": "number"',
        '{"prompt": "a", "expect": NaN}': "is not JSON",
        '{"prompt": "a", "expect": 1e999}': "expect",
        '{"prompt": "a\\ud800", "expect": "a"}': "is not JSON",
        '{"prompt": "a", "expect": "a"},': "Each line is one task",
        "{'prompt': 'a', 'expect': 'a'}": "Each line is one task",
        '[{"prompt": "a", "expect": "a"}]': "Each line is one task",
    }.items(),
)
def test_a_mistake_names_its_line(read, line, words):
    with pytest.raises(SoakdError, match=rf"tasks.jsonl, line 4: .*{re.escape(words)}"):
        read(f"{TASKS}\n{line}")


def test_one_id_cannot_name_two_tasks(read):
    with pytest.raises(SoakdError, match="line 2: id: another task"):
        read(TASKS.replace("{", '{"id": 1, '))


def test_an_empty_file(read):
    with pytest.raises(SoakdError, match="has no tasks"):
        read("\n")


def test_the_daemon_takes_the_tasks_in_turn(tmp_path, scripted, daemon):
    own = {"id": "own", "prompt": "Go", "expect": "^17$", "grade": "regex", "system": "Be", "max_tokens": 5}
    (tmp_path / "tasks.jsonl").write_text(TASKS + json.dumps(own | {"level": 3}))
    server = scripted(reply="17")
    schedule = {"workload": "prompts", "file": "tasks.jsonl", "tiers": "local", "every": "1h", "batch": 4}
    tasks = daemon.configure(server.tier(), schedules={"mine": schedule}).start().wait_for("tasks", 4)
    assert [task.outcome for task in tasks] == ["pass", "fail", "pass", "pass"]
    assert (tasks[2].item, tasks[2].level, tasks[3].item) == ("own", 3, tasks[0].item)
    assert (server.calls[2].text, server.calls[2].max_tokens) == ("Be\nGo", 5)
