"""A wait, split into causes that add up to it: of one turn, or of a range."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from soakd.common.formatting import covering
from soakd.common.wait_causes import CAUSES, Circumstances
from soakd.storage.records import WaitHour


@dataclass(frozen=True, kw_only=True)
class CauseShare:
    cause: str
    seconds: float
    calls: int
    avoidable: bool
    advice: str | None
    text: str
    detail: str | None  # this and the next are of its largest part
    position: int | None
    cost_usd: float | None  # what it added to the bill
    priced_calls: int  # those that this cost covers
    estimated_s: float  # of its seconds

    @property
    def cost_text(self) -> str | None:
        return covering(self.cost_usd, self.priced_calls, self.calls) if self.cost_usd else None


@dataclass(frozen=True, kw_only=True)
class WaitAccount:
    waited_s: float
    turns: int
    calls: int
    clients: list[str | None]  # the longest wait first
    causes: list[CauseShare]  # the largest first


def known_sum(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def account_of(rows: Sequence[WaitHour], servers: Mapping[str, str]) -> WaitAccount:
    """`servers` has the product behind each gateway."""
    wholes = [row for row in rows if row.cause is None]
    by_client, calls = defaultdict[str | None, float](float), defaultdict[str | None, int](int)
    for row in wholes:
        by_client[row.client] += row.seconds
        calls[row.client] += row.calls
    shares = [
        _share(name, own, calls, servers)
        for name in CAUSES
        if (own := [row for row in rows if row.cause == name])
    ]
    return WaitAccount(
        waited_s=round(sum(share.seconds for share in shares), 4),
        turns=sum(row.turns or 0 for row in wholes),
        calls=sum(calls.values()),
        clients=sorted(by_client, key=lambda client: -by_client[client]),
        causes=sorted(shares, key=lambda share: -share.seconds),
    )


def _share(
    name: str, rows: list[WaitHour], calls: Mapping[str | None, int], servers: Mapping[str, str]
) -> CauseShare:
    alike = defaultdict[tuple[str | None, str | None], list[WaitHour]](list)
    for row in rows:
        alike[row.client, row.detail].append(row)
    largest = max(alike.values(), key=lambda group: sum(row.seconds for row in group))
    top = max(largest, key=lambda row: row.seconds)
    seen = Circumstances(
        detail=top.detail,
        position=top.position,
        client=top.client,
        model=top.model,
        server=servers.get(top.gateway),
        calls=sum(row.calls for row in largest),
        of_calls=calls.get(top.client, 0),
        output_tokens=sum(row.output_tokens or 0 for row in rows)
        if all(row.output_tokens for row in rows)
        else None,
    )
    cause = CAUSES[name]
    advice = cause.advises(seen) if cause.advises else None
    return CauseShare(
        cause=name,
        seconds=round(sum(row.seconds for row in rows), 4),
        calls=sum(row.calls for row in rows),
        avoidable=advice is not None,
        advice=advice and f"{advice}.",
        text=cause.says(seen),
        detail=top.detail,
        position=None if top.position is None else round(top.position),
        cost_usd=known_sum(row.usd for row in rows),
        priced_calls=sum(row.calls for row in rows if row.usd is not None),
        estimated_s=round(sum(row.estimated_s or 0 for row in rows), 4),
    )
