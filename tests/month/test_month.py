"""A short stretch of the simulated month, and that each of its invariants can fail."""

import re
import shutil
import sqlite3
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest

from soakd.common.units import DAY
from soakd.storage.records import Task
from tests.month import invariants
from tests.month.__main__ import play
from tests.month.faults import FAULTS
from tests.month.plan import plan_of
from tests.support.clock import stopped_at

SEED = 6
STRETCH = ("--days", "1", "--analysis-every", "4h", "--only", "A full disk", "The server is down")


@pytest.fixture(scope="module")
def stretches(tmp_path_factory):
    folders = [tmp_path_factory.mktemp("month") for _ in range(2)]
    with ThreadPoolExecutor() as pool:
        return folders[0], *pool.map(lambda folder: play(SEED, folder, *STRETCH), folders)


def test_the_invariants_hold_through_every_upset_and_its_faults_are_told(stretches):
    folder, result, _ = stretches
    upsets = set(re.findall("UPSET (.*)", (folder / "log").read_text()))
    assert upsets == {"kill", "reboot", "power cut", "clock step", "upgrade"}
    assert result["breaches"] == result["false_alarms"] == []
    assert all(result["checked"][name] for name in ("rows", "unmeasured", "messages", "budget", "metrics"))
    assert [fault["is_right"] for fault in result["faults"]] == [True, True]


def test_a_seed_replays_exactly(stretches):
    _, first, again = stretches
    assert first | {"cpu_s": None} == again | {"cpu_s": None}


def test_ten_months_have_every_fault_once():
    dealt = [fault.name for seed in range(20, 30) for _, fault in plan_of(seed, is_faulty=True).faults]
    assert sorted(dealt) == sorted(fault.name for fault in FAULTS)


def _told(event, closed_ts=None):
    return 0, {"event": event, "incidents": [{"id": 1, "closed_ts": closed_ts}]}


@pytest.mark.parametrize(
    ("check", "changes", "words"),
    [
        ("check_rows", {"committed": Counter({Task: 10**6})}, "tasks has"),
        ("check_unmeasured", {}, "has not been measured"),
        ("check_messages", {}, "opening of incident 1 was not told"),
        ("check_messages", {"messages": [_told("opened")]}, "closing of incident 1 was not told"),
        ("check_messages", {"messages": [_told("opened")] * 2}, "told twice"),
        ("check_budget", {"hosted": SimpleNamespace(billed_usd={0: 1})}, "bill"),
        ("check_metrics", {"live": SimpleNamespace(metrics=bytes)}, "soakd_tasks_total"),
    ],
)
def test_each_invariant_can_fail(stretches, tmp_path, monkeypatch, check, changes, words):
    for name in ("soakd.db", "soakd.toml"):
        shutil.copy(stretches[0] / name, tmp_path)
    with closing(sqlite3.connect(tmp_path / "soakd.db")) as connection:
        (end,) = connection.execute("SELECT max(ts) FROM host_samples").fetchone()
    all_clear = SimpleNamespace(subjects={"host"}, state_of=lambda _: "stable")
    monkeypatch.setattr(invariants, "stored_health", lambda *_, **__: all_clear)
    usual = {"messages": [], "kills_s": [], "daemon": None, "log": len, "clock": SimpleNamespace(elapsed_s=0)}
    checks = invariants.Invariants(
        SimpleNamespace(folder=tmp_path, database=tmp_path / "soakd.db", **usual | changes)
    )
    with stopped_at(end + DAY):
        getattr(checks, check)()
    checks.let_go()
    assert any(words in breach for breach in checks.breaches)
