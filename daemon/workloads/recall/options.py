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

    #: Which store is tested.
    store: Annotated[str, AnyCase] = "fts5"
    #: Rounds take these in turn.
    levels: OneOrMore[Annotated[int, Field(ge=1, le=TOP_LEVEL)]] = Field(default_factory=lambda: [1, 2, 3])
    #: How many a search returns.
    memories: Annotated[int, Field(gt=0, le=1000)] = 6
    #: Searches at each age in a round, or eights of your own questions.
    probes: Annotated[int, Field(ge=0, le=100)] = 1
    #: Rounds between controls; 0 is never.
    control_every: Annotated[int, Field(ge=0)] = 2
    #: For one search or command.
    timeout: Duration = 30
    #: Facts that are stored at the start.
    preload: Annotated[int, Field(ge=0, le=BATCH_SIZE * MOST_BATCHES)] = 0
    #: Whether more follow.
    grow: bool = True
    #: Ask only about the first so many facts, so that stores of any size get the same questions.
    ask_first: Annotated[int, Field(ge=2 * BATCH_SIZE, le=10**9)] = 10**9
    #: Pads each memory to this size.
    note_size: Annotated[Size, Field(le=MIB)] = 0
    #: A folder whose files compete in a built-in store's searches: up to 100,000, and 256 KiB of each. Their
    #: text reaches no prompt or trace.
    background: LocalPath | None = None

    #: A command that erases what soakd stored.
    forget: Arguments | None = None
    #: Where your store keeps soakd's facts apart.
    namespace: Name | None = None
    #: How long until `forget` runs.
    keep_for: Duration = 30 * DAY

    #: For the store `prompt`: the prompt's tokens.
    context: Annotated[int, Field(gt=0, le=2_000_000)] = 1000
    #: For `prompt`: where the fact stands.
    position: Share = 0.5
    #: For `prompt`: `notes` or `report`.
    document: Annotated[Literal["notes", "report"], AnyCase] = "notes"
    #: For `prompt`: adds a longer reply, to time decoding.
    sustain: bool = False

    #: A task file of your own questions.
    questions: LocalPath | None = None
    #: A file with a fact on each line, or in a column `fact`, to be told once.
    facts: LocalPath | None = None
    #: As for `prompts`.
    columns: Columns | None = None
    #: Has the tier answer from what a search of your memory found. The trace then keeps that text.
    send_to_model: bool = False
    #: A folder of up to 2 GiB, of which the search gets a private copy.
    copy_of: LocalPath | None = None
    #: A folder of your agent's notes, to make the questions from.
    notes: LocalPath | None = None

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
