"""`soakd compare`, as a process, against scripted servers."""

import json

import pytest

from tests.support.daemon_configs import canary, prompts, tier
from tests.support.scripted import echo

ITEMS = [f"<b>item {letter}" for letter in "abcdefghij"]


def losing(*lost):
    return lambda asked: "Perhaps." if asked.prompt in lost else echo(asked)


def two_tiers(daemon, old, new):
    return daemon.configure(
        tiers={"old": tier(old), "new": tier(new)}, schedules={"mine": prompts(daemon, ITEMS, "old")}
    )


def test_lost_items_fail_it_and_are_listed_with_their_traces(daemon, scripted):
    old, new = (
        scripted("ollama", version="0.24.0"),
        scripted("ollama", version="0.25.0", reply=losing(*ITEMS[:2])),
    )
    done = two_tiers(daemon, old, new).command("compare", "old", "new", "--traces")
    assert (done.returncode, "pass rate on mine (100% → 80%)" in done.stdout.splitlines()[0]) == (1, True)
    assert done.stdout.startswith("**Don't take it: new is worse") and "0.24.0 | 0.25.0" in done.stdout
    (saved,) = daemon.folder.glob("soakd.db.studies/compare-*.json")
    flips = json.loads(saved.read_text())["flips"]
    assert sorted((flip["item"], flip["new"]["reply"]) for flip in flips) == [
        (item, "Perhaps.") for item in ITEMS[:2]
    ]
    assert "Perhaps." in daemon.command("trace", str(flips[0]["new"]["task_id"])).stdout
    assert "<b>item" not in saved.with_suffix(".html").read_text()
    order = [task.tier for task in daemon.rows("tasks", arm="canary")][::2]
    assert order[:8] == ["old", "new", "new", "old"] * 2


def test_a_dead_side_is_worse_if_new_and_unknown_if_old(daemon, scripted):
    (dead := scripted("ollama")).stop()
    two_tiers(daemon, scripted("ollama"), dead)
    worse, unknown = (
        daemon.command("compare", *pair, "--for=20s") for pair in (("old", "new"), ("new", "old"))
    )
    assert (worse.returncode, unknown.returncode) == (1, 3)
    assert "unreachable" in worse.stdout and "unreachable" in unknown.stdout


@pytest.mark.parametrize(
    "arguments", [("old",), ("old", "old"), ("old", "nwe"), ("old", "new", "--at=1h"), ("old", "--at=x")]
)
def test_a_mistake_does_not_read_as_worse(daemon, scripted, arguments):
    done = two_tiers(daemon, scripted(), scripted()).command("compare", *arguments)
    assert (done.returncode, done.stderr.splitlines()[-1][:7]) == (2, "soakd: ")


def test_one_tier_before_and_after_a_recorded_change(daemon, scripted):
    server = scripted("ollama", version="0.24.0")
    schedules = {"canary": canary("old"), "mine": prompts(daemon, ITEMS, "old")}
    daemon.configure(tiers={"old": tier(server)}, schedules=schedules)
    for version, reply in (("0.24.0", echo), ("0.25.0", losing(*ITEMS[:3]))):
        server.version, server.reply = version, reply
        done = daemon.database.exists() and len(daemon.rows("tasks", schedule="mine"))
        daemon.start().wait_for("tasks", done + 50, schedule="mine")
        daemon.stop()
    for at in ("last", "0.25"):
        done = daemon.command("compare", "old", "--at", at, "--format=json")
        report = json.loads(done.stdout)
        assert (done.returncode, report["old"]["server_version"], report["new"]["server_version"]) == (
            1,
            "0.24.0",
            "0.25.0",
        )
        assert sorted(flip["item"] for flip in report["flips"]) == ITEMS[:3]
    assert daemon.command("compare", "old", "--at", "1s").returncode == 3
