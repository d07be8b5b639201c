"""The daemon's port, for the length of a run."""

import os
import socket

import anyio

from soakd.daemon.config import Config
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.gateway.settings import listen_on
from soakd.daemon.runtime.output.display import Display
from soakd.daemon.runtime.web.server import serving, url_of
from soakd.daemon.runtime.web.site import LiveRun, Site
from soakd.storage.event_kinds import EventKind

_BIND_AGAIN_S = 5


class WebService:
    def __init__(self, config: Config, run: LiveRun, recorder: Recorder, display: Display) -> None:
        self.port: int | None = None
        self._address, self._site = config.listen, Site(config.database, run)
        self._recorder, self._display = recorder, display

    async def run(self) -> None:
        with await self._bind() as listening:
            url, self.port = url_of(listening), listening.getsockname()[1]
            try:
                async with serving(self._site, listening):
                    self._display.say("listening", f"Metrics:  {url}/metrics\nPage:     {url}/", url=url)
                    await anyio.sleep_forever()
            finally:
                await self._site.renderer.close()

    async def _bind(self) -> socket.socket:
        """A port that is taken costs the metrics for a while, and not the run."""
        (host, port), complained = self._address, False
        while True:
            try:
                return listen_on(host, port, dual_stack=True)
            except OSError as error:
                if not complained:
                    cause = os.strerror(abs(error.errno or 0))
                    message = f"Cannot listen on {host}:{port} ({cause}). Free it, or change `listen`."
                    self._recorder.event(
                        EventKind.LISTEN_FAILED, "soakd", f"{message} Tasks run all the same."
                    )
                complained = True
            await anyio.sleep(_BIND_AGAIN_S)
