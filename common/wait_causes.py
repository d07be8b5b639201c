"""The causes of a wait: what each means, whether it can be avoided, and the setting that avoids it."""

from collections.abc import Callable
from dataclasses import dataclass

from soakd.common.formatting import count, figure
from soakd.common.known_agents import KNOWN_AGENTS, KnownAgent

OLLAMA, LLAMA_SERVER, HOSTED = "Ollama", "llama-server", "hosted"


@dataclass(frozen=True, kw_only=True)
class Circumstances:
    """Of the largest part of one cause."""

    detail: str | None
    position: float | None
    client: str | None
    model: str | None
    server: str | None
    calls: int
    of_calls: int  # by that client
    output_tokens: int | None

    @property
    def agent(self) -> KnownAgent | None:
        return KNOWN_AGENTS.get(self.client or "")

    @property
    def how_often(self) -> str:
        if self.of_calls > 1 and self.calls >= 0.9 * (self.of_calls - 1) and self.calls > 1:
            return "on every call"
        return f"on {self.calls:,} of {count(self.of_calls, 'call')}" if self.of_calls > 1 else ""

    def on_the_server(self, ollama: str, llama_server: str, other: str) -> str:
        return {OLLAMA: ollama, LLAMA_SERVER: llama_server}.get(self.server or "", other)


@dataclass(frozen=True)
class WaitCause:
    says: Callable[[Circumstances], str]
    advises: Callable[[Circumstances], str | None] | None = None  # None where it cannot be avoided


_AGAIN = "reading its prompt again"
_CALLERS = {
    "title": "a call for a title",
    "summary": "a call for a summary",
    "review": "a background review",
    "background": "a sub-agent in the background",
    "side": "a side call",
    "soakd": "one of soakd's tasks",
    "outside": "a call that did not pass the gateway",
}
_LOOKS = {
    "clock": ("It looks like a clock", "Move it to the end of the prompt"),
    "id": ("It looks like an id", "Move it to the end of the prompt, or leave it out"),
    "reordering": ("The same parts come in another order", "Send them in the same order each time"),
    "addition": (
        "Something was added",
        "Keep it the same within a conversation, and add to the history instead",
    ),
    "removal": ("Something was removed", "Keep it the same within a conversation"),
    "trim": ("Old messages were trimmed", "Trim rarely and by a lot, and not a little on each call"),
    "move": ("A message was moved", "Leave each message where it was first sent"),
    "edit": ("", "Keep what changes at the end of the prompt"),
}


def _caller(seen: Circumstances) -> str:
    kind, _, name = (seen.detail or "").partition(":")
    if kind != "client":
        return _CALLERS.get(kind, "another call")
    return (
        "another of its conversations"
        if name == (seen.client or "")
        else f"a call by {name or 'another client'}"
    )


def _make_room(seen: Circumstances) -> str:
    if seen.detail == "soakd":
        return "Raise the tier's `wait_for_idle`, and leave the gateway's `rewarm` on"
    slot = seen.on_the_server(
        "a second slot (OLLAMA_NUM_PARALLEL=2)",
        "a second slot (--parallel 2, with twice the --ctx-size)",
        "a second slot",
    )
    if seen.detail != "title":
        return f"Give the server {slot}"
    setting = f" ({seen.agent.small_model})" if seen.agent else ""
    return f"Have a smaller model write titles{setting}, or give the server {slot}"


def _load(seen: Circumstances) -> str:
    kind, _, name = (seen.detail or "").partition(":")
    why = {
        "first": "for its first call",
        "keep_alive": "which had been idle for too long",
        "model": f"after a call to {name or 'another model'} had unloaded it",
        "soakd": "after one of soakd's tasks had unloaded it",
        "settings": "since it was loaded with another window or other weights",
        "outside": "which a restart or another client had unloaded",
    }
    return f"loading {seen.model or 'the model'}, {why.get(kind, 'which was not loaded')}"


def _keep_loaded(seen: Circumstances) -> str | None:
    if seen.detail == "first":
        return None
    if seen.detail == "keep_alive":
        return seen.on_the_server(
            "Set OLLAMA_KEEP_ALIVE=24h on the server, and remove any `keep_alive` that the agent sends",
            "Remove --sleep-idle-seconds from the server, or raise it",
            "Raise the time for which the server keeps an idle model, such as its `ttl`",
        )
    if seen.detail == "settings":
        return "Have every client ask for the same `num_ctx`, or set OLLAMA_CONTEXT_LENGTH and send none"
    setting = seen.on_the_server(" (OLLAMA_MAX_LOADED_MODELS=2)", " (--models-max 2)", "")
    return f"Let the server keep both models loaded{setting}, with a smaller one if memory is short"


def _changed(part: str) -> Callable[[Circumstances], str]:
    def says(seen: Circumstances) -> str:
        if seen.detail == "window":
            return f"{_AGAIN}: the server cuts the history to fit its window"
        characters = figure(seen.position or 0).removesuffix(".0")
        where = f"about {characters} characters in" if seen.position else "at the very start"
        looks = _LOOKS.get(seen.detail or "", _LOOKS["edit"])[0]
        return f"{_AGAIN}: {part} {', '.join(filter(None, [where, seen.how_often]))}. {looks}".removesuffix(
            ". "
        )

    return says


def _keep_unchanged(seen: Circumstances) -> str:
    if seen.detail == "window":
        return seen.on_the_server(
            "Raise OLLAMA_CONTEXT_LENGTH", "Raise --ctx-size", "Raise the model's window"
        )
    return _LOOKS.get(seen.detail or "", _LOOKS["edit"])[1]


def _compact_less(seen: Circumstances) -> str:
    setting = seen.agent and seen.agent.compaction
    return "Give the agent a larger window, so that it compacts less often" + (
        f", or raise {setting}" if setting else ""
    )


def _not_reused(seen: Circumstances) -> str:
    why = {
        "expired": "the provider's cache had expired",
        "thoughts": "the model's template drops earlier thoughts",
    }
    return f"{_AGAIN}: {why.get(seen.detail or '', 'the server did not reuse it, though it was unchanged')}"


def _reuse(seen: Circumstances) -> str:
    if seen.detail == "thoughts":
        return "Use a chat template that keeps earlier thoughts, or turn thinking off"
    if seen.server == HOSTED:
        return "Turn on the provider's prompt caching, with a longer life where it offers one"
    return seen.on_the_server(
        "Look for clients that go around the gateway, or set OLLAMA_NUM_PARALLEL=2",
        "Remove --no-cache-prompt and any `cache_prompt: false`. For a sliding-window model, add --swa-full",
        "Turn on the server's prompt cache (vLLM: --enable-prefix-caching)",
    )


def _abandoned(seen: Circumstances) -> str:
    if seen.detail in ("cancelled", "abandoned"):
        return "calls that the agent gave up on"
    return "pauses before a retry" if seen.detail == "retry" else f"calls that failed ({seen.detail})"


def _finish(seen: Circumstances) -> str:
    if seen.detail == "context_overflow":
        return "Raise the model's window, or tell the agent its true size so that it compacts in time"
    if seen.detail not in ("cancelled", "abandoned"):
        return "Read the server's log for why calls fail"
    setting = seen.agent and seen.agent.timeout
    timeout = "the agent's timeout" + (f" ({setting})" if setting else "")
    if seen.detail == "abandoned":  # they were overdue
        return f"Restart the server if it hangs. If it is only slow, raise {timeout}"
    return f"Raise {timeout}"


CAUSES = {
    "reading": WaitCause(lambda _: "reading what was new in its prompt"),
    "writing": WaitCause(
        lambda seen: f"writing {count(seen.output_tokens, 'token')}" if seen.output_tokens else "writing"
    ),
    "tools": WaitCause(lambda _: "tools"),
    "queue": WaitCause(lambda seen: f"waiting behind {_caller(seen)}", _make_room),
    "load": WaitCause(_load, _keep_loaded),
    "abandoned": WaitCause(_abandoned, _finish),
    "system_changed": WaitCause(_changed("the system prompt changes"), _keep_unchanged),
    "tools_changed": WaitCause(_changed("the tool definitions change"), _keep_unchanged),
    "history_changed": WaitCause(_changed("the history changes"), _keep_unchanged),
    "compacted": WaitCause(lambda _: f"{_AGAIN} after a compaction", _compact_less),
    "displaced": WaitCause(
        lambda seen: f"{_AGAIN}: {_caller(seen)} had taken the server's cache", _make_room
    ),
    "not_reused": WaitCause(_not_reused, _reuse),
    "unexplained": WaitCause(lambda _: "unexplained"),
}
