"""Finds the known agents by their configs, and reads where they send their calls."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

from soakd.common.errors import SoakdError
from soakd.common.known_agents import KNOWN_AGENTS, FirstOf, KnownAgent
from soakd.daemon.install.agents.config_file import ConfigFile, StatedUrl

_REFERENCE = re.compile(r"(?:\$\{|\{env:)(\w+)\}")


@dataclass
class InstalledAgent:
    known: KnownAgent
    config: Path
    urls: list[StatedUrl] = field(default_factory=list)
    notes: Path | None = None  # which the agent may be yet to make
    problems: list[str] = field(default_factory=list)


def installed_agents() -> list[InstalledAgent]:
    return [agent for known in KNOWN_AGENTS.values() if (agent := _AgentReader(known).read())]


def _first_of(paths: FirstOf, folder: Path) -> Path | None:
    variables = {name: value for name, value in os.environ.items() if value.strip()}
    for path in paths:
        with suppress(KeyError, ValueError, RuntimeError):
            return folder / Path(Template(path).substitute(variables)).expanduser()
    return None


def _existing(pattern: Path) -> list[Path]:
    if "*" not in pattern.parts:
        return [pattern] if os.path.lexists(pattern) else []
    star = pattern.parts.index("*")
    with suppress(OSError):
        return sorted(Path(*pattern.parts[:star]).glob(str(Path(*pattern.parts[star:]))))
    return []


class _AgentReader:
    def __init__(self, known: KnownAgent) -> None:
        self._known, self._traits = known, known.files
        self._files: dict[Path, ConfigFile | None] = {}
        self._problems: list[str] = []

    def read(self) -> InstalledAgent | None:
        if not (folder := _first_of(self._traits.folder, Path.cwd())):
            return None
        patterns = filter(None, (_first_of(each, folder) for each in self._traits.configs))
        if not (configs := [path for pattern in patterns for path in _existing(pattern)]):
            return None
        urls, variables = [], list(self._traits.address_variables)
        for key in self._traits.address_keys:
            for file, value in self._values(configs, key):
                urls.append(file.url(key.rpartition(".")[2], value))
                if reference := _REFERENCE.match(value):
                    variables.append(reference[1])
        for name in variables:
            urls += [file.url(name, value) for file, value in self._values(_existing(folder / ".env"), name)]
            if value := os.environ.get(name, "").strip():
                urls.append(StatedUrl(value, "the environment that starts it", f"{name}="))
        stated = list(dict.fromkeys(filter(None, urls)))
        return InstalledAgent(self._known, configs[0], stated, self._notes(folder, configs), self._problems)

    def _notes(self, folder: Path, configs: list[Path]) -> Path | None:
        traits = self._traits
        stated = [value for _, value in self._values(configs, traits.workspace_key or "")]
        workspace = _first_of((*stated, *traits.workspace), folder)
        return workspace / traits.notes if workspace and traits.notes else None

    def _file(self, path: Path) -> ConfigFile | None:
        if path not in self._files:
            try:
                self._files[path] = ConfigFile(path)
            except (SoakdError, OSError, ValueError) as error:
                self._files[path] = None
                self._problems.append(str(error) if isinstance(error, SoakdError) else f"Cannot read {path}.")
        return self._files[path]

    def _values(self, paths: list[Path], key: str) -> Iterator[tuple[ConfigFile, str]]:
        seen: set[tuple[int, int]] = set()
        for file in filter(None, map(self._file, paths)):
            yield from self._walk(file, file.content, key.split("."), seen)

    def _walk(
        self, file: ConfigFile, node: object, steps: list[str], seen: set[tuple[int, int]]
    ) -> Iterator[tuple[ConfigFile, str]]:
        """`seen` ends files that include each other."""
        if isinstance(node, str) and not steps:
            yield file, node
        if not steps or not isinstance(node, dict | list) or (id(node), len(steps)) in seen:
            return
        seen.add((id(node), len(steps)))
        children = node if isinstance(node, dict) else dict(enumerate(node))
        for child in children.values() if steps[0] == "*" else [children.get(steps[0])]:
            yield from self._walk(file, child, steps[1:], seen)
        included = self._traits.include_key and children.get(self._traits.include_key)
        for name in included if isinstance(included, list) else [included]:
            if isinstance(name, str) and (
                other := self._file(Path(os.path.normpath(file.path.parent / name)))
            ):
                yield from self._walk(other, other.content, steps, seen)
