"""What a workload is, and what the daemon offers it."""

import hashlib
import random
import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, Protocol, TypeVar

from pydantic import Field

from soakd.daemon.providers.chat import Reply, Request
from soakd.daemon.providers.embedder import Embedder
from soakd.daemon.providers.endpoint import Endpoint
from soakd.daemon.support.fields import OneOrMore, Section
from soakd.storage.records import Json, Outcome, Record
from soakd.storage.traits import Traits

TOP_LEVEL = 5
TOKENS_PER_ESTIMATE = 1.5  # for the smallest vocabularies, which spend a token on each digit


@dataclass(frozen=True)
class Grade:
    outcome: Outcome
    reason: str | None
    explanation: str
    expected: str | None = None


class Ungraded(Exception):
    """Ends a task as an `error` or as `skipped`."""

    def __init__(self, outcome: Outcome, reason: str, explanation: str) -> None:
        super().__init__(explanation)
        self.grade = Grade(outcome, reason, explanation)


@dataclass
class Notes:
    """What a workload adds to its task's record. It is kept whatever the outcome."""

    detail: Json = field(default_factory=dict)
    records: list[Record] = field(default_factory=list)
    tries: int | None = None
    peak_memory_bytes: int | None = None


@dataclass
class TaskGateway:
    environment: dict[str, str]  # the tier's, with the gateway's address in it
    last_error: str | None = None  # of the last call, once the gateway is closed
    calls: int = 0  # that went through it, once it is closed


class Agent(Protocol):
    """One tier, for the length of one task."""

    task_id: int
    tier_name: str
    notes: Notes

    @property
    def tier_environment(self) -> dict[str, str]:
        """The tier's name, API, URL and model, for a command."""

    @property
    def has_budget(self) -> bool:
        """Whether the tier's calls cost money that is limited."""

    def gateway(self) -> AbstractAsyncContextManager[TaskGateway]:
        """A private address for a command. Calls to it are this task's, and must fit in the tier's budget."""

    async def context_tokens(self) -> int: ...

    async def has_native_tools(self) -> bool: ...

    async def ask(self, request: Request) -> Reply:
        """A finished generation. Anything else raises `Ungraded`."""

    async def ask_together(self, requests: Sequence[Request], at_once: int) -> list[Reply]:
        """As `ask`, under one lease of the machine, with that many calls in flight."""

    def turn(self, limit_s: float) -> AbstractAsyncContextManager[None]:
        """This machine, for work other than a call. It counts toward the task's duration."""

    def trace(self, role: str, text: str) -> None: ...


@dataclass(frozen=True)
class Item:
    name: str
    attempt: Callable[[Agent], Awaitable[Grade]]
    level: int | None = None
    arm: str | None = None


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    cold: bool


class Round(Protocol):
    """One run of a schedule, on one tier or up a ladder of them."""

    number: int  # from 0, and it goes on across restarts
    tier_name: str  # the first of a ladder

    async def attempt(self, item: Item) -> Result:
        """Runs and records a task; on a ladder, one on each tier until one passes."""

    def back_to_back(self) -> AbstractAsyncContextManager[None]:
        """No other work comes between the calls made inside."""

    def turn(self, limit_s: float) -> AbstractAsyncContextManager[None]:
        """This machine, for work that belongs to no task."""

    def searching(self, limit_s: float, *, may_call_a_model: bool) -> AbstractAsyncContextManager[None]:
        """As `turn`, but it waits for an idle server only once such work has been seen to call it."""

    def embedding(self, endpoint: Endpoint) -> AbstractAsyncContextManager[Embedder]:
        """Within `turn`. Where a call would do harm, it records a skipped task and raises `Ungraded`."""

    async def record(self, *records: Record) -> None: ...

    def expected_count(self, name: str) -> int:
        """What `note_count` was last told. A workload that now finds less has lost state."""

    async def note_count(self, name: str, count: int, loss: str | None = None) -> None:
        """How much it keeps under that name. A `loss`, in words, starts a new series."""


@dataclass(frozen=True)
class Place:
    """Where a workload may keep things between tasks."""

    schedule: str
    folder: Path  # not created until needed


@dataclass(frozen=True)
class Load:
    """A rough round on one tier, for saying what a schedule will cost before it has run."""

    tasks: float
    prompt_tokens: float
    output_tokens: float
    cached_tokens: float = 0  # sent again besides: no work for a local server, but a paid one bills them
    other_s: float = 0  # outside calls


class Seeded(Section):
    #: Decides the items.
    seed: int = 1


class Levelled(Seeded):
    """Rounds take the levels in turn, and each level has a pool of items that repeats."""

    #: Rounds take these in turn.
    levels: OneOrMore[Annotated[int, Field(ge=1, le=TOP_LEVEL)]] = Field(default_factory=lambda: [1, 2])
    #: The items of each level, which repeat.
    pool: Annotated[int, Field(gt=0, le=10_000)] = 12

    def pick(self, round_number: int) -> tuple[int, int]:
        """The level, and the item's number in its pool."""
        lap, place = divmod(round_number, len(self.levels))
        return self.levels[place], lap % self.pool


OptionsT = TypeVar("OptionsT", bound=Section)


class Workload(Generic[OptionsT]):
    """Building one validates its input, and changes nothing."""

    Options: ClassVar[type[Section]] = Section
    version: ClassVar[int]  # raise it whenever a prompt changes
    grader_version: int = 1  # raise it whenever a grade can change; only pass rates start anew
    traits: ClassVar[Traits] = Traits()  # what its series mean to the analysis and the views
    own_use: ClassVar[str | None] = None  # if it runs the user's own tasks: chat, loop or batch, for studies
    escalates: ClassVar[bool] = True
    urgent: ClassVar[bool] = False  # its calls go next
    private_options: tuple[str, ...] = ()  # they may hold a secret, so they are never stored
    calls_models: bool = True  # else it has no tasks, and only searches a store
    holds_owners_text: bool = False  # so no schedule may run it on a remote tier
    keeps_state: bool = False  # in its place's folder, from its first round on
    embedder: Endpoint | None = None  # that it calls besides its tiers
    pool_size: int = 1  # of the user's own tasks: round N asks the Nth
    reading: Sequence[str] = ()  # lines for `soakd check`: how it read its input
    warnings: Sequence[str] = ()  # about its input, which it runs all the same
    companion_files: Sequence[Path] = ()  # that its input refers to

    def __init__(self, options: OptionsT, place: Place) -> None:
        self.options = options
        self.place = place

    def load(self) -> Load:
        raise NotImplementedError

    async def play(self, round: Round) -> None:
        raise NotImplementedError

    async def check(self) -> str | None:
        """What would keep it from running here, if anything."""
        return None

    def problem_with(self, apis: Sequence[str]) -> str | None:
        """Why it must not run on tiers that speak these, after the key at fault."""
        return None

    def sample_requests(self, *, has_native_tools: bool) -> list[Request]:
        """For `soakd check`: one of each kind that a server may refuse, as with tools or a schema."""
        return []

    def inputs(self) -> Any:
        """All that decides what is asked."""
        return self.options.model_dump(mode="json")

    def input_hash(self) -> str:
        return fingerprint((self.version, self.inputs()))


def fingerprint(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


def nonce() -> int:
    """A cache reuses the start of a prompt, so unseen digits there make a call a miss."""
    return 10**8 + secrets.randbelow(9 * 10**8)


async def require_room(agent: Agent, request: Request) -> None:
    """A prompt that cannot fit is not sent, since a server may cut it without a word."""
    needed = round(TOKENS_PER_ESTIMATE * request.estimated_tokens()) + request.max_tokens
    if needed > (window := await agent.context_tokens()):
        explanation = f"The task needs about {needed:,} tokens, and the tier's window is {window:,}."
        raise Ungraded("skipped", "context_overflow", explanation)


def seeded(*parts: object) -> random.Random:
    """The same parts give the same numbers, in any process."""
    return random.Random("/".join(map(str, parts)))
