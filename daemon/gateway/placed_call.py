"""A call's place among the others of its gateway, and the figures from which its wait is then split."""

from dataclasses import dataclass, field

from soakd.daemon.gateway.counts import RecentPrompts, chunks_of, is_cut_to_a_usual_window, was_cut
from soakd.daemon.gateway.grouping import Arrival, Grouper, Placing, Thread
from soakd.daemon.gateway.loops import Cycles, LastRequests, last_step
from soakd.daemon.gateway.request_reader import RequestFacts
from soakd.daemon.gateway.seen_call import SeenCall
from soakd.daemon.providers.chat import Reply

_USUAL_TOKENS_A_CHARACTER = 0.27
_MOST_MODELS, _MOST_TOOLS = 32, 128


@dataclass
class CallHistory:
    grouper: Grouper = field(default_factory=Grouper)
    prompts: RecentPrompts = field(default_factory=RecentPrompts)
    requests: LastRequests = field(default_factory=LastRequests)
    last_caller: dict[str | None, tuple[float, str]] = field(default_factory=dict)  # by model, with when


class PlacedCall:
    def __init__(
        self, row: SeenCall, arrival: Arrival, history: CallHistory, *, is_chat: bool, body: int
    ) -> None:
        """It keeps none of the prompt's text. `body` is a hash of the whole request."""
        prompt, self._row, self._history, self._began = arrival.prompt, row, history, arrival.now
        self._model, self._chunks = arrival.model, chunks_of(prompt.as_text())
        self._is_in_full = arrival.follows_response is None
        self._has_thoughts = any(message.has_thoughts for message in prompt.history)
        self._placing = placing = (
            history.grouper.place(arrival)
            if is_chat and prompt.history
            else Placing(client=arrival.user_agent, conversation=None, kind="side")
        )
        row.client, row.conversation, row.kind = placing.client, placing.conversation, placing.kind
        row.system_chars, row.tools_chars = len(prompt.system), sum(map(len, prompt.tools))
        row.history_chars = sum(map(len, prompt.history))
        self._length = row.system_chars + row.tools_chars + row.history_chars
        self.caller = placing.purpose or (
            "side" if placing.kind == "side" else f"client:{placing.client or ''}"
        )
        self._thread = placing.thread if placing.kind != "side" else None
        self.turn = self._thread.turn if self._thread else None
        if self.turn:
            row.tool_sizes = sorted(map(len, prompt.tools))[:_MOST_TOOLS]
            row.gap_s, row.turn, row.step = self.turn.begin(arrival.now), self.turn.id, self.turn.calls
            row.side_s, row.follows_failure = min(row.gap_s, self.turn.side_s), self.turn.has_failed
            self.turn.side_s = 0
        self._count_repeats(arrival, body)
        at, caller = history.last_caller.pop(arrival.model, (0, ""))
        row.between = caller if placing.earlier and at > placing.earlier.ts else None
        history.last_caller[arrival.model] = arrival.ts, self.caller
        if len(history.last_caller) > _MOST_MODELS:
            del history.last_caller[next(iter(history.last_caller))]

    def _count_repeats(self, arrival: Arrival, body: int) -> None:
        row, thread, prompt = self._row, self._thread, arrival.prompt
        asks = (arrival.model, arrival.follows_response, prompt.system, *prompt.tools, *prompt.history)
        # A retry may differ in its settings, or carry an id of its own.
        request = hash(asks) if prompt.history and row.route != "infill" else body
        row.resent = self._history.requests.resent((arrival.user_agent, row.client), request)
        if thread and (step := last_step(prompt, thread.last_calls)) is not None:
            thread.cycles = thread.cycles or Cycles()
            row.repeats = thread.cycles.repeats(step, is_retry=row.follows_failure or bool(row.resent))

    def end(
        self, now: float, asked: RequestFacts, reply: Reply, *, delegates: bool, response: int | None
    ) -> None:
        row, thread = self._row, self._thread
        # Ollama sums the passes of a web search, and counts thoughts as prompt where a format follows them.
        is_inflated = asked.runs_tools or (asked.has_format and bool(reply.reasoning))
        read = None if is_inflated or not self._is_in_full else reply.prompt_tokens
        self._count(asked, read)
        if thread and self.turn:
            row.counted_s, self.turn.has_failed = self.turn.end(self._began, now), row.error is not None
            self._compare(thread, read)
            thread.ended, thread.has_failed, thread.response = now, row.error is not None, response
            thread.awaits_tools, thread.awaits_agent = bool(reply.tool_calls), delegates
            if reply.tool_calls and not row.error:
                thread.last_calls = hash(tuple((call.name, call.arguments) for call in reply.tool_calls))
            thread.delegated_at = now if delegates else thread.delegated_at
            thread.last_read = thread.last_read if row.error else thread.outline
        elif about := self._placing.thread:
            about.turn.side_s += (now - self._began) * (about.awaits_tools or about.has_failed)

    def _count(self, asked: RequestFacts, read: int | None) -> None:
        row, thread, earlier, fewest = self._row, self._thread, self._placing.earlier, asked.words
        if fewest is None:
            return
        if thread:
            # Templates keep thoughts only in the last turn, so such a history can shrink without being cut.
            is_comparable = earlier and earlier.floor is thread.floor and not self._has_thoughts
            is_trusted = is_comparable and self._placing.change.cause != "compacted"
            removed = earlier.outline.length - self._placing.change.seen if earlier and is_trusted else 10**9
            thread.floor.lower(max(0, removed))
            fewest = thread.floor.fewest_tokens(fewest, asked.most_tokens, read)
        # Some servers drop tools, which is no cut for the window.
        row.sent_tokens = max(fewest, asked.low_tokens + asked.tool_words)
        if thread:
            row.sent_tokens = max(row.sent_tokens, thread.floor.close_estimate(asked.low_tokens, read))
        if read:
            row.truncated = was_cut(fewest, read) or is_cut_to_a_usual_window(row.sent_tokens, read)
            row.truncated |= read == asked.window
        if row.status == 200 and self._chunks:
            row.repeated_share, row.has_better_match = self._history.prompts.repeated_share(
                self._model, self._chunks
            )
            if read and row.repeated_share is not None and not row.has_better_match and not row.truncated:
                row.repeated_tokens = round(row.repeated_share * read)

    def _compare(self, thread: Thread, read: int | None) -> None:
        row, change, earlier = self._row, self._placing.change, self._placing.earlier
        rate = read / self._length if read and self._length else None
        # What it repeats is counted as the server counted it then.
        earlier_rate = (earlier and earlier.tokens_a_character) or rate or _USUAL_TOKENS_A_CHARACTER
        row.likely_tokens = read or round(self._length * earlier_rate)
        if row.truncated:
            earlier_rate = rate or earlier_rate
        row.kept_tokens, row.seen_tokens = (
            min(row.likely_tokens, round(length * earlier_rate)) for length in (change.kept, change.seen)
        )
        row.changed, row.changed_at, row.looks_like = change.cause, change.position, change.looks_like
        row.earlier_ts, row.has_thoughts = earlier.ts if earlier else None, self._has_thoughts
        thread.tokens_a_character = rate or thread.tokens_a_character
