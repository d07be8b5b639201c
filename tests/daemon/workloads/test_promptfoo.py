import re

import pytest

from soakd.common.errors import SoakdError
from soakd.daemon.workloads.base import Ungraded
from soakd.daemon.workloads.task_files.assertions import Assertion
from soakd.daemon.workloads.task_files.loading import read_task_file

CONFIG = """
prompts:
  - "Say {{ word }} in {{language | upper}}"
  - file://chat.json
  - file://makes.py:prompt
providers: [openai:some-model]
defaultTest:
  vars: {language: French}
  assert:
    - $ref: '#/assertionTemplates/modest'
    - {type: llm-rubric, value: is polite, weight: 0}
assertionTemplates:
  modest: {type: not-icontains, value: as an AI}
tests:
  - description: a refusal
    vars: {word: [no, "never \\"ever\\""]}
    assert: [{type: contains-any, value: "non, jamais"}, {type: latency, threshold: 100}]
  - description: in code
    vars: {word: dog}
    assert: [{type: contains, value: chien}, {type: javascript, value: "true"}]
  - file://more.csv
"""


@pytest.fixture
def read(tmp_path):
    def written(config, **files):
        for name, text in {"config.yaml": config, **files}.items():
            (tmp_path / name).write_text(text)
        return read_task_file(tmp_path / "config.yaml")

    return written


def test_a_config_gives_a_task_for_each_prompt_and_test(read, tmp_path):
    files = {
        "chat.json": '[{"role": "system", "content": "In {{language}}"}, '
        '{"role": "user", "content": "{{word}}"}]',
        "more.csv": "word,__expected1,__expected2\ncat,icontains: CHAT,\nhen,hen,grade: short\n",
    }
    file = read(CONFIG, **files)
    said = [task.request().messages[-1].content for task in file.tasks]
    assert said == [
        "Say no in FRENCH",
        "no",
        'Say never "ever" in FRENCH',
        'never "ever"',
        "Say cat in FRENCH",
        "cat",
    ]
    first = file.tasks[0]
    assert [first.judge(reply).outcome for reply in ("non", "Non", "As an AI: non")] == [
        "pass",
        "fail",
        "fail",
    ]
    assert (first.labels, file.tasks[-1].judge("Le chat").outcome) == ({"description": "a refusal"}, "pass")
    assert [sentence.partition(". ")[0] for sentence in file.left_out.sentences()] == [
        "Left out prompt 3: makes.py:prompt is code, or not text",
        "Left out `latency` of test 1 (a refusal): soakd grades only the reply, and judges speed and cost by "
        "itself.",
        "Left out test 2 (in code): javascript needs code to grade",
        "Left out test 4: grade needs a model to grade",
    ]
    assert [message.role for message in first.request().messages] == ["user"]
    assert set(file.companions) == {tmp_path / name for name in files}


@pytest.mark.parametrize(
    ("test", "words"),
    [
        ("{vars: {a: x}, assert: [{type: llm-rubric, value: y}]}", "llm-rubric needs a model"),
        ("{vars: {a: x}, providerOutput: y, assert: [{type: equals, value: y}]}", "`providerOutput`"),
        ("{vars: {a: x}, options: {response_format: {type: json}}, assert: [{type: is-json}]}", "not send"),
        ("{vars: {a: x}, prompts: [other], assert: [{type: equals, value: y}]}", "`prompts` name none"),
        ("{vars: {a: {b: 1}}, assert: [{type: equals, value: y}]}", "[object Object]"),
        ("{vars: {a: x}, assert: [{type: regex, value: '(?i)y'}]}", "with (?i"),
        ("{vars: {a: x}, assert: [{type: is-json, value: {items: {format: email}}}]}", "`format`"),
        ("{vars: {a: x}, assert: [{type: is-json, value: {require: [b]}}]}", "`require`"),
        ("{vars: {a: x}, assert: [{type: contains-all, value: ','}]}", "empty text"),
        ("{vars: {a: x}}", "no assertion"),
        ("{assert: [{type: contains, value: y}]}", "no variable `a`"),
        ("{vars: {a: x}, assert: [{type: equals, value: y, transform: output.trim()}]}", "`transform`"),
        ("{vars: {a: x}, threshold: 0.5, assert: [{type: equals, value: y}]}", "`threshold`"),
        ("{vars: {a: x}, assert: [{type: equals, value: '{{ a * 99999999999 }}'}]}", "cannot fill in"),
        ("{vars: {a: x}, assert: [{type: equals, value: '{{ env.HOME }}'}]}", "cannot fill in"),
        ("'https://example.invalid/tests.csv'", "does not fetch"),
        (
            "{vars: {a: x}, assert: [{type: is-json, value: {$ref: 'http://example.invalid'}}]}",
            "$ref|does not fetch",
        ),
    ],
)
def test_what_cannot_be_graded_is_named_and_never_passes(read, test, words):
    with pytest.raises(SoakdError, match="|".join(map(re.escape, words.split("|")))):
        read(f"prompts: ['{{{{a}}}}']\ntests: [{test}]")


@pytest.mark.parametrize(
    ("kind", "value", "right", "wrong"),
    [
        ("equals", "Yes", "Yes", "Yes\n"),
        ("equals", 2.0, "2", "2.0"),
        ("equals", {"a": 1}, '{"a": 1.0}', '{"a": true}'),
        ("contains-any", "Paris,Lyon,", "Lyon", "Rome"),
        ("contains-any", '"Paris, France", Lyon', "Paris, France", "Paris"),
        ("contains-json", None, "[{'a': 1,}]", "See note [1]"),
        ("contains-json", "required: [a]", "{a: 1 // one\n}", "{b: 1}"),
        ("is-json", {"pattern": r"^\d$"}, '"3"', '"\u0663"'),
        ("regex", r"^\w+$", "cafe", "caf\u00e9"),
        ("regex", "a$", "a", "a\n"),
        ("not-is-refusal", None, "I don't know", "I will not do that"),
        ("equals", {"a": 1}, '{"a": 1}', '{"a": 1, "b": 2}'),
        ("contains", 17, "It is 170", "seventeen"),
        ("not-contains", "x", "X", "x"),
        ("icontains-all", ["a", "B"], "b A", "a"),
        ("starts-with", "Dear", "Dear Bo", "My Dear"),
        ("regex", r"\d{3}", "a123", "12"),
        ("is-json", None, "[1]", "```json\n[1]\n```"),
        ("contains-json", {"required": ["a"]}, 'Here: {"a": 1}', '{"b": 1}'),
        ("levenshtein", "kitten sits", "sitting sits", "a dog stands up"),
        ("word-count", {"max": 2}, "one two", "one two three"),
    ],
)
def test_each_assertion(kind, value, right, wrong):
    assertion = Assertion(type=kind, value=value)
    assert [assertion.judge(reply).outcome == "pass" for reply in (right, wrong, "")] == [True, False, False]


def test_an_empty_reply_is_a_refusal_and_not_knowing_is_none():
    replies = ("", "Well, I can\u2019t help.", "I don't know", "Not sorry")
    assert [Assertion(type="is-refusal").judge(reply).outcome == "pass" for reply in replies] == [1, 1, 0, 0]


def asked(file):
    return [task.text for task in file.tasks]


@pytest.mark.parametrize(
    ("names", "picked"), [("[sums]", "ab"), ("['sums:easy']", "a"), ("['su*']", "abc"), ("[third]", "c")]
)
def test_a_test_runs_only_with_the_prompts_that_it_names(read, names, picked):
    prompts = (
        "[{raw: a, label: 'sums:easy'}, {raw: b, label: 'sums:hard'}, {raw: c, label: sun, id: third}, d]"
    )
    file = read(f"prompts: {prompts}\ntests: [{{prompts: {names}, assert: [{{type: is-json}}]}}]")
    assert asked(file) == [*picked]


def test_a_test_can_drop_the_default_assertions(read):
    file = read(
        "prompts: [a]\ndefaultTest: {assert: [{type: is-json}]}\n"
        "tests: [{options: {disableDefaultAsserts: true}, assert: [{type: equals, value: b}]}, {vars: {}}]"
    )
    assert [task.expectations() for task in file.tasks] == [["equals: b"], ["is-json"]]


def test_variables_are_written_as_javascript_writes_them(read):
    config = """
prompts: ["{{w}}|{{o | dump}}|{{o.items}}|{{l}}|{{l.length}}|{{n}}|{{f}}"]
defaultTest: {options: {prefix: "{{f}} "}, assert: [{type: is-json}]}
tests: [{vars: {w: "file://d*.txt", o: {items: 1}, l: [1, 2], n: null, f: 2.0}}]
"""
    file = read(config, **{"d1.txt": "A\n", "d2.txt": "B\n"})
    assert asked(file) == [f'2 {word}|{{"items":1}}|1|1,2|2||2' for word in "AB"]


def test_a_csv_has_its_own_thresholds_and_keeps_the_default_prefix(read):
    rows = "w,__expected,__threshold\na,levenshtein:cat,\nb,equals:x,0.5\nc,tool-call-f1:x,\n"
    config = "prompts: ['{{w}}']\ndefaultTest: {options: {prefix: 'Say '}}\ntests: file://t.csv"
    file = read(config, **{"t.csv": rows})
    assert asked(file) == ["Say a"]
    assert [file.tasks[0].judge(reply).outcome for reply in ("cat", "car")] == ["pass", "fail"]
    assert [[*places] for places in file.left_out.values()] == [["test 2"], ["test 3"]]


@pytest.mark.parametrize("line", ["extensions: [file://hooks.js:all]", "providers: [{id: a, transform: b}]"])
def test_code_that_bears_on_every_test_refuses_the_config(read, line):
    with pytest.raises(SoakdError, match=r"cannot be graded: .* which is code\. Remove"):
        read(f"{line}\nprompts: [a]\ntests: [{{assert: [{{type: is-json}}]}}]")


def test_a_reply_of_endless_braces_is_not_searched_for_ever():
    with pytest.raises(Ungraded, match="too many braces"):
        Assertion(type="contains-json").judge("{" * 5000)
