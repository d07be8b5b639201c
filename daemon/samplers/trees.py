"""Follows the memory of a process tree, and the lifetimes of the runners in it."""

import os
import re
import time
from collections.abc import Callable, Iterable
from pathlib import Path, PurePath

from soakd.daemon.providers.servers import ollama
from soakd.daemon.providers.servers.table import RUNNER
from soakd.daemon.samplers import files, limits
from soakd.daemon.samplers.files import REAL_ROOT
from soakd.daemon.samplers.processes import (
    Listing,
    Process,
    ProcessTable,
    boot_id,
    footprint,
    process_at,
    with_descendants,
)
from soakd.daemon.samplers.settling import Settling
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import Event, Json, ProcessSample, Record, Runner, RunnerSample, State

Finder = Callable[[ProcessTable], list[Process]]
_WEIGHTS_FLAG = re.compile(r" (?:--model|-m) (\S+)")
_FLAG = re.compile(r"--?[A-Za-z]")  # not a negative number
_PROGRAM = ""


class _Search:
    """Most of a machine's processes are strangers that stay so, and those are not read each time.

    One may turn into the server by an exec, so all are read now and then, and at any change in what is found.
    """

    def __init__(self, test: Callable[[Process], object]) -> None:
        self._test, self._settling = test, Settling()
        self._known: tuple[set[str], Listing] = set(), frozenset()  # the members, and the strangers

    def __call__(self, table: ProcessTable) -> list[Process]:
        members, strangers = self._known
        if members and self._settling.is_trusted:
            found = self._among(table.read(table.listing - strangers), table.root)
            if identities(found) == members:
                return found
        found = self._among(table.all, table.root)
        pids = {process.pid for process in found}
        self._known = identities(found), frozenset(each for each in table.listing if each[0] not in pids)
        self._settling.note(identities(found))
        return found

    def _among(self, processes: list[Process], root: Path) -> list[Process]:
        """soakd's own command line may well hold the pattern."""
        own = {os.getpid()} if root == REAL_ROOT else set()
        found = with_descendants((p for p in processes if p.pid not in own and self._test(p)), processes)
        ours = {process.pid for process in with_descendants((p for p in found if p.pid in own), found)}
        return [process for process in found if process.pid not in ours]


def identities(processes: Iterable[Process]) -> set[str]:
    return {process.identity for process in processes}


def matching(pattern: str) -> Finder:
    return _Search(lambda process: re.search(pattern, process.command))


def in_unit(unit: str) -> Finder:
    return _Search(lambda process: {unit, f"{unit}.service"} & set(process.units()))


def alone(pid: Callable[[], int | None]) -> Finder:
    return lambda table: [p for number in [pid()] if number and (p := process_at(table.root, number)).alive]


class Tree:
    def __init__(
        self, name: str, root: Path, find: Finder, saved: Json, new_runner_id: Callable[[], int]
    ) -> None:
        self.name, self.root = name, root
        self.members: list[Process] = []
        self.is_expected: Callable[[], bool] = lambda: True
        self._find, self._new_runner_id = find, new_runner_id
        self._boot = boot_id(root)
        self._saved = saved

    def refresh(self, table: ProcessTable) -> list[Process]:
        found = self._find(table)
        # A runner that outlives its server is no longer found by parentage, but still holds its memory.
        seen = identities(found)
        again = [(old, process_at(self.root, old.pid)) for old in self.members if old.identity not in seen]
        self.members = found + [new for old, new in again if new.alive and new.identity == old.identity]
        return self.members

    def held_bytes(self) -> int | None:
        return footprint(self.members).held_bytes

    def runners(self) -> list[Process]:
        return _runners(self.members)

    def sample(self, table: ProcessTable) -> list[Record]:
        ts, members = time.time(), self.refresh(table)
        runners = _runners(members)
        # Ollama itself goes before a shell or sudo that started it.
        ollamas = [member for member in members if ollama.is_server(member.arguments)]
        server = next((p for p in [*ollamas, *members] if p not in runners), None)
        state = dict(self._saved)
        events = self._server_changes(ts, server, state) if server else []
        # Ollama between models is no runner: its small idle size would read as a lifetime of its own.
        groups = [[runner] for runner in runners] or (
            [members] if server and not ollama.is_server(server.arguments) else []
        )
        whole, descriptors = footprint(members), [process.descriptors() for process in members]
        nearest = limits.descriptors(members, descriptors)
        memory, tasks = limits.cgroups(self.root, members)
        sample = ProcessSample(
            ts=ts,
            name=self.name,
            anon_bytes=whole.anon_bytes,
            swap_bytes=whole.swap_bytes,
            file_bytes=whole.file_bytes,
            processes=len(members),
            threads=whole.threads,
            descriptors=None if None in descriptors else files.total(descriptors),
            restarts=sum(event.kind == EventKind.RESTARTED for event in events),
            runners=len(runners),
            nearest_descriptors=nearest.used,
            descriptor_limit=nearest.limit,
            cgroup_bytes=memory.used,
            cgroup_limit_bytes=memory.limit,
            cgroup_tasks=tasks.used,
            cgroup_task_limit=tasks.limit,
        )
        records = [
            sample,
            *self._runner_records(ts, groups, state),
            *(events if self.name != "soakd" else []),
        ]
        if state != self._saved:
            self._saved = state
            records.append(State(key=f"tree/{self.name}", value=state))
        return records

    def _identity(self, process: Process) -> str:
        return f"{self._boot}:{process.identity}"

    def _server_changes(self, ts: float, server: Process, state: Json) -> list[Event]:
        events = []
        identity, flags = self._identity(server), server.shown_command()
        if state.get("server", identity) != identity:
            message = f"{self.name} restarted, and is now process {server.pid}"
            events.append(Event(ts=ts, kind=EventKind.RESTARTED, subject=self.name, message=message))
            if changes := differences(before := state["flags"], flags):
                message, detail = f"Launch flags: {'; '.join(changes)}", {"before": before, "after": flags}
                events.append(
                    Event(
                        ts=ts, kind=EventKind.FLAGS_CHANGED, subject=self.name, message=message, detail=detail
                    )
                )
        state.update(server=identity, flags=flags)
        return events

    def _runner_records(self, ts: float, groups: list[list[Process]], state: Json) -> list[Record]:
        records: list[Record] = []
        known, current = state.get("runners", {}), {}
        for group in groups:
            size, identity = footprint(group), self._identity(group[0])
            if size.anon_bytes is None:
                continue
            current[identity] = runner_id = known.get(identity) or self._new_runner_id()
            if identity not in known:
                records.append(self._describe(runner_id, ts, group[0]))
            records.append(
                RunnerSample(
                    ts=ts,
                    runner_id=runner_id,
                    anon_bytes=size.anon_bytes,
                    swap_bytes=size.swap_bytes,
                    file_bytes=size.file_bytes,
                )
            )
        state["runners"] = current
        return records

    def _describe(self, runner_id: int, ts: float, process: Process) -> Runner:
        command = process.shown_command()
        weights = _WEIGHTS_FLAG.search(command)
        return Runner(
            id=runner_id,
            ts=ts,
            name=self.name,
            identity=self._identity(process),
            pid=process.pid,
            model=PurePath(weights[1]).name if weights else None,
            command=command,
            prompt_cache_bytes=process.prompt_cache_bytes(),
        )


def _runners(members: list[Process]) -> list[Process]:
    """Ollama's children, whatever a release calls them, and others by name. A lone server is none."""
    ollamas, pids = {p.pid for p in members if ollama.is_server(p.arguments)}, {p.pid for p in members}
    return [
        process
        for process in members
        if process.parent in ollamas
        or (
            RUNNER.search(process.command)
            and (ollamas or process.parent in pids or "ollama" in process.command)
        )
    ]


def _settings(command: str) -> dict[str, str]:
    """Each flag with its values, however it was spelled. What precedes the flags is the program."""
    words: dict[str, list[str]] = {_PROGRAM: []}
    flag = _PROGRAM
    for word in command.split():
        if _FLAG.match(word):
            flag, _, value = word.partition("=")
            words.setdefault(flag, []).extend(filter(None, [value]))
        else:
            words[flag].append(word)
    return {flag: " ".join(values) for flag, values in words.items()}


def differences(before: str, after: str) -> list[str]:
    """Empty if only the order has changed."""
    old, new = _settings(before), _settings(after)
    found = []
    for flag in new | old:
        if flag not in old:
            found.append(f"added {flag} {new[flag]}".strip())
        elif flag not in new:
            found.append(f"removed {flag} {old[flag]}".strip())
        elif old[flag] != new[flag]:
            found.append(" → ".join(f"{flag} {side[flag]}".strip() for side in (old, new)))
    return found
