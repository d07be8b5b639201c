"""A server that cannot parse the model's tool call reports an error of its own."""

from dataclasses import replace

import pytest

from soakd.daemon.providers.chat import Tool
from soakd.daemon.providers.errors import classify, error_in
from tests.support.scripted import Raw
from tests.support.scripted_calls import QUESTION, call


@pytest.mark.parametrize(
    "said",
    [
        "XML syntax error on line 3: element <parameter> closed by </function>",
        "failed to parse JSON: unexpected end of JSON input",
        "failed to parse XML: EOF",
        "incomplete GLM tool call: EOF",
        "mismatched arg_key and arg_value counts: 2 keys, 1 values",
        "empty function name",
        "The model produced output that does not match the expected peg-native format",
        "The model produced output that does not match the expected peg-gemma4 format",
    ],
)
def test_a_parsers_error_is_the_models_mistake_when_tools_were_offered(said):
    assert classify(500, {"error": said}, {}, with_tools=True).reason == "bad_tool_call"
    assert error_in({"error": {"message": said}}, with_tools=True).reason == "bad_tool_call"
    assert classify(400, {"error": said}, {}, with_tools=True).reason == "bad_request"


@pytest.mark.anyio
@pytest.mark.parametrize("status", [200, 500])
async def test_it_ends_a_generation_only_if_tools_were_offered(scripted, status):
    server = scripted(reply=Raw([{"error": "failed to parse JSON: EOF"}], status))
    offering = replace(QUESTION, tools=[Tool("add", "Adds.", {"type": "object"})])
    reply = await call(server, offering)
    assert (reply.error, reply.finish_reason) == (None, "bad_tool_call")
    assert (await call(server)).error.reason == "server_error"
    server.reply = Raw([{"error": "CUDA error: out of memory"}], status)
    assert (await call(server, offering)).error.reason == "server_error"
