"""What Ollama has loaded around the owner's calls. Its /v1 replies give neither a load nor the window."""

import math
import time
from urllib.parse import urlsplit

import anyio

from soakd.common.units import MINUTE
from soakd.daemon.gateway.counts import was_cut_by_ollama
from soakd.daemon.gateway.seen_call import SeenCall
from soakd.daemon.providers.addresses import is_private
from soakd.daemon.providers.chat import CallError
from soakd.daemon.providers.dialect import Target
from soakd.daemon.providers.inspection import fetch
from soakd.daemon.providers.servers.ollama import OllamaModel, OllamaModels, by_name, expiry, ollama_name
from soakd.storage.records import CANCELLED, MODELS_MISTAKES

_LOOK_EVERY_S = 1  # at most
_OTHER_SERVER_RETRY_S = 10 * MINUTE

Listing = dict[str, OllamaModel]


class Residents:
    """A listing is None for another kind of server, and for one that did not answer."""

    def __init__(self, url: str) -> None:
        self._target = Target(url, "")
        self._resume_at = -math.inf if is_private(urlsplit(url).hostname or "") else math.inf
        self._looked_at = -math.inf
        self._latest: Listing | None = None
        self._ever_listed: Listing = {}
        self._looking = anyio.Lock()

    async def lately(self) -> Listing | None:
        """For a call that has just begun. Ollama lists a model from early in its load, so it cannot wait."""
        async with self._looking:
            if (now := time.monotonic()) >= max(self._resume_at, self._looked_at + _LOOK_EVERY_S):
                self._looked_at, self._latest = now, None
                try:
                    self._latest = by_name(await fetch(self._target, "/api/ps", OllamaModels))
                except CallError:
                    return None
                if self._latest is None:
                    self._resume_at = now + _OTHER_SERVER_RETRY_S
                self._ever_listed |= self._latest or {}
            return self._latest

    async def next(self) -> Listing | None:
        if time.monotonic() < self._resume_at:
            return None
        await anyio.sleep(max(0, self._looked_at + _LOOK_EVERY_S - time.monotonic()))
        return await self.lately()

    def fill_in(self, row: SeenCall, before: Listing | None, after: Listing) -> None:
        """A model that was never listed may be a cloud model, which is never loaded."""
        if not (latest := self._ever_listed.get(name := ollama_name(row.model or ""))):
            return
        old, new = (before or {}).get(name), after.get(name)
        _note_window(row, (new or old or latest).context_length)
        if new and row.status == 200:  # else it may still be loading
            row.gpu_ratio = new.gpu_ratio
        if row.status != 200 or before is None:
            return
        row.model = latest.name  # in its own letter case
        row.was_reloaded = bool(old and _runner(old) != _runner(new or old))
        row.cold = row.cold or not old or row.was_reloaded
        row.loaded_until = (expiry(new) if new else 0) or None
        before[name] = new or old or latest  # for the calls that began within the same second


def _note_window(row: SeenCall, listed: int | None) -> None:
    # A request gets the window that it asks for, unless the model was trained for less.
    is_capped = listed and row.prompt_tokens == listed
    row.context_tokens = window = listed if is_capped else row.context_tokens or listed
    if not window or not row.sent_tokens or row.error not in (None, CANCELLED, *MODELS_MISTAKES):
        return
    read = None if row.truncated is None else row.prompt_tokens  # else it is missing, or inflated
    if was_cut_by_ollama(row.sent_tokens, read, window):
        row.truncated, row.repeated_tokens = True, None


def _runner(model: OllamaModel) -> tuple[str | None, int | None]:
    return model.digest, model.context_length
