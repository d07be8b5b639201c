"""What the stores that stay running have in common."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import psutil
from pydantic import Field

from soakd.common.units import DAY, MINUTE
from soakd.daemon.support.fields import Duration
from soakd.daemon.support.secrets import read_key
from soakd.daemon.workloads.recall.options import RecallOptions
from soakd.daemon.workloads.recall.stores.base import Store, StoreError
from soakd.daemon.workloads.recall.stores.commands import filled, store_environment
from soakd.daemon.workloads.recall.stores.copies import copy_of, shielded
from soakd.daemon.workloads.recall.stores.workers.process import WORKERS, Launch, Worker
from soakd.storage.records import Json

MOUNTS = Path("/proc/self/mountinfo")
_A_DATABASE = re.compile(r"\.(db|sqlite3?|duckdb|mdb|jsonl)$|/(\.lock|LOCK)$")


class ResidentOptions(RecallOptions):
    users_own: ClassVar[bool] = True

    #: More variables for its process.
    env: dict[str, str] = Field(default_factory=dict)
    #: The names of API keys to hand over. An MCP `url` gets one as a bearer token.
    keys: list[str] = Field(default_factory=list)
    #: Start-up is no part of a search's time.
    start_timeout: Duration = 5 * MINUTE

    @property
    def runs_a_program(self) -> bool:
        return not getattr(self, "url", None)


OptionsT = TypeVar("OptionsT", bound=ResidentOptions)


class ResidentStore(Store[OptionsT]):
    def launch(self) -> Launch:
        raise NotImplementedError

    @property
    def environment(self) -> dict[str, str]:
        own = {name: filled(value, self.placeholders) for name, value in self.options.env.items()}
        return store_environment(self) | own | {name: read_key(name) for name in self.options.keys}

    async def _worker(self) -> Worker:
        launch = self.launch()
        return await WORKERS.of(self.schedule, replace(launch, command=shielded(self, launch.command)))

    async def start(self) -> float | None:
        # A new copy takes a restart, and frequent ones would hide how the store's memory grows.
        if (copy := copy_of(self)) and await copy.is_stale(DAY if (await self._worker()).is_running else 0):
            await self.stop()
            await copy.take()
        worker = await self._worker()
        took_s = None if worker.is_running else await worker.start()
        if not self.options.is_read_only and self.options.runs_a_program:
            require_lasting_files(worker.store_pid)
        return took_s

    async def stop(self) -> None:
        await WORKERS.end(self.schedule)

    async def ask(self, request: Json) -> Any:
        return await (await self._worker()).ask(request)


def require_lasting_files(pid: int | None) -> None:
    """systemd empties the service's own /tmp at each stop, so a store that lay there would seem to decay.

    It goes by the files that the store holds open, since a library's default path is in no config.
    """
    with suppress(OSError, psutil.Error):
        emptied = re.findall(r"/systemd-private-\S+ (\S+)", MOUNTS.read_text("utf-8", "replace"))
        for file in psutil.Process(pid).open_files() if pid and emptied else ():
            if _A_DATABASE.search(file.path) and any(map(Path(file.path).is_relative_to, emptied)):
                raise StoreError(
                    f"it keeps its data in {Path(file.path).parent}, which is emptied whenever the service "
                    "stops. Have it use the folder in $SOAKD_FOLDER."
                )
