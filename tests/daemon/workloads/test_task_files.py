"""Task files as people have them."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from soakd.common.errors import SoakdError
from soakd.daemon.providers.chat import Reply, ToolCall
from soakd.daemon.workloads.task_files import summary
from soakd.daemon.workloads.task_files.columns import Columns
from soakd.daemon.workloads.task_files.loading import read_task_file
from tests.support.agents import FakeAgent

PAIRS = [("What is 8 + 9?", "17"), ('Say "hi, you"', "hi, you")]
WEATHER = {"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}


@pytest.fixture
def read(tmp_path):
    def written(content, name="tasks.jsonl", **columns):
        text = content if isinstance(content, str) else "".join(f"{json.dumps(each)}\n" for each in content)
        (tmp_path / name).write_bytes(text.encode())
        return read_task_file(tmp_path / name, Columns(**columns))

    return written


def passes(task, *replies):
    return [task.judge(reply).outcome == "pass" for reply in replies]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'question,answer\nWhat is 8 + 9?,17\n"Say ""hi, you""","hi, you"\n'),
        ("a.CSV", '\ufeffQuestion;Expected\r\nWhat is 8 + 9?;17\r\n;\r\n\r\n"Say ""hi, you""";hi, you\r\n'),
        ("a.csv", 'sep=;\nMy evals, v2;;\n;;\nINPUT;Ideal;\nWhat is 8 + 9?;17;\n"Say ""hi, you""";hi, you;'),
        ("a.csv", ',prompt, target\r0,What is 8 + 9?, 17\r1,"Say ""hi, you""", "hi, you"\r'),
        ("a.tsv", 'Question\tExpected Answer\nWhat is 8 + 9?\t17\nSay "hi, you"\thi, you\n'),
        ("a.txt", 'Q\tA\nWhat is 8 + 9?\t17\n"Say ""hi, you"""\thi, you\n'),
        ("a.json", json.dumps([{"question": q, "answer": a} for q, a in PAIRS], indent=1)),
        ("a.json", json.dumps({"examples": [{"input": q, "target": a} for q, a in PAIRS]}, indent=1)),
        ("a.json", "\n".join(json.dumps({"Prompt": q, "expectedOutput": a}) for q, a in PAIRS)),
        ("a.jsonl", json.dumps([{"prompt": q, "expect": a} for q, a in PAIRS])),
        ("a.yaml", "".join(f"- prompt: '{q}'\n  expect: '{a}'\n" for q, a in PAIRS)),
    ],
)
def test_each_format_gives_the_same_tasks(read, name, text):
    assert read(text, name).tasks == read([{"prompt": q, "expect": a} for q, a in PAIRS]).tasks


def test_other_columns_are_labels_and_do_not_rename_an_item(read):
    (task,) = read("question,answer,topic,level,answer_type\nWhy?,So,logic,easy,word", "a.csv").tasks
    assert task.labels == {"topic": "logic", "level": "easy", "answer_type": "word"}
    assert task.content == read([{"prompt": "Why?", "expect": "So"}]).tasks[0].content


def test_columns_names_the_rest(read):
    text = "Frage,Antwort,grade\nWer?,Ich,7"
    (task,) = read(text, "a.csv", prompt="frage", expect="Antwort", labels=["grade"]).tasks
    assert (task.prompt, task.expect, task.labels) == ("Wer?", "Ich", {"grade": "7"})


def test_a_passage_goes_before_its_question(read):
    assert (
        read([{"passage": "Bo is 3.", "question": "Age?", "answer": 3}]).tasks[0].text == "Bo is 3.\n\nAge?"
    )


def test_decimal_commas_go_with_semicolons(read):
    file = read("question;answer\nHalf of 7?;3,5\nOdd;1,234", "a.csv")
    assert passes(file.tasks[0], "3.5", "35") == [True, False]
    assert file.doubts == ["Row 3: 1,234 could be 1.234 or 1234, so either passes."]


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.csv", "Why?,So\n", "no row names its columns"),
        ("a.csv", "question,answer\nOne, or two?,two", "row 2: has more cells than the header"),
        ("a.csv", 'question,answer\nA,b\n"Open,x\nMore,y', "row 3: cannot be read"),
        ("a.csv", "question,answer\nWhy?,", "row 2: expect: is missing"),
        ("a.csv", "question,answer,Answer\nWhy?,a,b", "is given twice"),
        ("a.csv", "question,answer,answer\nWhy?,a,b", "is given twice"),
        ("a.csv", "question,answer,target\nWhy?,a,b", "either 'answer' or 'target'"),
        ("a.csv", "question,answer,tolerence\nWhy?,1,2", "Did you mean `tolerance`?"),
        ("a.csv", "question,answer,grader\nWhy?,1,regex", "Did you mean `grade`?"),
        ("a.csv", "question,answer,not_contain\nWhy?,1,x", "Did you mean `not_contains`?"),
        ("a.jsonl", '{"frage": "a", "expect": "b"}', "columns = "),
        ("a.jsonl", '{"prompt": "a", "expect": "(?R)", "grade": "regex"}', "never ends"),
        ("a.jsonl", '{"prompt": "a", "choices": ["x", "y"], "answer": "z"}', "not one of its 2 options"),
        ("a.json", '[{"prompt": "a", "expect": "b"},]', "is not JSON"),
        ("a.xlsx", "PK", "Save it as CSV"),
        ("a.yaml", "a: [", "is not YAML"),
        ("a.yaml", "[" * 5000, "nested too deeply"),
        (
            "a.yaml",
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)),
            "aliases",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_names_its_cause(read, name, text, words):
    with pytest.raises(SoakdError, match=re.escape(words)):
        read(text, name)


def test_openais_evals_have_messages_as_input(read):
    turns = [
        {"role": "system", "content": "Add."},
        {"role": "system", "name": "example_user", "content": "1+1"},
        {"role": "system", "name": "example_assistant", "content": "2"},
        {"role": "user", "content": [{"type": "text", "text": "2+2"}]},
    ]
    chat, alone = read([{"input": turns, "ideal": ["4", "IV"]}, {"input": turns[:1], "ideal": "x"}]).tasks
    said = [(message.role, message.content) for message in chat.request().messages]
    assert said == [("system", "Add."), ("user", "1+1"), ("assistant", "2"), ("user", "2+2")]
    assert passes(chat, "It is IV.", "5") == [True, False]
    assert alone.request().messages[-1].role == "user"


def test_a_chat_that_ends_with_its_reply_expects_that(read):
    turns = [{"role": role, "content": text} for role, text in [("user", "Hi"), ("assistant", "Hello")]]
    (task,) = read([{"messages": turns}]).tasks
    assert (task.request().messages[-1].content, task.expect) == ("Hi", "Hello")


@pytest.mark.parametrize(
    "solution", ["600 + 600 = <<600+600=1200>>1200\n#### 1,200", r"So it is $\boxed{1200}$."]
)
def test_a_worked_solution_expects_its_result(read, solution):
    (task,) = read([{"question": "Twice 600?", "answer": solution}]).tasks
    assert passes(task, "600 * 2 = 1200", "1200 / 2 = 600") == [True, False]


@pytest.mark.parametrize(
    "record",
    [
        {"choices": ["fish", "mammal", "bird"], "answer": "b"},
        {"choices": ["fish", "mammal", "bird"], "answer": 1},
        {"options": ["A) fish", "B) mammal", "C) bird"], "answer": "Mammal"},
        {"choices": {"text": ["fish", "mammal", "bird"], "label": ["1", "2", "3"]}, "answerKey": "2"},
        {"A": "fish", "B": "mammal", "C": "bird", "answer": "(B)"},
    ],
)
def test_multiple_choice(read, record):
    (task,) = read([{"question": "A whale is a?"} | record]).tasks
    assert "A whale is a?\nA. fish\nB. mammal\nC. bird\n" in task.text
    assert passes(task, "B", "It is a mammal.", "A whale is a fish.", "A") == [True, True, False, False]


@pytest.mark.parametrize(
    ("answers", "letters", "is_certain"),
    [([0, 2], "AC", True), ([1, 3], "AC", True), ([2, 5], "AC", True), ([1, 1], "BB", False)],
)
def test_the_whole_file_says_what_numbered_answers_mean(read, answers, letters, is_certain):
    file = read([{"question": "Which?", "choices": ["2", "4", "5"], "answer": each} for each in answers])
    assert ("".join(task.expect for task in file.tasks), not file.doubts) == (letters, is_certain)


def test_every_check_must_hold(read):
    checks = [{"regex": r"^\w+"}, {"grade": "contains", "expect": "Peru"}]
    (task,) = read(
        [{"prompt": "?", "expect": "Lima", "not_contains": ["sorry", "AI"], "checks": checks}]
    ).tasks
    assert passes(task, "Lima, Peru", "Lima", "Sorry: Lima, Peru", "- Lima, Peru") == [
        True,
        False,
        False,
        False,
    ]


def test_silence_does_not_pass_not_contains(read):
    assert passes(read([{"prompt": "?", "not_contains": "sorry"}]).tasks[0], "Fine", " ") == [True, False]


@pytest.mark.parametrize(
    ("calls", "text", "reason"),
    [
        ([("weather", '{"city": "lima", "unit": "C"}')], "", None),
        ([("weather", '{"city": "Quito"}')], "", "wrong"),
        ([("weather", '{"city": "Lima"}')] * 2, "", "wrong"),
        ([("weather", "{")], "", "wrong"),
        ([], '{"name": "weather", "arguments": {"city": "Lima"}}', "tool_call_as_text"),
    ],
)
async def test_an_expected_call(read, calls, text, reason):
    expected = {"name": "weather", "arguments": {"city": "Lima"}}
    (task,) = read([{"prompt": "Rain in Lima?", "tools": [WEATHER], "expect": expected}]).tasks
    reply = Reply(text=text, tool_calls=[ToolCall("1", *call) for call in calls])
    native, plain = (FakeAgent(lambda _: reply, native_tools=has) for has in (True, False))
    assert (await task.attempt(native)).reason == reason
    assert ((await task.attempt(plain)).outcome == "pass") == bool(text)
    assert (len(native.requests[0].tools), len(plain.requests[0].tools)) == (1, 0)
    assert "weather" in plain.requests[0].messages[0].content


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ({"expect": "\bcat\b", "grade": "regex"}, "control character"),
        (
            {"expect": "First add the two numbers, then take away what was spent, which leaves four"},
            "14 words",
        ),
        ({"expect": "Lima", "not_contains": "lim"}, "forbids"),
    ],
)
def test_a_task_that_can_hardly_pass_is_warned_of(read, task, words):
    (warning,) = summary.warnings(read([{"prompt": "?"} | task]))
    assert warning.startswith("Line 1 can hardly pass.") and words in warning


def test_check_shows_the_first_task(daemon, scripted):
    (daemon.folder / "a.csv").write_text(
        "Question;Answer;Topic\nCapital of Peru?;Lima;maps\nWhy?;" + "so " * 20
    )
    schedule = {"workload": "prompts", "file": "a.csv", "tiers": "local", "every": "1h"}
    said = daemon.configure(scripted().tier(), schedules={"mine": schedule}).command("check").stdout
    for words in (
        "2 tasks in a.csv (CSV)",
        "Capital of Peru?",
        "answer: Lima",
        "Topic = maps",
        "Row 3 can hardly",
    ):
        assert words in said


KEYS = """prompt input messages answer expect choices tools checks assert grade level role content name
    type value text label prompts tests vars A B""".split()
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-1, 3)
    | st.sampled_from([*KEYS, "", "user", "contains", "{{a}}", "#### 1"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
    max_leaves=10,
)


@settings(max_examples=300)
@given(st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=4), st.sampled_from(["jsonl", "yaml", "csv"]))
def test_any_record_is_read_or_refused(tmp_path_factory, record, suffix):
    path, record = tmp_path_factory.getbasetemp() / f"any.{suffix}", {"question": "Why?"} | record
    cells = ['"{}"'.format(json.dumps(value).strip('"').replace('"', '""')) for value in record.values()]
    path.write_text(
        f"{','.join(record)}\n{','.join(cells)}"
        if suffix == "csv"
        else json.dumps(record, indent=1 if suffix == "yaml" else None)
    )
    try:
        tasks = read_task_file(path).tasks
    except SoakdError as error:
        assert str(path) in str(error)
    else:
        assert all(task.text is not None and task.judge("A").explanation for task in tasks)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("t.jsonl", '{"prompt": "p", "tools": [{"type": "function"}]}', "line 1"),
        ("t.yaml", '- {prompt: p, expect: "\\ud83d"}', "is not YAML"),
        ("t.yaml", f"prompts: [p]\ntests: {'x' * 300}", "names a file that cannot be read"),
    ],
)
def test_odd_files_are_refused_in_words(tmp_path, name, text, cause):
    (path := tmp_path / name).write_text(text)
    with pytest.raises(SoakdError, match=cause):
        read_task_file(path)
