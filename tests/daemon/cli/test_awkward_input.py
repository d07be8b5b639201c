"""Paths, outputs and files as people really give them."""

import json
import shutil
from datetime import UTC, datetime

import pytest

from soakd.common.errors import SoakdError
from soakd.common.units import DAY, HOUR
from soakd.daemon.config import load_config
from soakd.daemon.config.cron import cron_trigger, longest_wait_s, mean_interval_s
from soakd.daemon.config.plan import Plan
from tests.support.daemon import empty_database
from tests.support.scripted_cli import soakd

TIERS = {"small": {"api": "ollama", "url": "http://127.0.0.1:1", "model": "tiny"}}
MINE = {"workload": "prompts", "file": "tasks.json", "tiers": ["small"], "every": "1h"}


@pytest.fixture
def configured(daemon):
    (daemon.folder / "tasks.json").write_text(json.dumps([{"prompt": "2 + 2?", "expect": "4"}]))
    daemon.database.write_bytes(empty_database())
    return daemon.configure(tiers=TIERS, schedules={"one": MINE, "two": MINE})


@pytest.mark.parametrize(
    "command", [["report"], ["backup"], ["export", "database"], ["export", "openmetrics"]]
)
@pytest.mark.parametrize("name", ["soakd.toml", "tasks.json"])
def test_no_output_replaces_an_input(configured, command, name):
    before = (file := configured.folder / name).read_bytes()
    ran = soakd(*command, "-o", file, "--config", configured.config)
    assert "Choose another --output" in ran.failure and file.read_bytes() == before


@pytest.mark.parametrize("command", [["report"], ["backup"], ["export", "database"]])
def test_a_folder_that_is_missing_does_not_become_a_file(configured, command):
    missing = configured.folder / "backups"
    ran = soakd(*command, "-o", f"{missing}/", "--config", configured.config)
    assert "There is no folder" in ran.failure and not missing.exists()


@pytest.mark.parametrize(
    "arguments",
    [("status", "--database"), ("report", "-o"), ("restore",), ("study",), ("status", "--config")],
)
def test_nobodys_home_is_a_message(configured, monkeypatch, arguments):
    monkeypatch.chdir(configured.folder)
    assert "~nobody-here" in soakd(*arguments, "~nobody-here/a.db").failure


def test_a_variable_in_a_path_is_filled_in_unless_a_file_really_has_that_name(daemon, monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    assert str(load_config(daemon.configure(database="$HOME/s.db").config).database) == "/home/someone/s.db"
    (literal := daemon.folder / "$HOME/s.db").parent.mkdir()
    literal.touch()
    assert load_config(daemon.config).database == literal
    with pytest.raises(SoakdError, match="NOT_THERE is not set"):
        load_config(daemon.configure(database="${NOT_THERE}/s.db").config)


@pytest.mark.parametrize(
    ("line", "interval_s"), [("*/60 * * * *", HOUR), ("0 */24 * * *", DAY), ("0 3-3/1 * * *", DAY)]
)
def test_a_step_as_long_as_its_range_means_its_first_value(line, interval_s):
    assert mean_interval_s(line) == interval_s


def test_a_date_that_never_comes_leaves_the_weekday():
    line = "* 0-0/1 31 feb 7"
    first = cron_trigger(line, UTC).get_next_fire_time(None, datetime(2027, 1, 1, tzinfo=UTC))
    assert first == datetime(2027, 2, 7, tzinfo=UTC) and longest_wait_s(line) > 6 * DAY


def test_a_key_that_a_task_has_twice_is_named(configured):
    (configured.folder / "tasks.json").write_text('[{"prompt": "2 + 2?", "expect": "4", "expect": "5"}]')
    with pytest.raises(SoakdError, match="'expect' twice"):
        Plan.load(configured.config)


def test_schedules_share_the_tasks_of_a_file_and_a_reload_reads_it_again(configured):
    one, two = Plan.load(configured.config).workloads.values()
    assert one._prompts is two._prompts is not Plan.load(configured.config).workloads["one"]._prompts


def test_forget_fails_where_it_cannot_erase(daemon, monkeypatch):
    def refuse(path):
        raise PermissionError(13, "Permission denied", str(path))

    monkeypatch.setattr(shutil, "rmtree", refuse)  # root may write anywhere
    daemon.configure(
        tiers=TIERS, schedules={"facts": {"workload": "recall", "tiers": ["small"], "every": "1h"}}
    )
    ran = soakd("forget", "facts", "--config", daemon.config)
    assert "Permission denied" in ran.failure and not ran.out
