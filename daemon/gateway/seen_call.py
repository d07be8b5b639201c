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

    # For a call of a turn, what its wait is split from.
    counted_s: float = 0  # of its own time, that no parallel call of its turn has counted
    gap_s: float = 0  # before it
    side_s: float = 0  # of that gap, that side calls took
    follows_failure: bool = False
    ahead: str | None = None  # the last call that ended while this one had no token yet
    ahead_s: float = 0
    server_wait_s: float | None = None  # by the server's own timings
    likely_tokens: int = 0  # of its prompt, also where the server gave no count
    # Held against the agent's earlier prompt, of `earlier_ts`.
    earlier_ts: float | None = None
    kept_tokens: int = 0  # that it starts with too
    seen_tokens: int = 0  # that it has in any place
    changed: str | None = None
    changed_at: int | None = None
    looks_like: str | None = None
    has_thoughts: bool = False
    between: str | None = None  # the last other call to its model since then
    repeated_share: float | None = None  # of the model's last prompt
    has_better_match: bool = False  # in an older one
    tool_sizes: list[int] | None = None  # which tell agents with one User-Agent apart
    loaded_until: float | None = None  # its model's expiry after it, as the daemon saw it
    was_reloaded: bool = False  # with another window or other weights
