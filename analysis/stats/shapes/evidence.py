"""Adds up evidence along a series, as a CUSUM does, to find where something held."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Held:
    first: int
    last: int  # inclusive
    is_over: bool


def held(scores: Iterable[float], *, enough: float, give_up: float) -> list[Held]:
    """Where the sum reached `enough`. Each lasts until the sum falls `give_up` below its peak."""
    found = []
    total = peak = 0.0
    first = last = 0
    for index, score in enumerate(scores):
        if total <= 0:
            first = index
        total += score
        if total > peak:
            peak, last = total, index
        if total <= max(0, peak - give_up):
            if peak >= enough:
                found.append(Held(first, last, is_over=True))
            total = peak = 0.0
    return [*found, Held(first, last, is_over=False)] if peak >= enough else found
