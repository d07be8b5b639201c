"""What a metric is: its name and shape, and the lines that one of its series is written as."""

import itertools
import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from prometheus_client.utils import floatToGoString

Labels = tuple[str, ...]
# One number; or a sum and a count, after a histogram's count for each bucket (not cumulative).
Values = tuple[float, ...]

BUCKETS_PER_DECADE = 25  # neighbours differ by 9.6%, so a 10% drift always leaves its bucket


@dataclass(frozen=True, eq=False)
class Family:
    name: str  # a counter's is without `_total`
    kind: Literal["counter", "gauge", "summary", "histogram"]
    help: str
    labels: Labels = ()
    bounds: tuple[float, ...] = ()  # a histogram's, ending in infinity
    sparse: bool = False  # wide or slow to change, so the backfill writes it less often

    @property
    def zero(self) -> Values:
        return (0.0,) * (1 if self.kind in ("counter", "gauge") else len(self.bounds) + 2)

    def observed(self, values: Values, amount: float) -> Values:
        """`values` after one more observation."""
        if self.kind == "counter":
            return (values[0] + amount,)
        *buckets, total, count = values
        if buckets:
            buckets[bisect_left(self.bounds, amount)] += 1
        return (*buckets, total + amount, count + 1)

    def sample_names(self, labels: Labels) -> Iterator[tuple[str, dict[str, str]]]:
        """The name and labels of each line of a series, in the order of `sample_values`."""
        named = {name: value for name, value in zip(self.labels, labels, strict=True) if value}
        if self.kind in ("counter", "gauge"):
            yield f"{self.name}_total" if self.kind == "counter" else self.name, named
            return
        for bound in self.bounds:
            # Written as Prometheus 3 normalises it ("1.0"), so that a backfill and a scrape agree.
            yield f"{self.name}_bucket", {**named, "le": floatToGoString(bound)}  # type: ignore[no-untyped-call]
        yield f"{self.name}_sum", named
        yield f"{self.name}_count", named

    def sample_values(self, values: Values) -> Values:
        return (*itertools.accumulate(values[:-2]), *values[-2:]) if self.bounds else values


Series = tuple[Family, Labels]


def fine_bounds(low: float, high: float) -> tuple[float, ...]:
    first, last = (round(math.log10(edge) * BUCKETS_PER_DECADE) for edge in (low, high))
    return (*(float(f"{10 ** (step / BUCKETS_PER_DECADE):.4g}") for step in range(first, last + 1)), math.inf)
