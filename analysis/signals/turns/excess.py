"""The seconds of each call that its work does not account for, going by the client's usual calls."""

from dataclasses import dataclass

import numpy as np

from soakd.analysis.signals.turns.client import ClientTurns
from soakd.analysis.signals.turns.pace import is_timer
from soakd.analysis.stats.arrays import quantile
from soakd.storage.columns import Flags, Floats
from soakd.storage.owner_calls import OwnerCalls

SERVER, SETUP = "server", "setup"  # beside the causes of `soakd why`
OWN_CACHE = "own_cache"  # between its turns, another of its conversations, such as a timer's, takes the cache
_LOST_CACHE = ("system_changed", "tools_changed", "history_changed", "compacted", "displaced", "not_reused")
WASTES = (*_LOST_CACHE, "load", "queue", "abandoned", "unexplained")
_READ_AGAIN = (*_LOST_CACHE, OWN_CACHE)
_AFTER_A_PAUSE = ("load", "not_reused", "displaced")  # more likely, the longer the model was idle
_OVERHEAD_TOKENS = 32
_FEWEST_CALLS, _NEIGHBOURS = 5, 7
_LIKE_PAUSE = 1.5  # times as long as any that was seen
_USUAL_SETUP = 0.9  # a quantile
_LATEST_BEATS, _NEARLY_ALL = 24, 0.8


@dataclass(frozen=True)
class _Pace:
    """Seconds for so many tokens at such a context. Beyond the sizes seen, it gives an upper bound."""

    low: Floats
    high: Floats
    middle: Floats
    slopes: Floats
    level: float

    @classmethod
    def of(cls, seconds: Floats, tokens: Floats, context: Floats) -> "_Pace":
        sizes, each = np.log([tokens, context]).T, np.log(seconds / tokens)
        middle, (low, high) = sizes.mean(axis=0), np.quantile(sizes, [0.02, 0.98], axis=0)
        x, y = sizes - middle, np.clip(each, *np.quantile(each, [0.02, 0.98]))
        slopes = np.linalg.solve(x.T @ x + 0.1 * np.eye(2), x.T @ (y - y.mean()))
        return cls(low, high, middle, slopes, float(np.median(each - x @ slopes)))

    def seconds(self, tokens: Floats, context: Floats) -> Floats:
        sizes = np.log(np.maximum([tokens, context], 1)).T
        seen = np.clip(sizes, self.low, self.high)
        beyond = np.maximum(sizes - seen, 0).sum(axis=1)
        return np.asarray(np.exp(self.level + (seen - self.middle) @ self.slopes + seen[:, 0] + beyond))


def _by_itself(turns: ClientTurns, cause: str) -> Floats:
    """The seconds of a cause that are due to another of the client's own conversations."""
    return turns.calls.seconds(cause) * turns.calls.has(f"{cause}_detail", f"client:{turns.client or ''}")


def side_by_side_s(turns: ClientTurns) -> dict[str, Floats]:
    """What each call lost while another of its client's conversations ran, which is only more work."""
    queue_s, displaced_s = _by_itself(turns, "queue"), _by_itself(turns, "displaced")
    overlaps = turns.total(queue_s + displaced_s * (turns.calls.step > 1)) > 0
    return {"queue": queue_s, "displaced": displaced_s * overlaps[turns.turn_of_call]}


@dataclass(frozen=True)
class ExcessWait:
    """Seconds, for each turn."""

    by_cause: dict[str, Floats]
    as_ever: Floats  # the waste that such pauses have always brought, which is in no cause


def excess_wait(turns: ClientTurns, usual_turns: slice) -> ExcessWait:
    calls, usual = turns.calls, turns.calls_in(usual_turns)
    size = _SetupGrowth.of(calls, usual)
    reading = _work(
        calls, usual, "reading", calls.new_tokens + _OVERHEAD_TOKENS, size.new_tokens, size.tokens
    )
    writing = _work(calls, usual, "writing", calls.output_tokens, 0, size.tokens)
    beside = side_by_side_s(turns)
    found = {name: calls.seconds(name) - beside.get(name, 0) for name in WASTES}
    found[OWN_CACHE] = _by_itself(turns, "displaced") - beside["displaced"]
    found["displaced"] = found["displaced"] - found[OWN_CACHE]
    found |= {cause: reading[cause] + writing[cause] for cause in (SERVER, SETUP)}
    # What is read again has become slower, and longer, with the rest.
    again_s, read_s = np.sum([found[name] for name in _READ_AGAIN], axis=0), calls.seconds("reading")
    read_again_s = np.nan_to_num(read_s * (calls.read_tokens / np.maximum(calls.new_tokens, 1) - 1))
    after_load_s = np.clip(read_again_s - again_s - beside["displaced"], 0, found["load"])
    by_server, by_setup = (reading[cause] / np.maximum(read_s, 1e-9) for cause in (SERVER, SETUP))
    by_setup += (1 - by_server - by_setup) * size.share_of_read_again
    found[SERVER] += (again_s + after_load_s) * by_server
    found[SETUP] += (again_s + after_load_s) * by_setup
    found["load"] = found["load"] - after_load_s * (by_server + by_setup)
    for name in _READ_AGAIN:
        found[name] = found[name] * (1 - by_server - by_setup)
    as_ever = np.zeros(len(calls))
    for name in _AFTER_A_PAUSE:
        details, usual_s = calls.details(name), np.zeros(len(calls))
        for detail in set(details[usual & (found[name] > 0)]):
            seconds = found[name] * (details == detail)
            usual_s += seconds * _chance_at_such_a_pause(calls, seconds, usual)
        found[name], as_ever = found[name] - usual_s, as_ever + usual_s
    if is_timer(calls):
        # Any other client's call takes its cache, and a person at work is ahead of it now and then.
        found["displaced"] = np.zeros(len(calls))
        if (calls[-_LATEST_BEATS:].seconds("queue") > 0).mean() < _NEARLY_ALL:
            found["queue"] = np.zeros(len(calls))
    return ExcessWait({cause: turns.total(each) for cause, each in found.items()}, turns.total(as_ever))


def _chance_at_such_a_pause(calls: OwnerCalls, seconds: Floats, usual: Flags) -> Floats:
    """A model that was always unloaded over lunch is no news, however many lunches there are."""
    idle_s = calls.idle_s
    known = usual & np.isfinite(idle_s) & calls.has("error", "")
    if not known.any():
        return np.ones(len(calls))
    order = np.argsort(idle_s[known])
    pauses, hits = idle_s[known][order], (seconds > 0)[known][order]
    width = min(_NEIGHBOURS, len(hits))
    shares = np.convolve(hits, np.ones(width) / width, "valid")
    chance = shares[np.clip(np.searchsorted(pauses, idle_s) - width // 2, 0, len(shares) - 1)]
    return np.where(idle_s <= _LIKE_PAUSE * pauses[-1] + 1, chance, 1)


@dataclass(frozen=True)
class _SetupGrowth:
    """By how much each call's system prompt and tools are longer than usual."""

    tokens: Floats
    new_tokens: Floats
    share_of_read_again: Floats

    @classmethod
    def of(cls, calls: OwnerCalls, usual: Flags) -> "_SetupGrowth":
        prompt, setup = calls.prompt_tokens, calls.system_chars + calls.tools_chars
        characters = np.maximum(setup - (quantile(setup[usual], _USUAL_SETUP) or np.inf), 0)
        tokens = np.nan_to_num(prompt * characters / np.maximum(setup + calls.history_chars, 1))
        # They come first, so they are read only when nearly everything is.
        read, new = (
            np.nan_to_num(x - prompt + tokens).clip(0) for x in (calls.read_tokens, calls.new_tokens)
        )
        again = np.fmax(calls.read_tokens - calls.new_tokens, 1)
        return cls(tokens, new, ((read - new) / again).clip(0, 1))


def _work(
    calls: OwnerCalls, usual: Flags, cause: str, tokens: Floats, more: Floats | int, more_context: Floats
) -> dict[str, Floats]:
    """What a slower server has added to the seconds of `cause`, and what `more` tokens and context have."""
    seconds, context = calls.seconds(cause), calls.prompt_tokens
    # A call that ran beside another shares the server, and may have only a part of its time counted.
    is_plain = calls.has("error", "") & ~(calls.contended & (calls.seconds("queue") == 0))
    known = is_plain & (seconds > 0) & (tokens * context > 0)
    if (known & usual).sum() < _FEWEST_CALLS:
        return dict.fromkeys((SERVER, SETUP), np.zeros(len(calls)))
    pace = _Pace.of(*(each[known & usual] for each in (seconds, tokens, context)))
    as_usual = np.where(known, np.minimum(seconds, pace.seconds(tokens, context)), seconds)
    without = np.where(known, pace.seconds(tokens - more, context - more_context), seconds)
    return {SERVER: seconds - as_usual, SETUP: np.maximum(as_usual - without, 0)}
