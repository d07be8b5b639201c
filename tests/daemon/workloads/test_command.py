import sys

import pytest
from pydantic import ValidationError

from soakd.common.errors import SoakdError
from soakd.daemon.support.secrets import register
from tests.support.agents import FakeRound, build
from tests.support.daemon import DaemonProcess

CHECK = ["grep", "-qx", "42", "out.txt"]


def python(source, *arguments):
    return [sys.executable, "-S", "-c", source, *arguments]


async def play(folder, **options):
    [task] = await FakeRound(None).play(build("command", folder, **{"check": CHECK} | options))
    return task


@pytest.mark.parametrize(
    ("options", "outcome", "reason"),
    [
        ({"run": ["sh", "-c", "echo 42 > out.txt"]}, "pass", None),
        ({"run": ["sh", "-c", "echo 421 > out.txt"]}, "fail", "wrong"),
        ({"run": ["true"]}, "fail", "wrong"),
        ({"run": ["sh", "-c", "echo 42 > out.txt; exit 2"]}, "error", "command_failed"),
        ({"run": ["sleep", 99], "timeout": "100ms"}, "fail", "deadline"),
        ({"run": ["true"], "check": ["sleep", 99], "check_timeout": "100ms"}, "skipped", "grader_timeout"),
        ({"run": ["./missing"]}, "skipped", "cannot_run"),
        ({"run": ["true"], "check": ["./missing"]}, "skipped", "cannot_run"),
        ({"run": ["cat"], "input": "42\n", "check": ["grep", "-qx", "42"]}, "pass", None),
    ],
)
async def test_outcomes(tmp_path, options, outcome, reason):
    grade = (await play(tmp_path, **options)).grade
    assert (grade.outcome, grade.reason) == (outcome, reason)
    assert list((tmp_path / "command").iterdir()) == []


async def test_arguments_reach_the_program_as_typed_but_for_the_tiers_names(tmp_path):
    task = await play(tmp_path, run=["echo", "$HOME; *", "{model}@{tier}", '{"a": 1}'])
    assert ("run output", '$HOME; * fake@small {"a": 1}\n') in task.agent.traced


async def test_each_task_starts_from_a_fresh_copy_of_the_files(tmp_path):
    (tmp_path / "start").mkdir()
    (tmp_path / "start/out.txt").write_text("4")
    (tmp_path / "agent.sh").write_text("echo 2 >> out.txt; mkdir -p a/b; chmod 500 a")
    workload = build("command", tmp_path, run=["sh", "./agent.sh"], check=CHECK, files="start")
    assert [task.grade.outcome for task in await FakeRound(None).play(workload, 2)] == ["pass", "pass"]
    assert (tmp_path / "start/out.txt").read_text() == "4"


async def test_the_agent_gets_only_the_keys_that_are_named(tmp_path, monkeypatch):
    monkeypatch.setenv("TIER_KEY", register("made-up-key-of-a-tier"))
    monkeypatch.setenv("AGENT_KEY", "made-up-key-of-the-agent")
    task = await play(tmp_path, run=["sh", "-c", 'echo "[$TIER_KEY] [$AGENT_KEY]"'], keys=["AGENT_KEY"])
    assert ("run output", "[] [[redacted]]\n") in task.agent.traced


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"run": "python agent.py"}, "no shell reads it"),
        ({"run": []}, "at least 1"),
        ({"run": [""]}, "program's name"),
        ({"run": ["true"], "files": "none"}, "is not a folder"),
        ({"run": ["true"], "files": "."}, "copied into itself"),
        ({"run": ["true"], "keys": ["NO_SUCH_KEY"]}, "NO_SUCH_KEY is not set"),
    ],
)
def test_mistakes_are_named(tmp_path, options, message):
    with pytest.raises((ValidationError, SoakdError), match=message):
        build("command", tmp_path, check=CHECK, **options)


async def test_check_names_a_missing_program(tmp_path):
    assert await build("command", tmp_path, run=["true"], check=CHECK).check() is None
    assert "no-such-agent" in await build("command", tmp_path, run=["no-such-agent"], check=CHECK).check()


def test_the_daemon_records_the_agents_time_and_memory(tmp_path, scripted):
    server = scripted("ollama")
    agent = python("import os, time; x = b'x' * (40 << 20); time.sleep(1); print(os.environ['SOAKD_URL'])")
    schedule = {"workload": "command", "tiers": ["local"], "every": "1h", "run": agent}
    with DaemonProcess(tmp_path) as daemon:
        daemon.configure(server.tier(), schedules={"mine": schedule | {"check": ["grep", "-qF", server.url]}})
        daemon.start(real_clock=True)
        [task] = daemon.wait_for("tasks", 1)
    assert task.outcome == "pass"
    assert task.duration_s >= 1
    assert task.peak_memory_bytes > 40 << 20
