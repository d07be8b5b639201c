"""Finds a tool call that stayed in a reply's text, because a template or a parser does not fit the model."""

import re
from collections.abc import Collection

_NAME = r"[\w.:-]{1,80}"
# What chat templates put before a call, with the start of the call itself.
_MARKED = re.compile(
    r"(?:<[|\uff5c]?(?:\w{1,12}:)?(?:tool|function)[_▁]?calls?(?:[_▁][a-z]{1,8}){0,2}[|\uff5c]?>"
    r"|<\|(?:python_tag|python_start|START_ACTION|action_start\|><\|plugin)\|>|<start_function_call>"
    r"|\[TOOL_(?:CALLS|REQUEST)\]|\bfunctools(?=\[\{))"
    rf"\s{{0,40}}(?:[\[{{<]|{_NAME}(?:[\[{{(<]|\s{{1,9}}[{{<]))"
    rf"|<function={_NAME}>|<(?:\S{{1,12}})?invoke name=\"{_NAME}\">"
    rf"|\bto=functions\.{_NAME} ?(?:<\||json|\{{)",
    re.I,
)
_NAME_KEY = r'"(?:name|tool|tool_name|function|action)": ?"(?P<name>[^"]{1,80})"'
_ARGUMENTS_KEY = r'"(?:arguments|parameters|args|input|action_input)":(?! ?\{ ?"type": ?"object")'
_WRAPPING = r'(?:<\w{1,20}> ?)?(?:[\[{] ?|"(?:type|id)": ?"[^"]{0,80}", ?|"(?:function|tool_calls?)": ?){1,9}'
# Calls with no mark, which count only with the name of a tool on offer. White space is one blank by now.
_UNMARKED = [
    re.compile(shape)
    for shape in (
        rf"{_WRAPPING}{_NAME_KEY}, ?{_ARGUMENTS_KEY}",
        rf"{_WRAPPING}{_ARGUMENTS_KEY}.*{_NAME_KEY} ?\}}",
        rf"\[(?P<name>{_NAME})\((?:\w+ ?=.*)?\)\]$",
        rf"<(?P<name>{_NAME})> ?[<{{].*</(?P=name)>$",
        rf"Action: (?P<name>{_NAME}) Action Input:",
    )
]
# These are also how a program calls a function, so they do not count as a block of code.
_PLAIN_CALL = re.compile(rf"(?:print\()?(?:\w+\.)?(?P<name>{_NAME})(?:\((?:\w+ ?=|\{{).*\)| ?\{{ ?\".*\}})$")
_FENCED = re.compile(r"(?ms)^ {0,8}```(?P<language>[^\n`]*)\n(?P<code>.*?)(?:``` *$|\Z)")
_QUOTED = re.compile(r"`[^`\n]*`")
_LINE_OF_A_CALL = re.compile(r"(?m)^(?:[\[{<]|Action:|[\w.]{1,80}\()|(?<=[.:] )[\[{]")
_MOST_TRIES = 8
_EXPLAINS = re.compile(
    r"(?i)example|e\.g\.|for instance|such as|looks? like|like (this|so)|\bformat|syntax|\bwould\b"
    r"|\byou (can|could)\b"
)
_LEAD_IN_CHARACTERS = 160
_CALL_ENDINGS = tuple(">}])")
_CALL_LANGUAGES = ("tool_code", "tool_call", "tool_calls", "tool")
_DATA_LANGUAGES = ("", "json", "xml")


def has_call_as_text(text: str, names: Collection[str]) -> bool:
    """A call that is quoted, or is given as an example, is none."""
    text = text.strip()
    blocks = list(_FENCED.finditer(text))
    if blocks and blocks[-1].end() == len(text) and not _is_explained(text, blocks[-1].start()):
        language, code = blocks[-1]["language"].strip().lower(), blocks[-1]["code"].strip()
        if language in _CALL_LANGUAGES and _is_call(code, names):
            return True
        is_marked = _MARKED.match(code) and any(name in code for name in names)
        if language in _DATA_LANGUAGES and (is_marked or _is_call(code, names, in_code=True)):
            return True
    prose = _QUOTED.sub("_", _FENCED.sub("_", text))
    ends_as_a_call = text.endswith(_CALL_ENDINGS)
    if marked := _MARKED.search(prose):
        line = prose[: marked.start()].rpartition("\n")[2].strip()
        starts_a_line = not line or line.startswith("<|")
        return (starts_a_line or ends_as_a_call) and not _is_explained(prose, marked.start())
    starts = [found.start() for found in _LINE_OF_A_CALL.finditer(prose)] if ends_as_a_call else []
    return _is_call(prose, names) or any(
        _is_call(prose[start:], names) and not _is_explained(prose, start) for start in starts[:_MOST_TRIES]
    )


def _is_explained(text: str, start: int) -> bool:
    lead_in = text[max(0, start - _LEAD_IN_CHARACTERS) : start].rstrip()
    return not lead_in.endswith(".") and bool(_EXPLAINS.search(re.split(r"\n|[.!?] (?=[A-Z])", lead_in)[-1]))


def _is_call(text: str, names: Collection[str], *, in_code: bool = False) -> bool:
    text, shapes = " ".join(text.split()), _UNMARKED if in_code else [*_UNMARKED, _PLAIN_CALL]
    found = filter(None, (shape.match(text) for shape in shapes))
    return any(each["name"].removeprefix("functions.") in names for each in found)
