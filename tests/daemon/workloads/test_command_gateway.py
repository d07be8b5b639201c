"""The user's own agent, with a private gateway and a file of tasks."""

import json
import sys

import pytest

from soakd.daemon.workloads.base import Place, fingerprint
from soakd.daemon.workloads.command import Command, CommandOptions
from tests.support.daemon_configs import tier

AGENT = """
import json, os, sys, urllib.request
assert sys.argv[1] == os.environ["OPENAI_BASE_URL"] == os.environ["OLLAMA_HOST"] + "/v1"
body = {"model": os.environ["SOAKD_MODEL"], "messages": [{"role": "user", "content": sys.stdin.read()}]}
data = json.dumps(body | {"stream": True, "max_tokens": 20}).encode()
for _ in range(int(sys.argv[2])):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    lines = direct.open(sys.argv[1] + "/chat/completions", data)
    frames = [json.loads(line[5:]) for line in lines if line.startswith(b"data: {")]
print("".join(each["delta"].get("content") or "" for frame in frames for each in frame["choices"]))
"""


def run_agent(daemon, server, calls, program=AGENT, options=None, **limits):
    (daemon.folder / "agent.py").write_text(program)
    tasks = [
        {"id": "echo", "prompt": "say apple", "expect": "apple"},
        {"id": "sum", "prompt": "1+1?", "expect": "2"},
    ]
    (daemon.folder / "tasks.jsonl").write_text("\n".join(map(json.dumps, tasks)))
    schedule = {
        "workload": "command",
        "run": [sys.executable, "-S", "./agent.py", "{url}", str(calls)],
        "file": "tasks.jsonl",
        "tiers": ["paid"],
        "every": "50ms",
    } | ({"gateway": True} if options is None else options)
    paid = tier(server, price={"input": 1000, "output": 2000}, **{"daily_budget": 100} | limits)
    return daemon.configure(tiers={"paid": paid}, schedules={"mine": schedule}).start()


def test_its_calls_are_the_tasks_own_with_their_cost(daemon, scripted):
    first, second, *_ = run_agent(daemon, scripted("openai"), calls=2).wait_for("tasks", 2)
    assert [(task.item, task.outcome) for task in (first, second)] == [("echo", "pass"), ("sum", "fail")]
    calls = daemon.rows("calls", task_id=first.id)
    assert [(call.number, call.prompt_tokens, call.output_tokens) for call in calls] == [(1, 3, 2), (2, 3, 2)]
    assert (first.cost_usd, first.cost_basis) == (pytest.approx(0.014), "tokens")
    assert not daemon.rows("traffic")


def test_the_budget_stops_it_before_a_call_that_might_not_fit(daemon, scripted):
    server = scripted("openai")
    task = run_agent(daemon, server, calls=1000, options={}, daily_budget=0.2).wait_for("tasks")[0]
    assert (task.outcome, task.reason) == ("skipped", "budget")
    assert 0 < task.cost_usd <= 0.007 * len(server.calls) + 1e-9 < 0.2


def test_an_agent_with_a_key_that_goes_around_the_budget_is_not_run_again(daemon, scripted):
    daemon.environment["MY_KEY"], runs = "sk-0123456789", daemon.folder / "runs"
    program = f"open({str(runs)!r}, 'a').write('x')"
    tasks = run_agent(daemon, scripted("openai"), 0, program, {"keys": ["MY_KEY"]}).wait_for("tasks", 2)
    assert {(task.outcome, task.reason) for task in tasks} == {("skipped", "budget")}
    assert runs.read_text() == "x"


def test_a_crash_after_the_servers_error_is_the_servers(daemon, scripted):
    task = run_agent(daemon, scripted("openai", fault="server_error"), calls=1).wait_for("tasks")[0]
    assert (task.outcome, task.reason, task.cost_usd) == ("error", "server_error", 0)


def test_the_gateway_starts_no_new_baseline(tmp_path):
    released = {"run": ["a"], "check": ["b"], "files": None, "input": "", "timeout": "600.000s"}
    released |= {"check_timeout": "60.000s", "keys": []}
    for gateway in (False, True):
        workload = Command(CommandOptions(run=["a"], check=["b"], gateway=gateway), Place("mine", tmp_path))
        assert workload.input_hash() == fingerprint((1, released))
