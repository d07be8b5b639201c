"""The options that `recall` has with any store. A store adds its own in a subclass."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from soakd.common.units import DAY, MIB
from soakd.daemon.providers.endpoint import Endpoint
from soakd.daemon.support.fields import (
    AnyCase,
    Arguments,
    Duration,
    LocalPath,
    Name,
    OneOrMore,
    Share,
    Size,
    mistake_at,
)
from soakd.daemon.workloads.base import TOP_LEVEL, Seeded
from soakd.daemon.workloads.recall.facts import BATCH_SIZE, MOST_BATCHES
from soakd.daemon.workloads.task_files.columns import Columns

PROMPT_KEYS = {"context", "position", "document", "sustain"}
SCRATCH_KEYS = {"note_size", "background"}
USERS_KEYS = {"forget", "namespace", "keep_for"}
OWN_KEYS = {"questions", "facts", "columns", "send_to_model", "copy_of", "notes"}
_NOT_WITH_NOTES = {"questions", "facts", "columns", "send_to_model", "forget", "preload", *SCRATCH_KEYS}
_MOST_PRELOADED_BYTES = 1024 * MIB


class RecallOptions(Seeded):
    users_own: ClassVar[bool] = False  # the store is the user's real memory, and not a scratch one of soakd's
    secret_keys: ClassVar[tuple[str, ...]] = ()  # they may hold a secret, so they are never stored
    identity_keys: ClassVar[tuple[str, ...]] = ()  # a change of one starts a new, empty store

    store: Annotated[str, AnyCase] = "fts5"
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

    forget: Arguments | None = None
    namespace: Name | None = None
    keep_for: Duration = 30 * DAY

    context: Annotated[int, Field(gt=0, le=2_000_000)] = 1000
    position: Share = 0.5
    document: Annotated[Literal["notes", "report"], AnyCase] = "notes"
    sustain: bool = False

    questions: LocalPath | None = None  # the user's own, in place of the invented ones
    facts: LocalPath | None = None  # that they are about. With none, the store is only searched
    columns: Columns | None = None
    send_to_model: bool = False  # what a store that is only searched returns
    copy_of: LocalPath | None = None  # the folder of a store that is only searched
    notes: LocalPath | None = None  # the folder of the agent's own, which the questions are made from

    @property
    def endpoint(self) -> Endpoint | None:
        """Of the embedder that soakd itself calls for the store."""
        return None

    @property
    def runs_a_program(self) -> bool:
        return False

    @property
    def folder_to_copy(self) -> Path | None:
        return self.copy_of

    @property
    def is_read_only(self) -> bool:
        return self.notes is not None or (self.questions is not None and self.facts is None)

    @property
    def is_shared_with_owner(self) -> bool:
        """A search may return the owner's own notes, and they have not said that a model may read those."""
        return self.users_own and not self.namespace and not self.send_to_model

    @classmethod
    def idle_keys(cls) -> set[str]:
        """Those of the keys above that mean nothing for this store."""
        return PROMPT_KEYS | (SCRATCH_KEYS if cls.users_own else USERS_KEYS)

    @model_serializer(mode="wrap")
    def _in_fixed_order(self, handler: SerializerFunctionWrapHandler) -> Any:
        """Stored fingerprints depend on the order of the keys. A store's own come before `forget`."""
        shared = list(RecallOptions.model_fields)
        later = shared[shared.index("forget") :]
        stated = {key: value for key, value in handler(self).items() if value or key not in OWN_KEYS}
        return dict(sorted(stated.items(), key=lambda item: item[0] in later))

    @model_validator(mode="after")
    def _preload_fits(self) -> Self:
        if self.preload * self.note_size > _MOST_PRELOADED_BYTES:
            raise mistake_at("preload", "times `note_size` is over the limit of 1 GiB")
        return self

    @model_validator(mode="after")
    def _own_questions_fit(self) -> Self:
        if self.notes:
            if stray := _NOT_WITH_NOTES & self.model_fields_set:
                raise mistake_at(min(stray), "does not go with `notes`, which are only searched. Remove it")
            return self
        if not self.questions and (stray := OWN_KEYS & self.model_fields_set):
            raise mistake_at(min(stray), "needs a file of `questions`")
        if self.is_read_only and not self.users_own:
            raise mistake_at("facts", "is missing: a built-in store holds only what it is told")
        if self.is_read_only and (stray := {"forget", "preload"} & self.model_fields_set):
            raise mistake_at(
                min(stray), "would change a store that is only to be searched. Remove it, or add `facts`"
            )
        return self

    @model_validator(mode="after")
    def _does_no_harm(self) -> Self:
        if self.users_own and not (self.namespace or self.forget or self.is_read_only):
            raise mistake_at(
                "namespace",
                "soakd tells invented facts, which must not stay in your agent's memory. Give a scratch "
                "`namespace` that your store keeps apart, or a `forget` command",
            )
        if self.copy_of and not (self.is_read_only and self.runs_a_program):
            raise mistake_at("copy_of", "is only for a store that soakd starts itself, and tells no `facts`")
        return self
