"""The running engines. They outlast a reload, since a restart would hide the ageing that is being watched."""

from collections.abc import Callable, Collection
from functools import partial

import anyio
from anyio.abc import TaskGroup

from soakd.daemon.engine.supervisor import Engine, EngineSettings
from soakd.storage.records import Json


class Engines:
    def __init__(
        self,
        group: TaskGroup,
        on_progress: Callable[[str, Json], None],
        on_failure: Callable[[str, str], None],
    ) -> None:
        self._group, self._on_progress, self._on_failure = group, on_progress, on_failure
        self._downloads = anyio.Lock()
        self._running: dict[EngineSettings, tuple[Engine, anyio.CancelScope]] = {}

    def start(self, settings: EngineSettings) -> Engine:
        if settings not in self._running:
            engine = Engine(
                settings, self._on_progress, partial(self._on_failure, settings.name), self._downloads
            )
            self._running[settings] = engine, anyio.CancelScope()
            self._group.start_soon(_supervise, *self._running[settings])
        return self._running[settings][0]

    def keep_only(self, wanted: Collection[EngineSettings | None]) -> None:
        for settings in [settings for settings in self._running if settings not in wanted]:
            self._running.pop(settings)[1].cancel()


async def _supervise(engine: Engine, scope: anyio.CancelScope) -> None:
    with scope:
        await engine.supervise()
