"""What is wrong with a reply, and what only looks so."""

import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from soakd.daemon.providers.chat import CallError, Reply, Tool, ToolCall
from soakd.daemon.providers.flaws import flaw_of, offered_tools
from soakd.daemon.providers.tool_schema import SchemaCheck

SCHEMA = {
    "type": "object",
    "properties": {"path": {"type": "string"}, "lines": {"type": "integer", "minimum": 1}},
    "required": ["path"],
}
TOOLS = [Tool("read", "", SCHEMA), Tool("now", "", {})]
CALL = '{"name": "read", "arguments": {"path": "a.md"}}'
PROSE = " ".join(f"Note {n} is about topic {n * n}." for n in range(200))


@pytest.mark.parametrize(
    "text",
    [
        f"<tool_call>\n{CALL}\n</tool_call>",
        f"Let me look. <tool_call>{CALL}</tool_call>",
        f"I will check the format.\n<tool_call>\n{CALL}\n</tool_call>\nOne moment.",
        '<tool_call>\n{"name": "made_up", "arguments": {',
        "<tool_call>\n<function=read>\n<parameter=path>\na.md\n</parameter>\n</function>\n</tool_call>",
        "<function=read>\n<parameter=path>\na.md\n</parameter>\n</function>\n</tool_call>",
        "<tool_call>read\n<arg_key>path</arg_key>\n<arg_value>a.md</arg_value>\n</tool_call>",
        f"<|tool_call|>[{CALL}]",
        '[TOOL_CALLS]read[ARGS]{"path": "a.md"}',
        f"[TOOL_CALLS] [{CALL}]",
        '<|python_tag|>{"name": "read", "parameters": {"path": "a.md"}}',
        "<\uff5ctool▁calls▁begin\uff5c><\uff5ctool▁call▁begin\uff5c>read<\uff5ctool▁sep\uff5c>{}",
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.read:0<|tool_call_argument_begin|>{}",
        '<|channel|>commentary to=functions.read <|constrain|>json<|message|>{"path": "a.md"}',
        '<minimax:tool_call>\n<invoke name="read">\n</invoke>\n</minimax:tool_call>',
        "<start_function_call>call:read{path:<escape>a.md<escape>}<end_function_call>",
        '<|tool_call_start|>[read(path="a.md")]<|tool_call_end|>',
        f"<tools>\n{CALL}\n</tools>",
        CALL,
        f"{CALL}\nThat should do.",
        f"I will read it.\n\n{json.dumps(json.loads(CALL), indent=2)}",
        f"I will read it:\n```json\n{json.dumps(json.loads(CALL), indent=2)}\n```",
        f'{{"type": "function", "function": {CALL}}}',
        '{"arguments": {"path": "a.md"}, "name": "read"}',
        '[read(path="a.md")]',
        'read(path="a.md")',
        'read{"path": "a.md"}',
        '```tool_code\nprint(default_api.read(path="a.md"))\n```',
        "<read>\n<path>a.md</path>\n</read>",
        f"<think>I need the file.\n<tool_call>{CALL}</tool_call></think>",
        pytest.param(f'<tool_call>{{"name": "read", "arguments": {{"path": "{PROSE * 20}', id="long"),
    ],
)
def test_a_call_in_the_text_is_a_flaw_only_where_tools_were_offered(text):
    assert flaw_of(TOOLS, Reply(text=text)) == "tool_as_text"
    assert flaw_of([], Reply(text=text)) in (None, "empty")


@pytest.mark.parametrize(
    "text",
    [
        "NO_REPLY",
        "HEARTBEAT_OK",
        'I used the "read" tool, as read(path="a.md"), and found nothing.',
        "Qwen wraps each call in <tool_call> and </tool_call> tags.",
        f"The template prints `<tool_call>{CALL}</tool_call>`",
        f"The log had <tool_call>{CALL}</tool_call> in it, so the parser is off.",
        f"A call looks like this:\n```json\n{CALL}\n```",
        f"For example:\n<tool_call>\n{CALL}\n</tool_call>",
        f"It sent\n```\n<tool_call>{CALL}</tool_call>\n```\nand the server ignored that.",
        f"Here is the test:\n```python\ncall = {CALL}\nread(path='a.md')\n```",
        "Here it is:\n```\nread(path='a.md')\n```",
        json.dumps({"name": "read", "parameters": SCHEMA}),
        '{"name": "Ada", "arguments": ["it is cheap"]}',
        f"<think>Perhaps <tool_call>{CALL}</tool_call></think>It is in a.md.",
        pytest.param(PROSE, id="prose"),
        pytest.param("0, " * 2000, id="data"),
        pytest.param("I will not be late.\n" * 20, id="lines"),
    ],
)
def test_prose_code_and_silent_words_are_sound(text):
    assert flaw_of(TOOLS, Reply(text=text, finish_reason="stop")) is None


@pytest.mark.parametrize(
    ("name", "arguments", "flaw"),
    [
        ("read", '{"path": "a", "lines": 2.0, "more": 1}', None),
        ("now", "", None),
        ("now", "null", None),
        ("read", '{"path": "a"', "bad_tool_call"),
        ("read", '{"path": "a"}{"path": "b"}', "bad_tool_call"),
        ("", "{}", "bad_tool_call"),
        ("open", "{}", "unknown_tool"),
        ("read", "", "bad_arguments"),
        ("read", '{"path": "a", "lines": "2"}', "bad_arguments"),
        ("read", '{"path": "a", "lines": true}', "bad_arguments"),
        ("read", '{"path": "a", "lines": 0}', "bad_arguments"),
        ("now", "[]", "bad_arguments"),
    ],
)
def test_each_call_is_held_to_its_tool(name, arguments, flaw):
    calls = [ToolCall("1", "now", "{}"), ToolCall("2", name, arguments)]
    assert flaw_of(TOOLS, Reply(tool_calls=calls)) == flaw


def test_tools_are_read_in_every_api_and_unlisted_ones_are_not_unknown():
    listed = [
        {"type": "function", "function": {"name": "a", "parameters": SCHEMA}},
        {"name": "b", "input_schema": SCHEMA},
        {"type": "namespace", "tools": [{"type": "function", "name": "c", "parameters": SCHEMA}]},
        7,
    ]
    assert offered_tools(listed) == [Tool(name, "", SCHEMA) for name in "abc"]
    reply = Reply(tool_calls=[ToolCall("1", "d", "{}")])
    assert flaw_of(offered_tools([*listed, {"type": "mcp"}]), reply) is flaw_of(None, reply) is None


GAVE_UP = CallError("cancelled", "")
LOOP = "Well. " + "I should check the notes first. " * 12 + "I sho"


@pytest.mark.parametrize(
    ("reply", "asked", "flaw"),
    [
        (Reply(text=" \n"), {}, "empty"),
        (Reply(reasoning="Hm."), {}, "empty"),
        (Reply(text="<think>Hm.</think>"), {}, "empty"),
        (Reply(output_tokens=1), {"may_be_silent": True}, None),
        (Reply(output_tokens=40), {"may_be_silent": True}, "empty"),
        (Reply(finish_reason="content_filter"), {}, None),
        (Reply(error=GAVE_UP), {}, None),
        (Reply(text=PROSE, finish_reason="length"), {"max_tokens": 500}, "token_limit"),
        (Reply(tool_calls=[ToolCall("1", "read", '{"pa')], finish_reason="max_tokens"), {}, "token_limit"),
        (Reply(finish_reason="length"), {"max_tokens": 1}, None),
        (Reply(text=PROSE, error=GAVE_UP), {}, None),
        (Reply(text=LOOP, error=GAVE_UP), {}, "repeat_limit"),
        (Reply(reasoning=LOOP, finish_reason="length"), {}, "repeat_limit"),
        (Reply(text=PROSE[:900] * 5, finish_reason="length"), {}, "repeat_limit"),
        (
            Reply(text="".join(f"{n}. Check it.\n" for n in range(99)) + "9", error=GAVE_UP),
            {},
            "repeat_limit",
        ),
        (Reply(tool_calls=[ToolCall("1", "read", "{" + "\n" * 400)], error=GAVE_UP), {}, "repeat_limit"),
        (Reply(tool_calls=[ToolCall("1", "now", "{}")] * 20), {}, "repeat_limit"),
        (Reply(text="It is done. " * 300, finish_reason="stop"), {}, "repeat_limit"),
        (Reply(error=CallError("bad_tool_call", "")), {}, "bad_tool_call"),
    ],
)
def test_empty_cut_and_endless_replies(reply, asked, flaw):
    assert flaw_of(TOOLS, reply, **asked) == flaw


KEYS, SCALARS = st.sampled_from("ab"), st.sampled_from([None, 2, 3, 2.5, "", "abc"])
VALUES = st.recursive(
    SCALARS | st.booleans(), lambda x: st.lists(x, max_size=2) | st.dictionaries(KEYS, x), max_leaves=4
)
OWN_RULES = {
    "type": st.sampled_from(["object", "array", "string", "integer", "number", ["boolean", "null"]]),
    "enum": st.lists(SCALARS, min_size=1, max_size=3),
    "required": st.lists(KEYS, unique=True),
} | dict.fromkeys(("minimum", "exclusiveMaximum", "maxLength", "minItems"), st.integers(1, 3))
SCHEMAS = st.recursive(
    st.one_of(st.fixed_dictionaries({key: rule}) for key, rule in OWN_RULES.items()),
    lambda x: st.fixed_dictionaries(
        {},
        optional={"properties": st.dictionaries(KEYS, x), "items": x, "additionalProperties": st.booleans()}
        | dict.fromkeys(("anyOf", "allOf"), st.lists(x, min_size=1, max_size=2)),
    ),
    max_leaves=4,
)


@given(VALUES, SCHEMAS)
def test_the_schema_check_agrees_with_the_jsonschema_package(value, schema):
    schema = {"$defs": {"it": schema}, "$ref": "#/$defs/it"}
    assert SchemaCheck().breaks(value, schema) != jsonschema.Draft202012Validator(schema).is_valid(value)


@pytest.mark.parametrize(
    "schema",
    [
        {"$ref": "other.json#/a"},
        {"allOf": [{"$ref": "#"}] * 50},
        {"properties": {"a": {"pattern": "^(a+)+$"}}},
        {"type": {}, "required": [[]], "properties": 3, "enum": 1, "anyOf": [], "$ref": 5},
    ],
)
def test_what_cannot_be_checked_in_bounded_time_fits(schema):
    assert not SchemaCheck().breaks({"a": "a" * 60 + "!"}, schema)


def test_the_calls_of_one_reply_share_one_allowance():
    """So that a thousand of them cannot hold up the gateway."""
    tools = [*TOOLS, Tool("deep", "", {"allOf": [{"$ref": "#"}] * 3})]
    wrong, deep = ToolCall("1", "read", "{}"), ToolCall("2", "deep", "{}")
    assert flaw_of(tools, Reply(tool_calls=[wrong, deep])) == "bad_arguments"
    assert flaw_of(tools, Reply(tool_calls=[deep, wrong])) is None
