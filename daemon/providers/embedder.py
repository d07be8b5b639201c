"""Asks a server for the vectors of texts, and leaves none of them in its prompt cache."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, takewhile

from soakd.daemon.providers.chat import CallError
from soakd.daemon.providers.dialect import Target
from soakd.daemon.providers.http import request_json
from soakd.daemon.providers.table import APIS
from soakd.storage.records import Json

_PIECE = re.compile(r"[A-Za-z]+|\S")  # about a token
_STEP = 5  # llama-server reuses a slot that holds over a tenth of the prompt


def lead_ins(text: str) -> list[str]:
    """Ever longer starts of it, from the first word on."""
    ends = [piece.end() for piece in _PIECE.finditer(text)]
    return [text[: ends[n - 1]] for n in takewhile(lambda n: n < len(ends), (_STEP**k for k in count()))]


@dataclass
class Embedder:
    api: str
    target: Target
    saves_idle_slots: bool = False
    tidying_s: float = 0  # spent on calls that the owner's agent would not make

    async def vectors(self, texts: Sequence[str], timeout_s: float) -> list[list[float]]:
        if not self.saves_idle_slots:
            return await self._ask(texts, timeout_s)
        # Such a server saves what its other slots hold whenever one starts work, and takes no order about
        # slots here. So each text is led to one slot, and then overwritten there by its first word.
        vectors = []
        for text in texts:
            await self._tidy(starts := lead_ins(text), timeout_s)
            vectors += await self._ask([text], timeout_s)
            await self._tidy(starts[:1], timeout_s)
        return vectors

    async def _tidy(self, texts: Sequence[str], timeout_s: float) -> None:
        started = time.monotonic()
        with suppress(CallError):  # the text's own call reports it
            for text in texts:
                await self._ask([text], timeout_s)
        self.tidying_s += time.monotonic() - started

    async def _ask(self, texts: Sequence[str], timeout_s: float) -> list[list[float]]:
        target, api = self.target, APIS[self.api]
        assert api.embeddings
        body: Json = {"model": target.model, "input": texts}
        if api.sets_window and target.context:  # any other would reload it
            body["options"] = {"num_ctx": target.context}
        reply = await request_json(target, target.url + api.embeddings.path, body, timeout_s=timeout_s)
        return api.embeddings.vectors(reply)
