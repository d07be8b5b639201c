"""Makes the release's run and the snapshots of its surface. It runs on the release's code: see README.md."""

import json
import re
import shutil
import sqlite3
import sys
import tempfile
import typing
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from pydantic import BaseModel

from soakd.daemon.config import load_config
from soakd.daemon.workloads.table import WORKLOADS
from soakd.exporters.metrics.catalog import FAMILIES
from tests.release import released, surface
from tests.release.released import RELEASE
from tests.support.scripted import ScriptedServer

INPUTS = ("soakd.toml", "tasks.jsonl", "study.toml")


def save(name, value):
    (RELEASE / name).write_text(json.dumps(value, indent=1, default=sorted) + "\n", "utf-8")


def run(folder):
    for name in INPUTS:
        shutil.copy(RELEASE / name, folder)
    with ScriptedServer(reply=released.answer) as server, released.daemon_in(folder, server) as daemon:

        def command(*arguments):
            done = daemon.command(*arguments)
            assert done.returncode == 0, done.stderr
            return done.stdout

        daemon.spawn(analysis=True).wait_until(lambda: daemon.logged("started"))
        command("note", "Moved to a warmer room")
        command("decide", "small", "Keep it", "--owner", "Ada", "--retest", "14d")
        study = command("study", folder / "study.toml", "--format", "json")
        daemon.run_for(25 * 60)
        daemon.wait_for("tasks", 3, schedule="conversation")
        save("counters.json", released.counters(daemon.scrape()))
        daemon.stop()
    (RELEASE / "study.json").write_text(study.replace(f"{folder}/", ""), "utf-8")
    shutil.rmtree(RELEASE / "soakd.db.state", ignore_errors=True)
    shutil.copytree(folder / "soakd.db.state", RELEASE / "soakd.db.state")
    keep_database(daemon.database)


def keep_database(database):
    """soakd watches itself, so its own command line is on record, and with it this machine's boot."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
    with closing(sqlite3.connect(database, isolation_level=None)) as connection:
        connection.execute("UPDATE runners SET command = 'soakd run' WHERE name = 'soakd'")
        connection.execute("UPDATE runners SET identity = replace(identity, ?, 'boot')", [boot])
        connection.execute(
            "UPDATE state SET value = json_set(replace(value, ?, 'boot'), '$.flags', 'soakd run') "
            "WHERE key = 'tree/soakd'",
            [boot],
        )
        connection.execute("UPDATE state SET value = replace(value, ?, '')", [f"{database.parent}/"])
        connection.execute("VACUUM")  # freed pages keep the old text
    shutil.copy(database, RELEASE)
    private = [boot, str(database.parent), str(Path.cwd()), sys.prefix, f"{Path.home()}/"]
    for file in filter(Path.is_file, RELEASE.rglob("*")):
        assert not [text for text in private if text.encode() in file.read_bytes()], file


def _tables(path, table):
    """Each table of a loaded config, with where it stands in the file."""
    yield path, table
    for key, value in table:
        if isinstance(value, BaseModel):
            yield from _tables(path if key == "options" else [*path, key], value)
        elif isinstance(value, dict):
            for name, each in value.items():
                yield from _tables([*path, key, name], each) if isinstance(each, BaseModel) else ()


def _literals(annotation):
    below = typing.get_args(annotation)
    return below if typing.get_origin(annotation) is typing.Literal else sum(map(_literals, below), ())


def config_choices():
    """The values of each key that has a fixed few. It also proves that every-key.toml is what it says."""
    config, unset, given, choices = load_config(RELEASE / "every-key.toml"), set(), set(), {}
    for path, table in _tables([], config):
        for key, field in type(table).model_fields.items():
            (given if key in table.model_fields_set else unset).add((type(table), key))
            if key in table.model_fields_set and key != "store" and (values := _literals(field.annotation)):
                choices[".".join([*path, key])] = values
    assert not unset - given, unset - given
    assert {schedule.workload for schedule in config.schedules.values()} == WORKLOADS.keys()
    stores = {each.options.store for each in config.schedules.values() if each.workload == "recall"}
    assert stores == set(_literals(WORKLOADS["recall"].Options.model_fields["store"].annotation))
    return choices


def metrics(demo):
    found = surface.metrics(demo)
    for family in FAMILIES:
        for label in ("", *family.labels):
            line = rf"{family.kind} {family.name}(_total|_count)?{{{label}}}"
            assert any(re.fullmatch(line, each) for each in found), f"nothing shows {line}"
    return found


def main(folder):
    assert version("soakd") == RELEASE.name
    (folder / "run").mkdir()
    run(folder / "run")
    both = [released.copy(folder / "copy") / "soakd.db", demo := surface.demo(folder / "demo.db")]
    found = {
        "commands": surface.commands(),
        "choices": config_choices(),
        "metrics": metrics(demo),
        "columns": surface.columns(demo),
        "status": surface.json_keys(both, surface.status),
        "report": surface.json_keys(both, surface.report),
    }
    save("surface.json", found)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
