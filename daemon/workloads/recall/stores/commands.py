"""The user's own store, behind commands. The memory or the query is on standard input, and in `{text}`."""

import os
import re
import shutil
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import model_validator

from soakd.common.units import MIB
from soakd.daemon.sandbox.commands import CannotStart, run_command
from soakd.daemon.support.fields import Arguments, mistake_at
from soakd.daemon.support.secrets import diagnosis, environment_without_secrets
from soakd.daemon.workloads.recall.options import RecallOptions
from soakd.daemon.workloads.recall.stores.base import Memories, Store, StoreError
from soakd.daemon.workloads.recall.stores.copies import copy_of, shielded

_MOST_OUTPUT_BYTES = MIB // 4

_OPENCLAW = re.compile(r"(^|[/ ])openclaw(\.m?js|@[\w.-]+)?($| )")


class CommandStoreOptions(RecallOptions):
    users_own: ClassVar[bool] = True
    secret_keys: ClassVar[tuple[str, ...]] = ("remember", "search")

    #: Stores one fact.
    remember: Arguments | None = None
    #: Prints a memory on each line.
    search: Arguments

    @property
    def runs_a_program(self) -> bool:
        return True

    @property
    def folder_to_copy(self) -> Path | None:
        """OpenClaw's search is known to write, so its state folder is copied unasked."""
        if self.copy_of or not self.is_read_only or not any(map(_OPENCLAW.search, self.search)):
            return self.copy_of
        return Path(os.environ.get("OPENCLAW_STATE_DIR") or Path.home() / ".openclaw")

    @model_validator(mode="after")
    def _can_be_told(self) -> Self:
        if not self.remember and not self.is_read_only:
            raise mistake_at("remember", 'is missing: store = "command" needs it')
        return self


class Commands(Store[CommandStoreOptions]):
    Options = CommandStoreOptions

    async def check(self) -> str | None:
        return missing_program("remember", self.options.remember) or missing_program(
            "search", self.options.search
        )

    async def start(self) -> None:
        if (copy := copy_of(self)) and await copy.is_stale(0):
            await copy.take()

    async def remember(self, memories: Memories) -> None:
        assert self.options.remember
        for _, text in memories:
            await run_store_command(self, self.options.remember, text)

    async def search(self, query: str, limit: int) -> list[str]:
        """All that the command prints, as the user's agent would get it."""
        printed = await run_store_command(self, self.options.search, query)
        return [line for line in printed.splitlines() if line.strip()]


def filled(template: str, values: dict[str, str]) -> str:
    return re.sub(r"\{(\w+)\}", lambda name: values.get(name[1], name[0]), template)


def store_environment(store: Store[Any]) -> dict[str, str]:
    own = {f"SOAKD_{name.upper()}": value for name, value in store.placeholders.items()}
    return environment_without_secrets() | own


async def run_store_command(store: Store[Any], command: list[str], text: str) -> str:
    arguments = [filled(part, store.placeholders | {"text": text}) for part in command]
    try:
        done = await run_command(
            shielded(store, arguments),
            timeout_s=store.options.timeout,
            environment=store_environment(store),
            text=text,
            kept_bytes=_MOST_OUTPUT_BYTES,
        )
    except CannotStart as error:
        raise StoreError(str(error)) from None
    if done.status is None:
        raise TimeoutError
    if done.status:
        said = diagnosis(done.errors.strip().rpartition("\n")[2])
        raise StoreError(f"its command ended with status {done.status}. {said}")
    if len(done.output.encode()) >= _MOST_OUTPUT_BYTES:
        raise StoreError("its command printed more than the limit of 256 KiB.")
    return done.output


def missing_program(key: str, command: list[str] | None) -> str | None:
    return f"{key}: there is no program {command[0]!r}." if command and not shutil.which(command[0]) else None
