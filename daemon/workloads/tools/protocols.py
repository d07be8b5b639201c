"""The two ways in which a model can call a tool."""

import json
from typing import Protocol

from soakd.daemon.providers.chat import Message, Reply, Request, Tool, ToolCall
from soakd.daemon.workloads.grading import json_in
from soakd.daemon.workloads.tools.puzzles import ANSWER_FILE
from soakd.daemon.workloads.tools.toolbox import signature
from soakd.storage.records import Json

_ROLE = f"You do tasks in a workspace of files, with tools. A task ends once {ANSWER_FILE} is written."


class CallProtocol(Protocol):
    name: str

    def system(self, tools: list[Tool]) -> str: ...

    def request(self, messages: list[Message], tools: list[Tool], max_tokens: int) -> Request: ...

    def calls(self, reply: Reply) -> list[ToolCall]:
        """Empty when the model has stopped."""

    def result(self, call: ToolCall, text: str) -> Message: ...


class Native:
    name = "native"

    def system(self, tools: list[Tool]) -> str:
        return _ROLE

    def request(self, messages: list[Message], tools: list[Tool], max_tokens: int) -> Request:
        return Request(list(messages), max_tokens, tools=tools)

    def calls(self, reply: Reply) -> list[ToolCall]:
        return reply.tool_calls

    def result(self, call: ToolCall, text: str) -> Message:
        return Message("tool", text, answers=call)


class ConstrainedJson:
    name = "json"

    def system(self, tools: list[Tool]) -> str:
        how = 'Reply with one JSON object: "tool", and that tool\'s arguments. The tools:'
        return "\n".join([f"{_ROLE} {how}", *map(signature, tools)])

    def request(self, messages: list[Message], tools: list[Tool], max_tokens: int) -> Request:
        shapes = [_shape(tool.name, tool.parameters) for tool in tools]
        return Request(list(messages), max_tokens, schema={"anyOf": shapes})

    def calls(self, reply: Reply) -> list[ToolCall]:
        found = json_in(reply.text)
        if not isinstance(found, dict) or "tool" not in found:
            return []
        name = str(found.pop("tool"))
        # A server that ignores the schema lets a model nest them, as most were trained to.
        return [ToolCall(name=name, arguments=json.dumps(found.get("arguments", found)))]

    def result(self, call: ToolCall, text: str) -> Message:
        return Message("user", text)


def _shape(name: str, parameters: Json) -> Json:
    return {
        "type": "object",
        "properties": {"tool": {"const": name}, **parameters["properties"]},
        "required": ["tool", *parameters["required"]],
        "additionalProperties": False,
    }
