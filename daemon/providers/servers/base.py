"""What soakd needs to know about a kind of server. The defaults describe one that tells nothing."""

import re
from dataclasses import dataclass
from typing import ClassVar

from soakd.daemon.providers.dialect import Target
from soakd.daemon.providers.inspection import Facts, ListedModels, LoadedModel, fetch
from soakd.storage.records import Json

NOT_CHAT = re.compile(r"embed|rerank|minilm|\bbge-|bert|whisper", re.IGNORECASE)


@dataclass(frozen=True)
class ChatModel:
    name: str
    size_bytes: int | None = None
    loaded: bool = False
    thinks: bool = False


@dataclass(frozen=True)
class Claims:
    """What a server says that it has loaded."""

    models: int | None = None
    vram_bytes: int | None = None
    doubled_model: str | None = None  # one that is loaded twice


class ServerKind:
    """One instance follows one tier. Its requests raise `CallError` when the server cannot be reached."""

    title: ClassVar[str]
    api: ClassVar[str] = "openai"
    watch_name: ClassVar[str]
    program: ClassVar[
        str
    ]  # matched against the start of a command line, with folders and interpreter left out
    watch_pattern: ClassVar[str]
    usual_port: ClassVar[int]
    address_flags: ClassVar[tuple[str, ...]] = ()  # give HOST:PORT, in place of --host and --port
    busy_by_cpu: ClassVar[bool] = False  # it does not say when it generates, but its runners' CPU time does
    keep_alive_flag: ClassVar[str | None] = None  # gives the idle seconds after which it unloads its model
    bypass_cache: ClassVar[Json] = {}  # in a request, has the prompt read afresh
    saves_idle_slots: ClassVar[bool] = False  # in its prompt cache, even those of embedded texts
    dual_stack: ClassVar[bool] = False  # told to listen on 0.0.0.0, it shows up as ::

    async def identify(self, target: Target) -> Facts | None:
        """What seldom changes; None if the server is of another kind."""
        raise NotImplementedError

    async def observe(self, target: Target, known: Facts) -> Facts:
        """`known`, with what holds right now."""
        return known

    async def clear_slot(self, target: Target, slot: int) -> None:
        """Drops the prompt in a slot, which the server would otherwise save. It raises nothing."""

    async def restore(self, target: Target, model: LoadedModel) -> None:
        """Loads a model as it was before a restart, where a request decides that. It raises nothing."""

    async def claims(self, target: Target) -> Claims:
        return Claims()

    def default_prompt_cache_bytes(self, version: str, stated: str | None) -> int | None:
        """Before any runner has started. `stated` is the size in the server's environment."""
        return None

    async def chat_models(self, target: Target) -> list[ChatModel] | None:
        """Those that run on the server itself. None if it does not list them."""
        if not (listing := await fetch(target, "/v1/models", ListedModels)):
            return None
        return [
            ChatModel(model.id, model.size_bytes, model.load_state in (None, "loaded"))
            for model in listing.data
            if model.type != "embeddings" and not NOT_CHAT.search(model.id)
        ]
