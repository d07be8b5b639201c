"""Turns the config that a person tried into the service's, and lists what must go with it."""

import os
from collections.abc import Iterator, MutableMapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import BaseModel

from soakd.common.errors import SoakdError
from soakd.daemon.config import Config, load_config
from soakd.daemon.config.loading import MAX_CONFIG_BYTES
from soakd.daemon.config.notify import NotifyConfig
from soakd.daemon.engine.models import HubModel, locate
from soakd.daemon.install.service.layout import Layout
from soakd.daemon.providers.endpoint import Endpoint
from soakd.daemon.support.fields import plain_key, read_text
from soakd.daemon.workloads.base import Place
from soakd.daemon.workloads.table import build_workload

Table = MutableMapping[str, Any]


@dataclass
class Carried:
    config: Config
    database: Path  # the service's
    text: str = ""  # the service's config, with the person's comments
    left_behind: Path | None = None  # a test run's database
    files: dict[Path, Path] = field(default_factory=dict)  # task files, by where they go
    models: dict[Path, Path] = field(default_factory=dict)
    folders: set[Path] = field(default_factory=set)  # read where they are
    programs: set[Path] = field(default_factory=set)  # the files that commands name, left where they are
    keys: set[str] = field(default_factory=set)
    spare_keys: set[str] = field(default_factory=set)  # of tiers that no schedule lists
    secrets: dict[str, str] = field(default_factory=dict, repr=False)  # taken out of the config, by key


def carry(source: Path, layout: Layout) -> Carried:
    """The service's own config comes back as it is, with the folders and keys that its unit must name."""
    installed = source.resolve() == layout.on_disk(layout.config).resolve()
    config = load_config(source)
    carried = Carried(config, config.database if installed else layout.database)
    scheduled = {tier for schedule in config.schedules.values() for tier in schedule.tiers}
    idle = [tier for name, tier in config.tiers.items() if name not in scheduled]
    document = tomlkit.parse(read_text(source, MAX_CONFIG_BYTES))
    for section, table, name in _sections(config, document, ""):
        if isinstance(section, Endpoint):
            if section.key_name:
                (carried.spare_keys if any(section is tier for tier in idle) else carried.keys).add(
                    section.key_name
                )
            _carry_server(section, table, name, source.parent, layout, carried)
        for key in table:
            value = _setting(section, key)
            if isinstance(value, Path) and (section is not config or plain_key(key) != "database"):
                table[key] = _carry_path(value, name, layout, carried, copy=not installed)
            elif plain_key(key) == "keys":
                carried.keys.update(value)
            elif isinstance(value, list):
                if isinstance(table[key], str) and str(value[0]).startswith("/"):
                    table[key] = [table[key]]  # one program, read as a list
                _carry_arguments(value, table[key], carried)
    _carry_companions(source, layout, carried)
    _carry_secrets(config.notify, document, layout, carried)
    if installed:
        as_written = tomlkit.parse(read_text(source, MAX_CONFIG_BYTES))
        _carry_secrets(config.notify, as_written, layout, carried)
        carried.text = tomlkit.dumps(as_written)
    else:
        document[_key_of(document, "database")] = str(layout.database)
        carried.text = tomlkit.dumps(document)
        if config.database != layout.database and config.database.exists():
            carried.left_behind = config.database
    return carried


def _carry_secrets(notify: NotifyConfig, document: Table, layout: Layout, carried: Carried) -> None:
    """Anyone can read the system service's config, so its URLs become credentials."""
    carried.keys.update(notify.key_names)
    if layout.user:
        return
    moved = {}
    if notify.urls:
        moved["urls"] = "SOAKD_NOTIFY_URLS", " ".join(notify.read_urls())
    if notify.heartbeat_url:
        moved["heartbeat_url"] = "SOAKD_HEARTBEAT_URL", notify.heartbeat_url
    for key, (name, secret) in moved.items():
        table = document[_key_of(document, "notify")]
        del table[_key_of(table, key)]
        table[_key_of(table, f"{key}_env")] = name
        carried.keys.add(name)
        carried.secrets[name] = secret


def _carry_companions(source: Path, layout: Layout, carried: Carried) -> None:
    """The files that a task file refers to keep their places beside it."""
    for name, schedule in carried.config.schedules.items():
        copied = next((path for to, path in carried.files.items() if to.parent == layout.files / name), None)
        if not copied or copied.suffix.lower() not in (".yaml", ".yml", ".json"):
            continue
        for path in build_workload(
            schedule.workload, schedule.options, Place(name, source.parent)
        ).companion_files:
            if path.is_relative_to(copied.parent) and ".." not in path.parts[len(copied.parent.parts) :]:
                carried.files[layout.files / name / path.relative_to(copied.parent)] = path
            else:
                raise SoakdError(f"{copied} refers to {path}, outside its folder. Move that file beside it.")


def _sections(section: Any, table: Any, name: str) -> Iterator[tuple[BaseModel, Table, str]]:
    """Each table of the document, beside what it was read as and the name that the person gave it."""
    if not isinstance(table, MutableMapping):
        return
    if isinstance(section, BaseModel):
        yield section, table, name
        for key in list(table):
            yield from _sections(_setting(section, key), table[key], name)
    elif isinstance(section, dict):
        for key, inner in section.items():
            yield from _sections(inner, table.get(key), key)


def _setting(section: BaseModel, key: str) -> Any:
    # A schedule's table also holds its workload's options.
    own = plain_key(key) in type(section).model_fields
    return getattr(section if own else getattr(section, "options", None), plain_key(key), None)


def _key_of(table: Table, name: str) -> str:
    return next((key for key in table if plain_key(key) == name), name)


def _carry_path(path: Path, name: str, layout: Layout, carried: Carried, *, copy: bool) -> str:
    if path.suffix == ".py":  # it may import what lies beside it
        carried.folders.add(path.resolve().parent)
        return str(path.resolve())
    if copy and path.is_file():
        carried.files[layout.files / name / path.name] = path
        return str((layout.files / name / path.name).relative_to(layout.config.parent))
    if not path.resolve().is_relative_to(layout.on_disk(layout.files).resolve()):
        carried.folders.add(path.resolve())
    return str(path.resolve())


def _carry_arguments(read: list[Any], written: list[Any], carried: Carried) -> None:
    """A command's `./agent.py` was read as a full path, which still holds once the config has moved."""
    for position, word in enumerate(read):
        if isinstance(word, str) and word.startswith("/") and os.access(word, os.F_OK):
            written[position] = word
            if Path(word).is_file():
                carried.programs.add(Path(word))
            if (environment := Path(word).parent.parent).joinpath("pyvenv.cfg").exists():
                carried.folders.add(environment)


def _carry_server(
    server: Endpoint, table: Table, name: str, folder: Path, layout: Layout, carried: Carried
) -> None:
    if server.url_from_environment:
        table["url"] = server.base_url  # the service has none of the person's environment
    if not server.embedded:
        return
    model = locate(server.model, folder)
    if isinstance(model, HubModel):
        target = layout.models / model.path.name
        if model.path.is_file() and not layout.on_disk(target).exists():  # an upgrade must not swap the model
            carried.models[target] = model.path
    elif layout.user or layout.on_disk(layout.config).parent.resolve() == folder.resolve():
        carried.folders.add(model.resolve())
        table[_key_of(table, "model")] = str(model.resolve())
    else:
        carried.models[layout.models / name / model.name] = model
        table[_key_of(table, "model")] = str(layout.models / name / model.name)
