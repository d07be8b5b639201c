"""A marker in every source of private text, and a search of everything that soakd writes or serves."""

import json
import subprocess
import sys
import zipfile
from contextlib import contextmanager

import anyio
import httpx
import pytest

from soakd.daemon.runtime.restarts.restarter import run_restart
from tests.support import owner
from tests.support.captures import capturing, lines_in, records, write
from tests.support.daemon import DaemonProcess
from tests.support.daemon_configs import canary, tier
from tests.support.receiver import SENDING_IS_WORK, Receiver
from tests.support.scripted import Answer, Raw, echo
from tests.support.scripted_cli import soakd

# The owner's text may be only in a capture. A task's may be in its trace, and a note's on their screens too.
OWNER, TASK, NOTE = "zqowner", "zqtask", "zqnote"
MEMORY = "zqmemory"  # the text of the agent's own notes, which may be only in a private folder
TRACES = (
    "file soakd.db",
    "file soakd.db-wal",
    "backup soakd.db",
    "export database",
    "page trace",
    "traced report",
)
ALLOWED = {
    OWNER: ("capture", "traced replay"),
    TASK: TRACES,
    NOTE: (*TRACES, "page charts", "status"),
    MEMORY: ("private folders",),
}
ERRORS = {
    "quoting": Raw([{"error": f"the runner stopped on 'my {OWNER} prompt' and '{TASK}'"}], 500),
    "bare": Raw([{"error": {"type": OWNER, "message": f"decode failed near {OWNER} {TASK}"}}]),
    "strange": Raw([f"<html>\n{OWNER}\n</html>\n"]),
    "broke": Raw([{"error": f"credit balance too low for {OWNER}"}], 402),
}
# An analysis on request, and a bug that quotes what it was working on.
PRELUDE = f"""{SENDING_IS_WORK}
import anyio, soakd.daemon.runtime.monitor.analysis_job as job
from soakd.daemon.runtime.periodic import ErrorGuard
async def run(self):
    with ErrorGuard(self._recorder):
        {{}}[{OWNER!r}]
    while not self._database.with_name("analyse").exists():
        await anyio.sleep(1)
    await self.refresh()
job.AnalysisJob.run = run
"""
STUDY = """
question = "Does it hold?"
figures = ["pass_rate"]
trials = 6
[arms.mine]
workload = "prompts"
file = "tasks.jsonl"
"""


@pytest.fixture
def daemon(tmp_path):
    with DaemonProcess(tmp_path) as process:
        yield process


def reply(asked):
    if owner.is_owners(asked) and asked.model == "good":
        return Answer(f"{OWNER} reply", reasoning=OWNER, tool_calls=[("save", {"text": OWNER})])
    if asked.model == "worse" and TASK in asked.prompt:
        return f"Not {TASK}-ish."
    return ERRORS.get(asked.model) or echo(asked)


@contextmanager
def owners_agent(folder, threads):
    words = [
        f"--home={folder}",
        "-p",
        f"a {OWNER} prompt",
        "--model",
        OWNER,
        OWNER,
        "--threads",
        str(threads),
    ]
    with subprocess.Popen(["sh", "-c", f"read {OWNER}", *words], stdin=subprocess.PIPE):
        yield


def configure(daemon, server, receiver):
    tasks = [{"prompt": f"Say {TASK}{letter}", "expect": f"{TASK}{letter}"} for letter in "abcdef"]
    (daemon.folder / "tasks.jsonl").write_text("\n".join(map(json.dumps, tasks)))
    write(daemon.folder / "calls.jsonl", [*records(OWNER), OWNER, {"captured": OWNER, "reply": OWNER}])
    (daemon.folder / "study.toml").write_text(STUDY)
    table, url = owner.gateway_table(server)
    often = {"tiers": ["good"], "every": "20s"}
    (memory := daemon.folder / "memory").mkdir()
    (memory / "note.md").write_text(" ".join(MEMORY + letter for letter in "abcdef"))
    (memory / "broken.md").write_bytes(MEMORY.encode() + b"\xff")
    notes = {"workload": "recall", "tiers": ["good"], "every": "1h", "notes": "memory"}
    quoting = ["sh", "-c", 'echo "$0"; echo "no match for $0" >&2; exit 1', "{text}"]
    daemon.configure(
        host={"every": "5s"},
        tiers={name: tier(server, model=name, machine=name, wait_for_idle=0) for name in server.models},
        gateways={"home": table},
        watch={"agent": {"match": f"--home={daemon.folder}"}},
        notify={"urls": receiver.apprise_url, "command": ["sh", "-c", f"cat >> {daemon.folder}/told"]},
        schedules={
            "canary": canary(*server.models, every="20s"),
            "mine": often | {"workload": "prompts", "file": "tasks.jsonl", "tiers": ["good", "worse"]},
            "notes": notes,
            "searched": notes | {"store": "command", "search": ["cat", str(memory / "note.md")]},
            "quoted": notes | {"store": "command", "search": quoting},
            "calls": often | {"workload": "prompts", "file": "calls.jsonl", "tiers": ["good", "quoting"]},
            "agent": often
            | {
                "workload": "command",
                "run": ["sh", "-c", f"echo {TASK} >&2; exit 1", OWNER],
                "check": ["true", OWNER],
            },
            "store": often
            | {
                "workload": "recall",
                "store": "command",
                "questions": "questions.jsonl",
                "send_to_model": True,
            }
            | {"search": ["sh", "-c", f"echo cannot read {OWNER} >&2; exit 1"]},
        },
    )
    (daemon.folder / "questions.jsonl").write_text(json.dumps({"question": f"{TASK}?", "expect": TASK}))
    return url


def call_through(url):
    keys = {"authorization": f"Bearer sk-{OWNER}", "x-api-key": OWNER, "cookie": OWNER}
    tools = [{"type": "function", "function": {"name": "save", "description": OWNER}}]
    for api in owner.PATHS:
        assert OWNER in owner.chat(url, api, OWNER, keys, model="good", tools=tools, user=OWNER).text
    for model in ERRORS:
        assert OWNER in owner.chat(url, "ollama", OWNER, keys, model=model).text
    with owner.client() as http:
        http.post(f"{url}/api/chat?key={OWNER}", json={"model": "good", "messages": [], OWNER: OWNER})
        http.get(f"{url}/{OWNER}")


def served(daemon):
    found = {f"page {path}": daemon.page(path) for path in ("/", "/report", "/metrics")}
    incidents = [f"incidents/{row.id}" for row in daemon.rows("incidents")]
    tasks = [row.id for row in daemon.sql("SELECT max(id) AS id FROM tasks GROUP BY schedule, tier")]
    for route in (
        "status",
        "charts",
        "tasks?limit=500",
        "traffic",
        *("waits", "turns", "tiers", "retrieval", "progress", "footprint"),
        *incidents,
        *(f"tasks/{n}" for n in tasks),
    ):
        found[f"page {route}"] = daemon.page(f"/api/v1/{route}")
    trace_urls = [f"/api/v1/tasks/{number}/trace" for number in tasks]
    found["page trace"] = "".join(map(daemon.page, trace_urls))
    with httpx.Client(base_url=daemon.url, headers={"via": "a proxy"}, trust_env=False, verify=False) as far:
        found["page from afar"] = "".join(far.get(url).text for url in trace_urls)
    return found


def written(daemon, out):
    """What each command prints, and the file that it writes."""
    commands = {f"report {form}": ["report", f"--format={form}"] for form in ("md", "html", "json")} | {
        "traced report": ["report", "--format=html", "--traces"],
        "compare": ["compare", "good", "worse", "--for=1m"],
        "replay": ["compare", "good", "worse", "--tasks", out / "calls.jsonl", "--format=json"],
        "traced replay": ["compare", "good", "worse", "--tasks", out / "calls.jsonl", "--traces"],
        "compare at": ["compare", "worse", "--at", NOTE[2:], "--format=json"],
        "study": ["study", str(daemon.folder / "study.toml"), "--tier=worse", "--for=5m"],
        "export metrics": ["export", "openmetrics"],
        "export database": ["export", "database"],
    }
    found = {}
    for name, words in commands.items():
        done = soakd(*words, "--output", out / name, "--config", daemon.config)
        assert (out / name).exists(), done
        found[name] = str(done) + (out / name).read_text(errors="replace")
    assert not (out / "traced report").stat().st_mode & 0o007
    found["status"] = "".join(
        soakd("status", f, "--config", daemon.config).out for f in ("--json", "--verdicts")
    )
    found["why"] = "".join(soakd("why", f, "--config", daemon.config).out for f in ("last", "--json"))
    soakd("backup", "--output", out / "backup.zip", "--config", daemon.config)
    with zipfile.ZipFile(out / "backup.zip") as backup:
        return found | {f"backup {name}": backup.read(name).decode("latin-1") for name in backup.namelist()}


def test_private_text_reaches_only_where_it_may(daemon, scripted, tmp_path_factory):
    models = ["good", "worse", *ERRORS]
    server = scripted(reply=reply, models=models, loaded=list(models), max_loaded=9, parallel=True)
    out = tmp_path_factory.mktemp("out")
    with Receiver() as receiver:
        url = configure(daemon, server, receiver)
        with owners_agent(daemon.folder, threads=2):
            daemon.start(analysis=True, prelude=PRELUDE).wait_until(lambda: owner.answers(url))
            daemon.run_until("runners", name="agent")
            with capturing(daemon, captured := out / "calls.jsonl") as capture:
                call_through(url)
                daemon.wait_until(lambda: lines_in(captured))
        soakd("note", f"A {NOTE}", "--config", daemon.config)
        with owners_agent(daemon.folder, threads=4):
            daemon.run_until("events", kind="flags_changed")
        daemon.run_until("events", 3, kind="tier_down")
        daemon.run_until("traffic", 7)
        for schedule in ("mine", "calls", "agent", "store"):
            daemon.run_until("tasks", schedule=schedule)
        daemon.run_until("note_samples", 3)
        while not (receiver.messages and (daemon.folder / "told").exists()):
            daemon.run_for(30)
        (daemon.folder / "analyse").touch()
        daemon.run_until("verdicts")
        sinks = served(daemon) | written(daemon, out)
        daemon.stop()
    sinks |= {"capture": captured.read_text(), "capture's output": capture.said}
    sinks["messages"] = json.dumps(receiver.messages)
    sinks["restart"] = anyio.run(run_restart, [sys.executable, "-S", "-c", f"raise SystemExit('no {OWNER}')"])
    planted = ("soakd.toml", "tasks.jsonl", "calls.jsonl", "questions.jsonl", "note.md", "broken.md")
    private = {file for file in daemon.folder.glob("soakd.db.state/**/.private/**/*") if file.is_file()}
    sinks["private folders"] = "".join(file.read_text("latin-1") for file in private)
    sinks["the tiers"] = "".join(
        json.dumps(asked.body) for asked in server.calls if MEMORY in str(asked.body)
    )
    for file in daemon.folder.rglob("*"):
        if file.is_file() and file.name not in planted and file not in private:
            sinks[f"file {file.relative_to(daemon.folder)}"] = file.read_text("latin-1")

    leaks = [
        (name, text[max(0, text.index(marker) - 80) :][:160])
        for marker, allowed in ALLOWED.items()
        for name, text in sinks.items()
        if marker in text and name not in allowed
    ]
    assert leaks == []
    # The sources were all met, and what is not private came through.
    assert TASK in sinks["page trace"] and TASK in sinks["traced report"] and NOTE in sinks["traced report"]
    for kept in ("the runner stopped on", "flags: --threads 2", "No credit left", "KeyError"):
        assert kept in sinks["file log"] and kept in sinks["report json"]
    assert "Items that flipped" in sinks["compare"] and "its command ended with status 1" in sinks["file log"]
    assert OWNER in sinks["traced replay"] and f"sk-{OWNER}" not in sinks["capture"]
    assert MEMORY in sinks["private folders"] and "broken.md is not text" in sinks["file log"]
    assert {row.schedule for row in daemon.rows("recalls", retrieved=1)} == {"notes", "searched"}
