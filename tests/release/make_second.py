"""Makes the second release's files. It runs on that release's code: see README.md."""

import json
import re
import shutil
import sqlite3
import sys
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path

from soakd.daemon.config import load_config
from soakd.daemon.workloads import plugin
from tests.release import python_names, released, surface
from tests.release.released import SECOND
from tests.support import owner
from tests.support.scripted import ScriptedServer
from tests.support.scripted_host import Host

INPUTS = ("facts.txt", "questions.csv")
RESTARTING_IS_WORK = """
import __main__
from soakd.daemon.runtime.restarts import restarter
__main__._count_calls(restarter, "run_restart")
"""
JUDGES = ("judge", "judge_rate", "judge_lifetime", "judge_pressure", "forecast_wall", "Drift", "Headroom")


def save(name, value):
    (SECOND / name).write_text(json.dumps(value, indent=1, default=sorted) + "\n", "utf-8")


def run(folder):
    """The owner calls, a baseline is taken, the server hangs and is restarted, and it then fails for good."""
    for name in INPUTS:
        shutil.copy(SECOND / name, folder)
    with ScriptedServer(reply=released.answer) as server, released.daemon_in(folder, server) as daemon:
        url = released.point_gateway(daemon, server)
        daemon.spawn(analysis=True, prelude=RESTARTING_IS_WORK).wait_until(lambda: owner.answers(url))
        for api in ("ollama", "openai", "anthropic"):
            owner.chat(url, api)
        owner.chat(url, model="missing")
        daemon.wait_for("traffic", 4)
        daemon.run_until("investigations", answer="baseline")
        server.fault = "hang"
        daemon.run_until("restarts")
        server.fault, server.version = None, "1.1.0"
        (host := Host(folder / "host")).end(101)
        host.run(100, "ollama serve", started=900, unit="ollama.service")
        daemon.run_until("restarts", helped=True)
        daemon.run_until("incidents", resolution="recovered")
        daemon.command("note", "Moved to a warmer room").check_returncode()
        daemon.command("decide", "ollama", "--mute", "2d").check_returncode()
        server.fault = "server_error"
        daemon.run_until("incidents", closed_ts=None)
        save("counters.json", released.counters(daemon.scrape()))
        daemon.stop()
        leave_out_this_machine(daemon.database)
        (SECOND / "backup.zip").unlink(missing_ok=True)
        daemon.command("backup", "--output", SECOND / "backup.zip").check_returncode()
    shutil.rmtree(SECOND / "soakd.db.state", ignore_errors=True)
    shutil.copytree(folder / "soakd.db.state", SECOND / "soakd.db.state")
    shutil.copy(daemon.database, SECOND)


def leave_out_this_machine(database):
    """soakd watches itself and its children, so their command lines are on record, with the boot's id."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
    with closing(sqlite3.connect(database, isolation_level=None)) as connection:
        connection.execute("UPDATE runners SET command = 'soakd run' WHERE name != 'ollama'")
        connection.execute("UPDATE runners SET identity = replace(identity, ?, 'boot')", [boot])
        connection.execute(
            "UPDATE state SET value = json_set(replace(value, ?, 'boot'), '$.flags', 'soakd run') "
            "WHERE key LIKE 'tree/%' AND key != 'tree/ollama'",
            [boot],
        )
        connection.execute("UPDATE state SET value = replace(value, ?, '')", [f"{database.parent}/"])
        connection.execute("VACUUM")  # freed pages keep the old text


def check_nothing_is_of_this_machine(folder):
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
    private = re.compile(
        "|".join(map(re.escape, [boot, str(folder), str(Path.cwd()), sys.prefix, f"{Path.home()}/"]))
    )
    files = {file: file.read_bytes() for file in SECOND.rglob("*") if file.is_file()}
    with zipfile.ZipFile(SECOND / "backup.zip") as backup:
        files |= {name: backup.read(name) for name in backup.namelist()}
    assert not [name for name, content in files.items() if private.search(content.decode("latin-1"))]


def names():
    docs = Path("docs")
    of_plugins = (docs / "plugins.md").read_text() + (docs / "examples/plugin/soakd_example.py").read_text()
    of_judges = (docs / "details/drift-method.md").read_text().partition("## Calling it from Python")[2]
    of_judges += (
        " change_low change_high slope_per_day_low slope_per_day_high"  # "each with `_low` and `_high`"
    )
    shown = {f"soakd.analysis:{name}": of_judges for name in JUDGES}
    shown |= {f"{plugin.__name__}:{name}": of_plugins for name in plugin.__all__}
    found = {name: python_names.as_documented(name, text) for name, text in shown.items()}
    for made_by_soakd in ("Drift", "Reply", "Store", "Workload"):
        next(found[name] for name in found if name.endswith(f":{made_by_soakd}")).pop("parameters", None)
    return found


def main(folder):
    load_config(SECOND / "new-keys.toml")
    (folder / "run").mkdir()
    run(folder / "run")
    both = [released.copy(folder / "copy", SECOND) / "soakd.db", demo := surface.demo(folder / "demo.db")]
    found = {
        "commands": surface.commands(),
        "metrics": surface.metrics(demo),
        "columns": surface.columns(demo),
        "status": surface.json_keys(both, surface.status),
        "report": surface.json_keys(both, surface.report),
    }
    first = released.recorded("surface.json")
    added = {part: lines.difference(first[part]) for part, lines in found.items()}
    # The docs do not say what an incident's evidence holds.
    save("surface.json", {part: {x for x in lines if ".evidence." not in x} for part, lines in added.items()})
    save("python.json", names())
    check_nothing_is_of_this_machine(folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
