"""What a finished reply says about speed, and whether the server read and answered at all."""

from soakd.daemon.providers.chat import CallError, Reply, Request
from soakd.daemon.providers.dialect import TOGETHER_S
from soakd.daemon.providers.errors import RAISE_THE_WINDOW

_FEWEST_PREFILL_TOKENS = 16  # fewer time the overhead, not the prefill
_FAR_FASTER = 1.5  # than the server says that it decoded
_SHORTEST_HOLD_S = 0.01  # less is the jitter of a busy machine
_FASTEST_TPS = 5000  # no server decodes one reply faster
_FEWEST_BUNCHED_PIECES = 4
_CONTROL_TOKENS = 8  # around a reply, which are counted and not sent
_MOST_TOKENS_A_CHARACTER = 4  # one for each of its bytes
_SMALLEST_CUT_PROMPT = 256  # no window is smaller
_TRUNCATED_SHARE = 0.75  # of an estimate that is low already


def _streamed(reply: Reply) -> tuple[int, float] | None:
    """The tokens after the first, and the seconds over which they arrived."""
    if reply.error or reply.output_tokens is None or reply.ttft_s is None or reply.last_token_s is None:
        return None
    unseen = 0 if reply.reasoning else reply.reasoning_tokens or 0  # thought before the first token came
    tokens = reply.output_tokens - unseen - 1
    return (tokens, reply.last_token_s - reply.ttft_s) if tokens > 0 else None


def _server_tps(reply: Reply) -> float | None:
    return (
        reply.output_tokens / reply.server_decode_s if reply.output_tokens and reply.server_decode_s else None
    )


def _came_bunched(reply: Reply, tokens: int, span_s: float) -> bool:
    bunch = max(_FEWEST_BUNCHED_PIECES, reply.pieces / 3)
    return reply.first_pieces >= bunch or tokens > _FASTEST_TPS * span_s


def _counts_unsent_tokens(reply: Reply, tokens: int) -> bool:
    """Such as thoughts that are billed as output, and neither shown nor counted apart."""
    most_each = 1 if reply.text.isascii() and reply.reasoning.isascii() else _MOST_TOKENS_A_CHARACTER
    return not reply.tool_calls and tokens > most_each * reply.characters + _CONTROL_TOKENS


def was_buffered(reply: Reply) -> bool | None:
    """Whether it was held back on its way, so that its first token came late and the rest in a rush."""
    if not (streamed := _streamed(reply)) or _counts_unsent_tokens(reply, streamed[0]):
        return None
    tokens, span_s = streamed
    if own_tps := _server_tps(reply):
        due_s = (tokens - 1) / own_tps  # the token that ends a reply is counted, and never sent
        return due_s > max(_FAR_FASTER * span_s, span_s + _SHORTEST_HOLD_S)
    waited = (reply.ttft_s or 0) > max(span_s, _SHORTEST_HOLD_S)
    plain = waited and reply.pieces >= _FEWEST_BUNCHED_PIECES and _came_bunched(reply, tokens, span_s)
    return True if plain else None


def decode_tps(reply: Reply) -> float | None:
    """As streamed. Where the stream cannot be believed, the server's own figure, if it gives one."""
    if reply.in_two_passes:  # the stream stood still while the thoughts were read again
        return None if reply.error else reply.server_answer_tps
    if not (streamed := _streamed(reply)):
        return None
    tokens, span_s = streamed
    own_tps = _server_tps(reply)
    if span_s < TOGETHER_S or _counts_unsent_tokens(reply, tokens):
        return own_tps
    if own_tps:
        return own_tps if tokens / span_s > _FAR_FASTER * own_tps else tokens / span_s
    return None if _came_bunched(reply, tokens, span_s) else tokens / span_s


def prefill_tps(request: Request, reply: Reply, *, cold: bool) -> float | None:
    """Of the tokens that were not cached. Unknown where neither side knows how many those were."""
    if reply.error or reply.prompt_tokens is None or (reply.cached_tokens is None and not request.uncached):
        return None
    tokens = reply.prompt_tokens - (reply.cached_tokens or 0)
    thought_first = reply.reasoning_tokens and not reply.reasoning
    late = cold or thought_first or was_buffered(reply)
    seconds = reply.server_prefill_s or (None if late else reply.ttft_s)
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
