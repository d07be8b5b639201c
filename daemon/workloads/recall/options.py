"""The options of `recall`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from soakd.daemon.fields import AnyCase, Duration, LocalPath, Name, OneOrMore, Share, Size, mistake_at
from soakd.daemon.tiers.config import Server
from soakd.daemon.units import DAY, MIB
from soakd.daemon.workloads.base import TOP_LEVEL, Seeded
from soakd.daemon.workloads.command import Arguments
from soakd.daemon.workloads.recall.facts import BATCH_SIZE, MOST_BATCHES

_BUILT_IN = ("fts5", "files", "sharded", "embeddings", "window")
_USERS_OWN = ("command", "agent")
_ONLY_FOR = {
    "shard_size": ("sharded",),
    "window": ("window",),
    "embedder": ("embeddings",),
    "remember": ("command",),
    "search": ("command",),
    "forget": _USERS_OWN,
    "namespace": _USERS_OWN,
    "keep_for": _USERS_OWN,
    "note_size": _BUILT_IN,
    "background": _BUILT_IN,
    "preload": (*_BUILT_IN, "command"),
    "context": ("prompt",),
    "position": ("prompt",),
    "document": ("prompt",),
    "sustain": ("prompt",),
}
_REQUIRED = {"embeddings": ("embedder",), "command": ("remember", "search")}
_MOST_PRELOADED_BYTES = 1024 * MIB

StoreName = Literal["fts5", "files", "sharded", "embeddings", "window", "command", "agent", "prompt"]


class RecallOptions(Seeded):
    store: Annotated[StoreName, AnyCase] = "fts5"
    levels: OneOrMore[Annotated[int, Field(ge=1, le=TOP_LEVEL)]] = Field(default_factory=lambda: [1, 2, 3])
    memories: Annotated[int, Field(gt=0, le=1000)] = 6  # that a search returns
    probes: Annotated[int, Field(ge=0, le=100)] = 1  # in each round, at each age
    control_every: Annotated[int, Field(ge=0)] = 2  # rounds; 0 is never
    timeout: Duration = 30
    preload: Annotated[int, Field(ge=0, le=BATCH_SIZE * MOST_BATCHES)] = 0
    grow: bool = True
    ask_first: Annotated[int, Field(ge=2 * BATCH_SIZE, le=10**9)] = 10**9  # so that stores of any size pair
    note_size: Annotated[Size, Field(le=MIB)] = 0
    background: LocalPath | None = None

    shard_size: Annotated[int, Field(gt=0)] = 100
    window: Annotated[int, Field(gt=0, le=10_000)] = 40
    embedder: Server | None = None

    remember: Arguments | None = None
    search: Arguments | None = None
    forget: Arguments | None = None
    namespace: Name | None = None
    keep_for: Duration = 30 * DAY

    context: Annotated[int, Field(gt=0, le=2_000_000)] = 1000
    position: Share = 0.5
    document: Annotated[Literal["notes", "report"], AnyCase] = "notes"
    sustain: bool = False

    @property
    def users_own(self) -> bool:
        return self.store in _USERS_OWN

    @model_validator(mode="after")
    def _keys_fit_the_store(self) -> Self:
        for key in sorted(self.model_fields_set & _ONLY_FOR.keys()):
            if self.store not in _ONLY_FOR[key]:
                raise mistake_at(key, f"applies only where `store` is {' or '.join(_ONLY_FOR[key])}")
        for key in _REQUIRED.get(self.store, ()):
            if not getattr(self, key):
                raise mistake_at(key, f'is missing: store = "{self.store}" needs it')
        if self.preload * self.note_size > _MOST_PRELOADED_BYTES:
            raise mistake_at("preload", "times `note_size` is over the limit of 1 GiB")
        return self

    @model_validator(mode="after")
    def _does_no_harm(self) -> Self:
        if self.users_own and not (self.namespace or self.forget):
            raise mistake_at(
                "namespace",
                "soakd tells invented facts, which must not stay in your agent's memory. Give a scratch "
                "`namespace` that your store keeps apart, or a `forget` command",
            )
        if self.embedder and self.embedder.api not in ("ollama", "openai"):
            raise mistake_at("embedder.api", 'embeddings come from "ollama" or "openai"')
        if self.embedder and self.embedder.key_name and not self.embedder.private:
            raise mistake_at("embedder.url", "a hosted embedder cannot be held to a budget: use your own")
        return self
