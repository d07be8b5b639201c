"""The text that is generated from the code. `make manual` refreshes it, and `test_docs.py` checks it.

A page asks for a block with `<!--generated:NAME-->` and `<!--end-->`. A key, an event or an alert is
described by a `#:` comment where it is declared, which costs the daemon no memory.
"""

import ast
import inspect
import json
import re
import sqlite3
import tempfile
from contextlib import closing
from enum import Enum
from functools import cache, partial
from itertools import takewhile
from pathlib import Path

import typer
from pydantic import TypeAdapter

from soakd.analysis.signals.catalogue import SIGNALS
from soakd.daemon.cli import build_app
from soakd.daemon.config.gateway import GatewayConfig
from soakd.daemon.config.model import Config, HostConfig, ScheduleConfig, WatchConfig
from soakd.daemon.config.notify import NotifyConfig
from soakd.daemon.config.tier import TierConfig
from soakd.daemon.studies.arms import _Placing
from soakd.daemon.studies.file import StudyFile
from soakd.daemon.support.fields import Section
from soakd.daemon.workloads.base import Levelled
from soakd.daemon.workloads.recall.options import RecallOptions
from soakd.daemon.workloads.recall.store_choice import STORES
from soakd.daemon.workloads.recall.stores.resident import ResidentOptions
from soakd.daemon.workloads.table import WORKLOADS
from soakd.exporters.metrics import catalog
from soakd.storage import records, schema
from soakd.storage.event_kinds import EventKind
from soakd.storage.writer import Writer

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"(<!--generated:([\w-]+)-->\n).*?(<!--end-->)", re.DOTALL)

_UNITS = {"s": {"d": 86400, "h": 3600, "m": 60, "s": 1}, "B": {"GiB": 2**30, "MiB": 2**20, "KiB": 2**10}}
_COMMON_FLAGS = ("--config", "--database")
_TABLES_OF_TRACES = {
    "texts": "One distinct text, which is pruned with its passages past `max_text`.",
    "passages": records.Passage.__doc__,
}


def _list(entries):
    return "".join(f"- {term}: {meaning}\n" for term, meaning in entries)


def _names(names):
    return ", ".join(f"`{name}`" for name in names)


def _comment_of(lines, first, last):
    """The `#:` lines above a declaration, or the `#:` that ends it."""
    above = takewhile(lambda line: line.lstrip().startswith("#: "), reversed(lines[:first]))
    found = [*reversed([*above]), lines[last]]
    return " ".join(line.partition("#: ")[2] for line in found if "#: " in line)


@cache
def _comments(kind):
    lines = inspect.getsource(kind).splitlines()
    return {
        (node.target if isinstance(node, ast.AnnAssign) else node.targets[0]).id: _comment_of(
            lines, node.lineno - 1, node.end_lineno - 1
        )
        for node in ast.parse("\n".join(lines)).body[0].body
        if isinstance(node, ast.AnnAssign | ast.Assign)
    }


def _as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}={_as_toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list) and [*map(type, value)] == [str, int]:  # an address and its port
        value = f"{value[0]}:{value[1]}"
    if isinstance(value, str) and (measure := re.fullmatch(r"([\d.]+)([sB])", value)):
        amount, units = float(measure[1]), _UNITS[measure[2]]
        unit = next((unit for unit, size in units.items() if amount and amount % size == 0), measure[2])
        value = f"{amount / units.get(unit, 1):g}{unit}"
    return json.dumps(value)


def _key(name, field):
    if field.is_required():
        return f"`{name}` (required)"
    default = field.get_default(call_default_factory=True)
    if default in (None, "", [], {}):
        return f"`{name}`"
    written = TypeAdapter(field.rebuild_annotation()).dump_python(default, mode="json")
    return f"`{name} = {_as_toml(written)}`"


def keys(shape, *, beyond=Section, without=()):
    """Those of a table, with their defaults, but for the ones that it inherits from `beyond`."""
    entries = []
    for name, field in shape.model_fields.items():
        home = next(each for each in shape.__mro__ if name in inspect.get_annotations(each))
        if name not in without and not issubclass(beyond, home):
            assert _comments(home)[name], f"Describe {home.__name__}.{name} in a `#:` comment above it."
            entries.append((_key(name, field), _comments(home)[name]))
    return _list(entries)


def _options_of_workloads():
    for name in WORKLOADS:
        shape = RecallOptions if name == "recall" else WORKLOADS[name].Options
        if shape.__module__.startswith("soakd."):
            yield name, partial(keys, shape, beyond=Levelled)


def stores():
    parts = [f"`python` and `mcp` take:\n\n{keys(ResidentOptions, beyond=RecallOptions)}"]
    for name in STORES:
        shape = STORES[name].Options
        beyond = ResidentOptions if issubclass(shape, ResidentOptions) else RecallOptions
        if shape.__module__.startswith("soakd.") and (own := keys(shape, beyond=beyond)):
            parts.append(f"`{name}` takes:\n\n{own}")
    return "\n".join(parts)


def _parameter(parameter):
    kind, default = parameter.type_descriptor.annotation, parameter.default
    if parameter.param_type_name == "argument":
        term = (parameter.metavar or parameter.name.upper()).strip("[]")
        term = term if parameter.required else f"[{term}]"
    elif isinstance(kind, type) and issubclass(kind, Enum):
        term = f"{parameter.opts[0]} {'|'.join(each.value for each in kind)}"
    else:
        term = "`, `".join(parameter.opts)
    assert parameter.help, f"Give {term} a help text."
    shown = "" if default in (None, False) else f" ({default})"
    return f"`{term}`{shown}{' (required)' * (parameter.required and term[0] == '-')}", parameter.help


def _commands(words, command):
    for name, below in command.commands.items():
        if hasattr(below, "commands"):
            yield from _commands(f"{words}{name} ", below)
        else:
            yield words + name, below


def commands():
    every = dict(_commands("", typer.main.get_command(build_app([]))))

    def taking(flag):
        return [name for name, command in every.items() if any(flag in each.opts for each in command.params)]

    parts = [
        f"All but {_names(name for name in every if name not in taking('--config'))} take `--config` (`-c`). "
        f"These also take `--database`, in place of the config's: {_names(taking('--database'))}.\n"
    ]
    for name, command in every.items():
        own = _list(_parameter(each) for each in command.params if each.opts[0] not in _COMMON_FLAGS)
        parts.append(f"## `soakd {name}`\n\n{command.help}\n" + (own and f"\n{own}"))
    return "\n".join(parts)


def signals():
    return "\n".join(
        f"### When the subject is a {subject}\n\n".replace("a host", "`host`")
        + _list(
            (f"`{each.name}`", f"{each.degrading_when}.")
            for each in SIGNALS.values()
            if each.subject == subject
        )
        for subject in sorted({each.subject for each in SIGNALS.values()})
    )


def metrics():
    def sample(family):
        name = family.name + "_total" * (family.kind == "counter")
        return f"`{name}{{{','.join(family.labels)}}}`".replace("{}", "")

    def entries(family):
        return sample(family) + f" ({family.kind})" * (family.kind in ("summary", "histogram")), family.help

    return _list(map(entries, catalog.FAMILIES))


def alerts():
    lines = (ROOT / "grafana/prometheus/alerts.yml").read_text("utf-8").splitlines()
    described = {}
    for number, line in enumerate(lines):
        if name := line.partition("- alert: ")[2]:  # an alert may have several rules
            assert described.setdefault(f"`{name}`", _comment_of(lines, number, number)), f"Describe {name}."
    return _list(described.items())


def tables():
    meanings = {table.name: record.__doc__ for record, table in schema.TABLES.items()} | _TABLES_OF_TRACES
    assert [name for name, meaning in meanings.items() if meaning.endswith(")")] == [], "Write a docstring."
    return _list(
        (f"**`{name}`**", f"{meanings[name].split('. ')[0].rstrip('.')}.\n  {_names(table.columns.keys())}")
        for name, table in schema.metadata.tables.items()
    )


def views():
    with tempfile.TemporaryDirectory() as folder:
        with Writer(path := Path(folder) / "soakd.db"):
            pass
        with closing(sqlite3.connect(path)) as database:
            columns = {
                name: [row[1] for row in database.execute(f"PRAGMA table_info({name})")]
                for name in schema.view_meanings()
            }
    return _list(
        (f"**`{name}`**", f"{meaning}.\n  {_names(columns[name])}")
        for name, meaning in schema.view_meanings().items()
    )


def events():
    comments = {kind.value: _comments(EventKind)[kind.name] for kind in EventKind}
    described = _list((f"`{kind}`", comment) for kind, comment in comments.items() if comment)
    return f"{described}\nThe others are {_names(kind for kind, said in comments.items() if not said)}.\n"


BLOCKS = {
    "commands": commands,
    "config": partial(keys, Config, without=("host", "tiers", "watch", "schedules", "gateways", "notify")),
    "host": partial(keys, HostConfig),
    "tiers": partial(keys, TierConfig),
    "watch": partial(keys, WatchConfig),
    "schedules": partial(keys, ScheduleConfig, without=("options",)),
    "gateways": partial(keys, GatewayConfig),
    "notify": partial(keys, NotifyConfig),
    "levelled": partial(keys, Levelled),
    **dict(_options_of_workloads()),
    "stores": stores,
    "study": partial(keys, StudyFile),
    "arm": partial(keys, _Placing),
    "signals": signals,
    "metrics": metrics,
    "alerts": alerts,
    "tables": tables,
    "views": views,
    "events": events,
}


def refreshed(page):
    return BLOCK.sub(lambda block: f"{block[1]}\n{BLOCKS[block[2]]()}\n{block[3]}", page)


def signal_traits():
    signals = SIGNALS.values()
    tables = {
        "AWAITED_FIRST": [each.name for each in signals if each.all_clear == "first"],
        "AWAITED_OTHERWISE": [each.name for each in signals if each.all_clear == "otherwise"],
        "OF_THE_AGENT": [each.name for each in signals if each.subject == "gateway"],
        "JUDGED_COLUMNS": sorted({column for each in signals for column in each.columns.split()}),
    }
    head = (
        '"""What the daemon and `soakd status` know of the signals, since they do not load the analysis.\n\n'
        'Generated from `analysis/signals/catalogue.py`, by `make manual`.\n"""\n'
    )
    return head + "".join(
        f"\n{name} = (\n" + "".join(f'    "{each}",\n' for each in names) + ")\n"
        for name, names in tables.items()
    )
