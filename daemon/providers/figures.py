"""What a finished reply says about speed, and whether the server read and answered at all."""

from soakd.daemon.providers.chat import CallError, Reply, Request
from soakd.daemon.providers.errors import RAISE_THE_WINDOW

_FEWEST_PREFILL_TOKENS = 16  # fewer time the overhead, not the prefill
_SHORTEST_DECODE_S = 0.001  # less, and the tokens came in one packet
_SMALLEST_CUT_PROMPT = 256  # no window is smaller
_TRUNCATED_SHARE = 0.75  # of an estimate that is low already


def decode_tps(reply: Reply) -> float | None:
    if reply.error or reply.output_tokens is None or reply.ttft_s is None or reply.last_token_s is None:
        return None
    unseen = 0 if reply.reasoning else reply.reasoning_tokens or 0  # thought before the first token came
    tokens, span = reply.output_tokens - unseen - 1, reply.last_token_s - reply.ttft_s
    return tokens / span if tokens > 0 and span >= _SHORTEST_DECODE_S else None


def prefill_tps(request: Request, reply: Reply, *, cold: bool) -> float | None:
    """Of the tokens that were not cached. Unknown where neither side knows how many those were."""
    if reply.error or reply.prompt_tokens is None or (reply.cached_tokens is None and not request.uncached):
        return None
    tokens = reply.prompt_tokens - (reply.cached_tokens or 0)
    thought_first = reply.reasoning_tokens and not reply.reasoning
    seconds = reply.server_prefill_s or (None if cold or thought_first else reply.ttft_s)
    return tokens / seconds if seconds and tokens >= _FEWEST_PREFILL_TOKENS else None


def server_wait_s(reply: Reply) -> float:
    """The part of its own total that the server spent on neither loading nor generating."""
    if reply.server_total_s is None or reply.server_prefill_s is None or reply.server_decode_s is None:
        return 0
    return reply.server_total_s - (reply.load_s or 0) - reply.server_prefill_s - reply.server_decode_s


def _was_cut(sent: int, read: int, window: int | None) -> bool:
    if window and (read == window or read < window < sent or read == window // 2 + 2 < sent):
        return True  # Ollama cuts to its window, or to half of it and two tokens
    return sent > _SMALLEST_CUT_PROMPT and read < _TRUNCATED_SHARE * sent


def hidden_fault(request: Request, reply: Reply, window: int | None) -> CallError | None:
    """Faults that arrive looking like a success."""
    sent, read = request.estimated_tokens(), reply.prompt_tokens
    if read and _was_cut(sent, read, window):
        return CallError(
            "truncated",
            f"Sent at least {sent:,} tokens, and the server read {read:,}. {RAISE_THE_WINDOW}",
        )
    if (reply.reasoning or reply.reasoning_tokens) and not reply.text.strip() and not reply.tool_calls:
        return CallError(
            "reasoning_only",
            "The whole output went on reasoning. Raise the tier's `max_output_tokens`, or turn reasoning off "
            "(`think = false` on Ollama, else through `extra_body`).",
        )
    return None
