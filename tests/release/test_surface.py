"""All that the releases offered is still there. More may be added."""

import functools

import pytest
import tomlkit

from soakd.daemon.config import load_config
from tests.release import python_names, released, surface
from tests.support.scripted_cli import soakd

SURFACE = released.recorded("surface.json")
ADDED = released.recorded("surface.json", released.SECOND)
NAMES = released.recorded("python.json", released.SECOND)


def gone(part, today):
    return sorted({*SURFACE[part], *ADDED[part]} - today)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return surface.demo(tmp_path_factory.mktemp("demo") / "demo.db")


@pytest.fixture
def upgraded(tmp_path):
    database = released.copy(tmp_path) / "soakd.db"
    surface.printed("note", "Upgraded", "--database", database)
    return database


def test_commands_and_flags():
    assert gone("commands", surface.commands()) == []


def test_metrics_with_their_types_and_labels(demo):
    assert gone("metrics", surface.metrics(demo)) == []


def test_tables_views_and_columns(demo, upgraded):
    assert gone("columns", surface.columns(demo)) == []
    assert gone("columns", surface.columns(upgraded)) == []


@pytest.mark.parametrize("command", [surface.status, surface.report])
def test_json_keys_of(command, demo, tmp_path):
    """A release's database is read as it is, since a reader migrates nothing."""
    folders = [released.copy(tmp_path / each.name, each) for each in (released.RELEASE, released.SECOND)]
    databases = [*(folder / "soakd.db" for folder in folders), demo]
    # Only a study's task has these, and status lists the schedules' failures alone.
    of_studies = {f".failures[].detail.{key}" for key in ("last_round", "run", "trial")}
    assert gone(command.__name__, surface.json_keys(databases, command) | of_studies) == []


def every_key(folder, key=None, value=None):
    """The config that has every key, with one of them set."""
    tables = tomlkit.parse((released.RELEASE / "every-key.toml").read_text("utf-8"))
    if key:
        *above, last = key.split(".")
        functools.reduce(lambda table, name: table[name], above, tables)[last] = value
    (path := folder / "soakd.toml").write_text(tomlkit.dumps(tables), "utf-8")
    return path


@pytest.mark.parametrize(
    "path", [released.RELEASE / "every-key.toml", released.SECOND / "new-keys.toml"], ids=["first", "second"]
)
def test_config_keys(path):
    stated, config = tomlkit.parse(path.read_text("utf-8")), load_config(path)
    for group in ("tiers", "watch", "schedules"):
        assert getattr(config, group).keys() == stated[group].keys()


@pytest.mark.parametrize("table", ["", "host.", "tiers.small.", "schedules.tools.", "schedules.sharded."])
def test_a_key_that_was_dropped_would_not_pass_unseen(tmp_path, table):
    ran = soakd("status", "--config", every_key(tmp_path, f"{table}dropped", 1))
    assert f"{table}dropped" in str(ran.failure)


@pytest.mark.parametrize("key", SURFACE["choices"])
def test_values_of(key, tmp_path):
    configs = [load_config(every_key(tmp_path, key, value)) for value in SURFACE["choices"][key]]
    assert [configs.count(config) for config in configs] == [1] * len(configs)


@pytest.mark.parametrize("name", NAMES)
def test_python_name(name):
    assert list(python_names.breaks(name, NAMES[name], python_names.shape(name))) == []


@pytest.mark.parametrize(
    ("today", "breaks"),
    {
        "a b=1 * c=2": False,
        "a=0 b=1 new=0 * other=0 c=2": False,
        "a b=1 c=2": False,
        "b=1 a * c=2": True,
        "a * b=1 c=2": True,
        "a b * c=2": True,
        "a b=1 * c=3": True,
        "a b=1": True,
        "a b=1 * c=2 new": True,
    }.items(),
)
def test_parameters_may_only_grow(today, breaks):
    old, new = {"parameters": ["a", "b=1", "*", "c=2"]}, {"parameters": today.split()}
    assert any(python_names.breaks("f", old, new)) == breaks
