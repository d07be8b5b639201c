"""Workloads and stores from another package."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from soakd.common.errors import SoakdError
from soakd.common.units import HOUR
from soakd.daemon.install.service import environment
from tests.support.daemon_configs import canary, tier

EXAMPLE = Path(__file__).parents[3] / "docs/examples/plugin"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    flags = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-compile", "--target", folder]
    subprocess.run([sys.executable, "-P", "-m", "pip", "install", *flags, EXAMPLE], check=True)
    return folder


@pytest.fixture
def installed(built, tmp_path, monkeypatch):
    folder = shutil.copytree(built, tmp_path / "packages")
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=":")
    return folder


def adds(asked):
    return (
        f"It is {int(found[1]) + 100}."
        if (found := re.search(r"(\d+) \+ 100", asked.prompt))
        else asked.prompt
    )


def configure(daemon, server, every="1m", canary_every="1h"):
    schedules = {
        "canary": canary("small", every=canary_every),
        "sums": {"workload": "sums", "tiers": ["small"], "every": every, "pool": 8},
        "memory": {
            "workload": "recall",
            "tiers": ["small"],
            "every": "1h",
            "store": "Lines",
            "file_name": "m.txt",
        },
    }
    return daemon.configure(host={"every": "1h"}, tiers={"small": tier(server)}, schedules=schedules)


def test_a_plugged_in_workload_gets_verdicts_and_a_store_is_searched(daemon, scripted, installed):
    # A first token that takes only the machine's own time would jump with its load, and get no verdict.
    server = daemon.share_clock_with(scripted("anthropic", reply=adds, first_token_s=1))
    configure(daemon, server, every="30s")
    checked = daemon.command("check").stdout
    assert re.search(r"ok +sums +A workload from soakd-example", checked)
    assert re.search(r"ok +lines +A store from soakd-example", checked)

    daemon.start().run_for(HOUR)
    daemon.stop()

    verdicts = json.loads(daemon.command("report", "--format", "json").stdout)["verdicts"]
    states = {verdict["signal"]: verdict["state"] for verdict in verdicts if verdict["series"] == "sums"}
    assert states["pass_rate"] == "stable" and states["ttft"] in ("stable", "improving", "degrading")
    assert daemon.rows("recalls", store="lines", retrieved=True)
    assert list(daemon.folder.glob("soakd.db.state/memory/*/m.txt"))


def test_a_plugin_declares_its_own_options(daemon, scripted, installed):
    configure(daemon, scripted())
    text = daemon.config.read_text()

    daemon.config.write_text(text.replace("pool", "pol"))
    assert "schedules.sums.pol: unknown key. Did you mean `pool`?" in daemon.command("check").stderr
    daemon.config.write_text(text.replace("Lines", "fts5"))
    assert "file_name: applies only where `store` is lines" in daemon.command("check").stderr


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        ("import absent", "No module named 'absent'"),
        ("raise SystemExit(3)", "SystemExit"),
        ("Sums = Lines = 5", "it is not a subclass"),
        ("del Sums.play, Lines.search", "it must define"),
    ],
)
def test_one_that_fails_to_load_is_named_and_sinks_nothing(daemon, scripted, installed, fault, named):
    module = installed / "soakd_example.py"
    sound = module.read_text()
    configure(daemon, scripted(reply=adds), every="1s", canary_every="5s").start().wait_for(
        "tasks", schedule="sums", outcome="pass"
    )
    daemon.stop()
    module.write_text(f"{sound}\n{fault}\n")

    checked = daemon.command("check")
    assert checked.returncode == 0, checked.stderr
    assert re.search(
        rf"warn +sums +The workload sums from soakd-example failed to load.*{named}", checked.stdout
    )
    assert re.search(
        rf"warn +memory +The store lines from soakd-example failed to load.*{named}", checked.stdout
    )
    canaries = len(daemon.rows("tasks", schedule="canary"))
    daemon.start().wait_for("tasks", schedule="sums", outcome="skipped", reason="plugin_failed")
    daemon.run_until("tasks", canaries + 1, schedule="canary")
    daemon.stop()

    module.write_text(sound)
    daemon.start().wait_for(
        "tasks",
        len(daemon.rows("tasks", schedule="sums", outcome="pass")) + 1,
        schedule="sums",
        outcome="pass",
    )
    assert not daemon.rows("events", kind="workload_changed")


def test_a_plugin_cannot_replace_a_built_in_workload(daemon, scripted, installed):
    (entry_points,) = installed.glob("*.dist-info/entry_points.txt")
    entry_points.write_text(entry_points.read_text().replace("sums =", "canary ="))

    daemon.configure(tiers={"small": tier(scripted())}, schedules={"canary": canary("small")})

    assert "The workload from soakd-example is not used: soakd has one" in daemon.command("check").stdout


def test_the_service_gets_the_plugins_too(installed, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(installed)
    (example,) = [each for each in environment.distributions() if each.name == "soakd-example"]
    environment._copy_distribution(example, tmp_path / "copy")
    assert (tmp_path / "copy/soakd_example.py").exists()

    next(installed.glob("*.dist-info/direct_url.json")).write_text('{"dir_info": {"editable": true}}')
    with pytest.raises(SoakdError, match="editable"):
        environment._copy_distribution(example, tmp_path / "copy")
