"""Groups calls into turns and conversations: by an agent's own ids where it sends them, and else by history.

A thread is one growing history. A conversation has one, and another for each sub-agent.
"""

import math
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from soakd.common.units import HOUR, MINUTE
from soakd.daemon.gateway import purposes
from soakd.daemon.gateway.changes import Outline, PromptChange, compare
from soakd.daemon.gateway.counts import TokenFloor
from soakd.daemon.gateway.loops import Cycles
from soakd.daemon.gateway.prompt import AgentPrompt
from soakd.daemon.gateway.turns import AgentTurn

_MOST_THREADS, _MOST_HELD_PIECES = 256, 100_000
_LONGEST_TOOL_S = HOUR
_LONGEST_PAUSE_S = 5 * MINUTE  # before a retry, a nudge, or the call that follows a compaction
_RIGHT_AFTER_S, _SOON_AFTER_S = 2, MINUTE
_COMPACTED_SHARE = 0.7  # of its history, at most, is left


@dataclass(eq=False, slots=True, kw_only=True)
class Thread:
    """Its fields are of its latest call. Times are monotonic."""

    user_agent: str | None
    client: str | None
    session: int | None
    conversation: int
    turn: AgentTurn
    outline: Outline
    lasting: tuple[int, ...] = ()  # its first message, and the last that its next call should have too
    parent: "Thread | None" = None  # of a sub-agent
    last_read: Outline | None = None  # of its latest call that finished
    kind: str = "turn"
    model: str | None = None
    ts: float = 0  # on the wall clock
    ended: float | None = None  # None while it is under way
    has_failed: bool = False
    awaits_tools: bool = False
    awaits_agent: bool = False
    delegated_at: float = -math.inf
    summarized_at: float = -math.inf
    response: int | None = None  # a hash of the id by which its next call may name it
    tokens_a_character: float | None = None
    floor: TokenFloor = field(default_factory=TokenFloor)
    cycles: Cycles | None = None  # of this turn
    last_calls: int | None = None  # a hash of the tool calls in its latest reply

    def idle_s(self, now: float) -> float:
        return 0 if self.ended is None else now - self.ended

    def has_answered(self, outline: Outline) -> bool:
        """A job on a timer can repeat the history with which its last run ended, trailing message aside."""
        is_done = self.ended is not None and not self.has_failed
        return is_done and outline.history.keys[:-1] == self.outline.history.keys[:-1]

    def as_last_read(self) -> "Thread | None":
        """A copy, with the latest prompt that a server can have kept."""
        outline = self.last_read if self.has_failed else self.outline
        return replace(self, outline=outline) if outline else None


@dataclass(frozen=True, kw_only=True)
class Arrival:
    ts: float
    now: float
    user_agent: str | None
    headers: Mapping[bytes, bytes]
    model: str | None
    prompt: AgentPrompt
    follows_response: int | None = None


@dataclass(frozen=True, kw_only=True)
class Placing:
    client: str | None
    conversation: int | None
    kind: str
    purpose: str | None = None  # of a side call
    thread: Thread | None = None  # for a side call, the one that it is about
    earlier: Thread | None = None  # a copy of the thread whose prompt a server could still have
    change: PromptChange = field(default_factory=PromptChange)


class Grouper:
    def __init__(self) -> None:
        self._threads: OrderedDict[Thread, None] = OrderedDict()  # the latest last
        self._sessions: OrderedDict[int, int] = OrderedDict()  # each with its conversation
        self._last_id = 0

    def place(self, call: Arrival) -> Placing:
        prompt, session = call.prompt, purposes.session_in(call.headers)
        own = [each for each in reversed(self._threads) if each.user_agent == call.user_agent]
        outline = Outline.of(prompt, (each.outline for each in own))
        related = [each for each in own if each.session == session]
        thread = _continued(related, call, outline)
        if side := self._as_side_call(call, outline, thread, related, session):
            return side
        if not thread:
            thread = _compacted(related, call, outline)
        alike = thread or next((each for each in own if outline.has_the_setup_of(each.outline)), None)
        earlier = alike.as_last_read() if alike and alike.model == call.model else None
        change = _change(earlier, call, outline, continues=thread is not None)
        if thread:
            self._continue(thread, call, outline, change)
        else:
            thread = self._start(call, outline, own, session)
        self._remember(thread, call, outline)
        if thread.parent and not thread.parent.awaits_agent:  # nobody waits for it
            thread.ended = call.now
            return Placing(
                client=thread.client, conversation=thread.conversation, kind="side", purpose="background"
            )
        return Placing(
            client=thread.client,
            conversation=thread.conversation,
            kind=thread.kind,
            thread=thread,
            earlier=earlier,
            change=change,
        )

    def _as_side_call(
        self,
        call: Arrival,
        outline: Outline,
        thread: Thread | None,
        related: list[Thread],
        session: int | None,
    ) -> Placing | None:
        about = thread or next(
            (each for each in related if session or each.idle_s(call.now) < _SOON_AFTER_S), None
        )
        has_usual_system = bool(about and outline.has_the_setup_of(about.outline))
        purpose = purposes.side_purpose(call.prompt, has_usual_system=has_usual_system)
        if (
            not purpose
            and about
            and about.outline.tools.keys
            and not call.prompt.tools
            and not call.prompt.has_replies
        ):
            purpose = "side" if session or about.idle_s(call.now) < _RIGHT_AFTER_S else None
        if not purpose:
            return None
        if about and purpose == "summary":
            about.summarized_at = call.now
        conversation = about.conversation if about else self._conversation(call, session) if session else None
        client = about.client if about else call.user_agent
        return Placing(client=client, conversation=conversation, kind="side", purpose=purpose, thread=about)

    def _start(self, call: Arrival, outline: Outline, own: list[Thread], session: int | None) -> Thread:
        agent = purposes.agent_of(call.prompt)
        callers = (
            x
            for x in own
            if call.now - x.delegated_at < (_LONGEST_TOOL_S if x.awaits_agent else _SOON_AFTER_S)
        )
        parent = next((x for x in callers if not _is_set_up_alike(outline, x.outline)), None)
        follows_tool = any(message.role == "tool" for message in call.prompt.tail)
        return Thread(
            user_agent=call.user_agent,
            client=parent.client if parent else agent.name if agent else call.user_agent,
            session=session,
            conversation=parent.conversation if parent else self._conversation(call, session),
            turn=parent.turn if parent else self._new_turn(call),
            outline=outline,
            parent=parent,
            kind="tool" if parent or follows_tool else "turn",
        )

    def _continue(self, thread: Thread, call: Arrival, outline: Outline, change: PromptChange) -> None:
        idle_s, tail, old = thread.idle_s(call.now), call.prompt.tail, thread.outline.history.keys
        said = [each for each in tail if each.role == "user" and each.key not in old]
        trace = purposes.turn_in(call.headers, purposes.agent_of(call.prompt))
        is_prompt = idle_s < _LONGEST_PAUSE_S
        has_spoken = any(not purposes.is_agents_own(message.text) for message in said)
        # An agent's own trailing message replaces the last one. A person's is added.
        is_added = has_spoken and old[-1] in outline.history.keys
        is_same = (_lasting(call.prompt) == thread.lasting and not is_added) or change.cause == "compacted"
        is_same = is_same or any(purposes.resumes(each.text) for each in said)
        if is_prompt and is_same and (thread.has_failed or thread.ended is None):
            thread.turn.trace = trace or thread.turn.trace
            return  # a retry
        if any(message.role == "tool" for message in tail):
            goes_on = is_prompt if said or thread.has_answered(outline) else idle_s < _LONGEST_TOOL_S
            # A person may speak while tools run. After a call that was stopped or empty, they start afresh.
            if has_spoken:
                goes_on = goes_on and thread.awaits_tools and not thread.has_failed
        else:
            is_mid_turn = thread.awaits_tools and change.cause == "compacted"
            is_nudge = not tail or any(purposes.is_agents_own(message.text) for message in said)
            goes_on = is_mid_turn or (is_prompt and is_nudge)
        if trace and thread.turn.trace:
            goes_on = trace == thread.turn.trace
        if goes_on or thread.parent:
            thread.kind = "tool"
        else:
            thread.kind, thread.turn, thread.cycles = "turn", self._new_turn(call), None

    def _remember(self, thread: Thread, call: Arrival, outline: Outline) -> None:
        thread.outline, thread.lasting = outline, _lasting(call.prompt)
        thread.model, thread.ts, thread.ended, thread.summarized_at = call.model, call.ts, None, -math.inf
        thread.has_failed = thread.awaits_tools = thread.awaits_agent = False
        self._threads[thread] = None
        self._threads.move_to_end(thread)
        held = sum(len(each.outline.history.keys) for each in self._threads)
        while len(self._threads) > 1 and (len(self._threads) > _MOST_THREADS or held > _MOST_HELD_PIECES):
            held -= len(self._threads.popitem(last=False)[0].outline.history.keys)

    def _new_id(self, call: Arrival) -> int:
        """Its time in microseconds, so that a new process needs no counter."""
        self._last_id = max(self._last_id + 1, round(call.ts * 1e6))
        return self._last_id

    def _new_turn(self, call: Arrival) -> AgentTurn:
        return AgentTurn(self._new_id(call), purposes.turn_in(call.headers, purposes.agent_of(call.prompt)))

    def _conversation(self, call: Arrival, session: int | None) -> int:
        if session is None:
            return self._new_id(call)
        self._sessions[session] = self._sessions.pop(session, 0) or self._new_id(call)
        if len(self._sessions) > 4 * _MOST_THREADS:
            self._sessions.popitem(last=False)
        return self._sessions[session]


def _lasting(prompt: AgentPrompt) -> tuple[int, ...]:
    """Some agents end every call with a message of their own, which is gone from that place in the next."""
    history = prompt.history
    is_trailing = len(history) > 1 and history[-1].role != "tool" and history[-2].role != "assistant"
    return tuple(message.key for message in (history[0], history[-1 - is_trailing])) if history else ()


def _is_set_up_alike(one: Outline, other: Outline) -> bool:
    return one.tools.keys == other.tools.keys and one.system_ending == other.system_ending


def _continued(threads: list[Thread], call: Arrival, outline: Outline) -> Thread | None:
    if call.follows_response:
        return next((each for each in threads if each.response == call.follows_response), None)
    keys, has_replies = set(outline.history.keys), call.prompt.has_replies

    def matches() -> Iterator[tuple[tuple[bool, float, bool, int], Thread]]:
        for thread in (each for each in threads if not keys.isdisjoint(each.lasting)):
            old, has_its_end = set(thread.outline.history.keys), thread.lasting[-1] in keys
            shared = len(old & keys)
            if not has_replies:  # the same first message again is a new conversation, unless it is a retry
                fits = has_its_end and thread.has_failed and thread.idle_s(call.now) < _LONGEST_PAUSE_S
            else:
                fits = (has_its_end and (shared > 1 or len(old) <= 2)) or (
                    shared > 1 and 2 * shared >= len(old)
                )
            if fits and (shared > 2 or outline.has_the_setup_of(thread.outline) or thread.lasting[0] in keys):
                # A job that loops has the same few messages as its last run, which was longer.
                has_grown = len(outline.history.keys) > len(thread.outline.history.keys)
                yield (
                    (not thread.has_answered(outline), has_its_end + shared / len(old), has_grown, shared),
                    thread,
                )

    return max(matches(), key=lambda match: match[0], default=(None, None))[1]


def _compacted(threads: list[Thread], call: Arrival, outline: Outline) -> Thread | None:
    """The thread whose history it has replaced, by the agent's id or by the summary that was just made."""
    for thread in (each for each in threads if outline.has_the_setup_of(each.outline)):
        if thread.session and not thread.awaits_agent and not thread.parent:
            return thread
        was_summarized = call.now - thread.summarized_at < HOUR
        if (was_summarized or purposes.starts_with_summary(call.prompt)) and _has_shrunk(
            thread.outline, outline
        ):
            return thread if was_summarized or thread.idle_s(call.now) < HOUR else None
    return None


def _has_shrunk(old: Outline, new: Outline) -> bool:
    return new.history.length_in(old.history) < _COMPACTED_SHARE * old.history.length and (
        len(new.history.keys) <= len(old.history.keys)
    )


def _change(earlier: Thread | None, call: Arrival, outline: Outline, *, continues: bool) -> PromptChange:
    if not earlier or call.follows_response:
        return PromptChange()
    change = compare(earlier.outline, outline, call.prompt, continues=continues)
    has_summary = call.now - earlier.summarized_at < HOUR or purposes.starts_with_summary(call.prompt)
    if continues and change.cause and has_summary and _has_shrunk(earlier.outline, outline):
        newest = len(call.prompt.tail[-1]) if call.prompt.tail and len(call.prompt.history) > 1 else 0
        return PromptChange(change.kept, max(change.seen, outline.length - newest), "compacted")
    return change
