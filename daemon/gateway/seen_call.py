"""What a gateway tells of a call: its row, and the figures that are used once and not stored."""

from dataclasses import dataclass

from soakd.storage.records import Traffic


@dataclass(slots=True, kw_only=True)
class SeenCall(Traffic):
    cache_written_1h_tokens: int | None = None
    # For a call that did not finish: how long nothing had come, of it or of any call ahead of it.
    silent_s: float | None = None
    # High estimates of the tokens that the server may have to read, and to write, before anything comes.
    tokens_to_read: int = 0
    tokens_to_write: int = 0
