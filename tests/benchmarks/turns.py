"""How many calls of three real agents land in the right turn and conversation.

Each has two conversations by turns, with tools, a failed call, a sub-agent and a prompt that is too long. The
server is scripted, and knows which turn is being played. It runs in a network
namespace that has only loopback, as `make bench-turns` does.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.support import owner
from tests.support.daemon import DaemonProcess
from tests.support.scripted import Raw, ScriptedServer

# Each turn: its conversation, and what the server does at each of its calls before it answers.
STORY = [
    ("a", ["read", "read"]),
    ("b", []),
    ("a", ["fail", "read"]),
    ("b", ["delegate"]),
    ("a", ["read"] * 5),
    ("a", ["read", "overflow", "read"]),
    ("b", ["read"]),
    ("a", []),
]
_TOO_LONG = {
    "message": "This model's maximum context length is 131072 tokens.",
    "code": "context_length_exceeded",
}


def calling(name, arguments):
    """With an id of its own, since an agent may drop a call whose id it has seen."""
    call = {
        "index": 0,
        "id": f"call_{time.time_ns()}",
        "function": {"name": name, "arguments": json.dumps(arguments)},
    }
    frame = {"choices": [{"index": 0, "delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]}
    return Raw(
        [f"data: {json.dumps(frame)}\n\ndata: [DONE]\n\n"], headers={"content-type": "text/event-stream"}
    )


class Script:
    def __init__(self, home):
        self.home, self.truth, self.turn, self.steps, self.reads = home, [], None, [], 0

    def __call__(self, asked):
        tools = {tool["function"]["name"]: tool["function"] for tool in asked.body.get("tools", ())}
        self.truth.append((time.time(), self.turn if tools else None))
        reader = next((name for name in ("read", "read_file") if name in tools), None)
        is_helper = any(
            x["role"] == "user" and "Helper job" in str(x["content"]) for x in asked.body["messages"][:3]
        )
        step = self.steps.pop(0) if reader and self.steps and not is_helper else None
        if step in ("fail", "overflow"):
            return Raw(
                [{"error": _TOO_LONG if step == "overflow" else "busy"}], 400 if step == "overflow" else 503
            )
        if step == "delegate" and (name := next((x for x in ("task", "delegate_task") if x in tools), None)):
            job = (
                {"goal": "Helper job"}
                if name != "task"
                else {"prompt": "Helper job", "subagent_type": "general"}
            )
            return calling(name, job | {"description": "A job"})
        if step:
            self.reads += 1
            (note := self.home / f"work/note{self.reads}.txt").write_text(
                f"Note {self.reads} says little.\n" * 600
            )
            return calling(reader, {tools[reader]["parameters"]["required"][0]: str(note)})
        return f"That is answer number {len(self.truth)}."


def configure(home, url):
    files = {
        ".hermes/config.yaml": {"model": {"provider": "custom", "base_url": url, "default": "tiny"}},
        ".config/opencode/opencode.json": {
            "model": "local/tiny",
            "permission": "allow",
            "provider": {"local": {"options": {"baseURL": url}, "models": {"tiny": {}}}},
        },
        ".openclaw/openclaw.json": {
            "models": {
                "providers": {
                    "local": {
                        "baseUrl": url,
                        "api": "openai-completions",
                        "models": [{"id": "tiny", "name": "tiny"}],
                    }
                }
            },
            "agents": {"defaults": {"model": "local/tiny"}},
        },
    }
    for name, settings in files.items():
        (home / name).parent.mkdir(parents=True)
        (home / name).write_text(json.dumps(settings))
    (home / "work").mkdir()


def command(agent, conversation, known_id, text):
    if agent == "hermes":
        return ["hermes", "chat", "-Q", "-q", text, *(["--resume", known_id] if known_id else [])]
    if agent == "opencode":
        return ["opencode", "run", "--format", "json", *(["--session", known_id] if known_id else []), text]
    return ["openclaw", "agent", "--local", "--session-id", conversation, "-m", text]


def play(agent, script, home):
    ids, environment = {}, {"HOME": str(home), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
    for number, (conversation, steps) in enumerate(STORY):
        script.turn, script.steps = (conversation, number), list(steps)
        done = subprocess.run(
            command(agent, conversation, ids.get(conversation), f"Question {number}, of {conversation}."),
            cwd=home / "work",
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )
        if found := re.search(r'(?:session_id: |"sessionID":")([\w-]+)', done.stdout + done.stderr):
            ids[conversation] = found[1]


def rightly_placed(rows, truths):
    """Each true turn and conversation may be matched with one of soakd's, and no two with the same."""

    def matched(pairs):
        true_to_told = {}
        for (true, told), _ in Counter(pairs).most_common():
            if true not in true_to_told and told not in true_to_told.values():
                true_to_told[true] = told
        return true_to_told

    of_turns = [(truth, row) for truth, row in zip(truths, rows, strict=True) if truth and row.turn]
    turns = matched((truth, row.turn) for truth, row in of_turns)
    conversations = matched((truth[0], row.conversation) for truth, row in of_turns)
    return [
        (turns.get(truth), conversations.get(truth[0])) == (row.turn, row.conversation) and bool(row.turn)
        if truth
        else row.kind == "side"
        for truth, row in zip(truths, rows, strict=True)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agents", nargs="*", default=["hermes", "opencode", "openclaw"])
    parser.add_argument("--keep", type=Path, help="A folder for the database and the requests.")
    options = parser.parse_args()
    if len(Path("/proc/net/route").read_text().splitlines()) > 1:
        sys.exit("This runs real agents, so it needs a network namespace that has only loopback.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        script = Script(home := folder / "home")
        with ScriptedServer("openai", reply=script, context=10**6) as server, DaemonProcess(folder) as daemon:
            table, url = owner.gateway_table(server)
            configure(home, f"{url}/v1")
            daemon.configure(gateways={"home": table}).start().wait_until(lambda: owner.answers(url))
            print("| Agent | Calls | Side calls | Named | Rightly placed |\n|---|--:|--:|---|--:|")
            for agent in options.agents:
                first = len(script.truth)
                play(agent, script, home)
                rows = daemon.wait_for("traffic", len(script.truth))
                rows, truths = (
                    sorted(rows, key=lambda row: row.ts)[first:],
                    [x for _, x in script.truth[first:]],
                )
                right, names = rightly_placed(rows, truths), ", ".join(sorted({row.client for row in rows}))
                figures = f"{len(rows)} | {truths.count(None)} | {names} | {sum(right) / len(rows):.0%}"
                print(f"| {agent} | {figures} |", flush=True)
                for row in (row for row, is_right in zip(rows, right, strict=True) if not is_right):
                    print(f"Call {row.id} was misplaced.", file=sys.stderr)
            if options.keep:
                requests = ({"headers": call.headers, "body": call.body} for call in server.calls)
                (folder / "requests.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in requests))


if __name__ == "__main__":
    main()
