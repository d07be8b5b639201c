"""An agent with a title call and a tool, its model, and files of its captured calls."""

import json
import signal
import subprocess
from contextlib import contextmanager

from tests.support import owner
from tests.support.daemon import PATIENCE_S, SOAKD
from tests.support.scripted import Answer, echo

PARAMETERS = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
TOOLS = [
    {"type": "function", "function": {"name": "read", "description": "Reads.", "parameters": PARAMETERS}}
]
TITLE = "You are a title generator."


def model(asked):
    """It reads the file that it is asked about, and then says so."""
    if not asked.tools:
        return "A fine title" if TITLE in asked.text else echo(asked)
    if asked.messages[-1]["role"] == "tool":
        return "I have read it."
    return Answer(tool_calls=[("read", {"path": asked.prompt})])


def calls_of(topic):
    """One conversation: each call's kind, messages and tools, and the reply."""
    start = [{"role": "system", "content": owner.SYSTEM}, {"role": "user", "content": topic}]
    function = {"name": "read", "arguments": json.dumps({"path": topic})}
    acted = {"role": "assistant", "content": "", "tool_calls": [{"id": "c1", "function": function}]}
    result = {"role": "tool", "tool_call_id": "c1", "content": f"The text of {topic}."}
    return [
        ("side", [{"role": "system", "content": TITLE}, start[1]], [], {"content": "A fine title"}),
        ("turn", start, TOOLS, acted),
        ("tool", [*start, acted, result], TOOLS, {"content": "I have read it."}),
    ]


def converse(url, topic, **more):
    for _, messages, tools, _ in calls_of(topic):
        headers = {"x-session-id": topic} | more.get("headers", {})
        body = more | {"headers": headers, "messages": messages, "tools": tools}
        owner.chat(url, "openai", **body).raise_for_status()


def records(*topics):
    return [
        {"id": f"call-{n}-{kind}", "captured": 100.0 + 3 * n + step, "gateway": "home", "kind": kind}
        | {"conversation": n + 1, "messages": messages, "tools": tools, "reply": reply}
        for n, topic in enumerate(topics)
        for step, (kind, messages, tools, reply) in enumerate(calls_of(topic))
    ]


def write(path, lines):
    path.write_text("".join(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in lines))
    return path


@contextmanager
def capturing(daemon, output, *arguments):
    """Once it has begun. It is ended with Ctrl-C, and `said` then has the rest of its output."""
    command = [SOAKD, "capture", "--output", output, *arguments, "--config", daemon.config]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert (first := process.stderr.readline()).startswith("Capturing"), first
            yield process
        finally:
            process.send_signal(signal.SIGCONT)
            process.send_signal(signal.SIGINT)
            process.said = process.communicate(timeout=PATIENCE_S)[1]


def lines_in(path):
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]]
