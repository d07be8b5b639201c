"""How fast a tier is, as measured, remembered or guessed, and the deadlines that follow from it."""

import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from pydantic import TypeAdapter

from soakd.common.units import MINUTE
from soakd.daemon.config.tier import TierConfig
from soakd.daemon.engine.supervisor import default_threads
from soakd.daemon.providers.call import Deadlines
from soakd.daemon.providers.chat import Request, estimate_tokens

_LOAD_ALLOWANCE_S = 5 * MINUTE
_WARM_ALLOWANCE_S = 2 * MINUTE
_STALL_S = 2 * MINUTE
_SLOWDOWN = 6  # a tier may become this much slower, and is then measured, not cut off
_SMOOTHING = 0.2
SLOW_CPU_PREFILL_TPS, SLOW_CPU_DECODE_TPS = 30, 5  # an 8B model
_HOSTED_TPS = 2000, 60


@dataclass
class Speed:
    prefill_tps: float | None = None
    decode_tps: float | None = None

    def observe(self, prefill_tps: float | None, decode_tps: float | None) -> None:
        self.prefill_tps = _blend(self.prefill_tps, prefill_tps)
        self.decode_tps = _blend(self.decode_tps, decode_tps)

    def or_else(self, guess: "Speed") -> "Speed":
        return Speed(self.prefill_tps or guess.prefill_tps, self.decode_tps or guess.decode_tps)

    def seconds(self, prompt_tokens: float, output_tokens: float) -> float:
        prefill, decode = self.prefill_tps or SLOW_CPU_PREFILL_TPS, self.decode_tps or SLOW_CPU_DECODE_TPS
        return prompt_tokens / prefill + output_tokens / decode

    def deadlines(self, config: TierConfig, request: Request, *, loaded: bool, crowd: int = 1) -> Deadlines:
        """With a `crowd` of calls in flight, this one may have to wait for all of the others."""
        prompt_tokens = 1.5 * (request.estimated_tokens() + estimate_tokens(request.tools_text()))
        prefill_s = _SLOWDOWN * self.seconds(prompt_tokens, 0)
        decode_s = _SLOWDOWN * self.seconds(0, request.max_tokens)
        first: float = _WARM_ALLOWANCE_S if loaded else _LOAD_ALLOWANCE_S
        first += prefill_s + (crowd - 1) * (prefill_s + decode_s)
        total = config.timeout or first + _STALL_S + decode_s
        # Servers hold back a tool call until it is whole, and hosted ones hide their reasoning.
        silent = bool(request.tools) or not config.private
        return Deadlines(
            first_token_s=config.first_token_timeout or (total if silent or config.timeout else first),
            stall_s=config.stall_timeout or (total if request.tools else _STALL_S),
            total_s=total,
        )


def _blend(known: float | None, latest: float | None) -> float | None:
    """Blends seconds a token, so that one absurdly fast reading cannot shorten the deadlines."""
    if not known or not latest:
        return known or latest
    return 1 / ((1 - _SMOOTHING) / known + _SMOOTHING / latest)


def _file(config: TierConfig) -> Path:
    """In the cache, since `init` and `check` start no database."""
    tier = repr((config.api, config.base_url, config.model, config.threads))
    return platformdirs.user_cache_path("soakd") / "speeds" / hashlib.sha256(tier.encode()).hexdigest()[:16]


def remember_speed(config: TierConfig, speed: Speed) -> None:
    with suppress(OSError):
        _file(config).parent.mkdir(parents=True, exist_ok=True)
        _file(config).write_bytes(TypeAdapter(Speed).dump_json(speed))


def remembered_speed(config: TierConfig) -> Speed:
    try:
        return TypeAdapter(Speed).validate_json(_file(config).read_bytes())
    except (OSError, ValueError):
        return Speed()


def guess_speed(config: TierConfig) -> Speed:
    """For a CPU, from the size in the model's name. With none there, it is taken for an 8B."""
    if not config.private:
        return Speed(*_HOSTED_TPS)
    size = re.search(r"(?<![a-z\d.])(\d+(?:\.\d+)?)([mb])(?![a-z])", config.model.lower())
    billions = float(size[1]) / (1000 if size[2] == "m" else 1) if size else 8
    if not config.embedded:
        return Speed(1 / (0.0035 + billions / 270), 1 / (0.02 + billions / 45))
    # Fitted to SmolLM2-135M and -360M, on one thread and on two. Granite's 350M keeps the latter's pace.
    gain = (config.threads or default_threads()) ** 0.5
    return Speed(gain / (0.001 + billions / 27), gain / (0.0045 + billions / 5.8))
