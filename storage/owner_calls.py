"""The owner's calls as the analysis reads them: a sample of whole turns, and totals that miss no call."""

import math

import sqlalchemy as sa

from soakd.common.units import DAY, MINUTE
from soakd.storage import traffic
from soakd.storage.columns import Column, ColumnTable, Exact, Flag, Floats, Label, Labels, Number
from soakd.storage.sampled_days import BASELINE_DAYS, SampledDays
from soakd.storage.turn_columns import MODEL

_SAMPLED_CALLS, _RECENT_CALLS = 30_000, 2000
_MOST_CLIENTS = 12
_STEP_S = f"min({10 * MINUTE}, ((SELECT max(ts) FROM traffic) - (SELECT min(ts) FROM traffic)) / 200)"
_WITH_DETAIL = (
    "queue",
    "load",
    "abandoned",
    "system_changed",
    "tools_changed",
    "history_changed",
    "compacted",
    "displaced",
    "not_reused",
)
_CAUSES = ("reading", "writing", "tools", "unexplained", *_WITH_DETAIL)
# Those that the server read or wrote. Each call of a long conversation repeats nearly all of its prompt.
# What is read again is a wait and a bill, and no more use.
_TOKENS = "coalesce({}, prompt_tokens - coalesce(cached_tokens, 0)) + coalesce(output_tokens, 0)"


def _of_wait(cause: str, place: int) -> str:
    return f"json_extract(waits, '$.{cause}[{place}]')"


class OwnerCalls(ColumnTable):
    source = "traffic"

    gateway = Label()
    client = Label()
    model = Label(MODEL)
    route = Label()
    total_s = Number()
    output_tokens = Number()
    tier = Label()
    error = Label()
    status = Number()
    failed = Flag(traffic.FAILED)
    timed = Flag(traffic.TIMED)
    contended = Flag()
    truncated = Number()
    context_tokens = Number()
    gpu_ratio = Number()
    ttft_s = Number()
    decode_tps = Number()
    sent_tokens = Number()
    prompt_tokens = Number()
    cached_tokens = Number()
    repeated_tokens = Number()
    server_prefill_s = Number()
    cost_usd = Number()

    turn = Exact()
    step = Number()
    kind = Label()
    tool_calls = Number()
    flaw = Label()
    repeats = Number()
    resent = Number()
    system_chars = Number()
    tools_chars = Number()
    history_chars = Number()
    idle_s = Number()
    read_tokens = Number()
    new_tokens = Number()
    waited_s = Number()
    changed_at = Number(f"coalesce({', '.join(_of_wait(x, 2) for x in _CAUSES if x.endswith('_changed'))})")

    @classmethod
    def declared(cls) -> dict[str, Column]:
        """With the seconds of each cause of the wait, and its detail."""
        seconds = {f"{cause}_s": Number(f"coalesce({_of_wait(cause, 0)}, 0)") for cause in _CAUSES}
        return super().declared() | seconds | {f"{x}_detail": Label(_of_wait(x, 1)) for x in _WITH_DETAIL}

    def seconds(self, cause: str) -> Floats:
        return self.column(f"{cause}_s")

    def details(self, cause: str) -> Labels:
        return self.labels[f"{cause}_detail"].take(self.packed(f"{cause}_detail"))


class ClientUse(ColumnTable):
    """Each client's calls to each model, in steps of ten minutes, or shorter ones in a young run."""

    source = f"""(SELECT min(ts) AS ts, max(ts) AS last_ts, gateway, client, {MODEL} AS model,
            count(*) AS calls, sum({_TOKENS.format("new_tokens")}) AS tokens,
            sum(total_s) AS busy_s, sum(cost_usd) AS cost_usd, count(cost_usd) AS priced_calls
        FROM traffic GROUP BY CAST(ts / {_STEP_S} AS INTEGER), 3, 4, 5
        UNION ALL SELECT ts, ts + 3600, gateway, client, {MODEL}, calls,
            {_TOKENS.format("NULL")}, NULL, cost_usd, calls * (cost_usd IS NOT NULL) FROM traffic_hours)"""

    last_ts = Exact()
    gateway = Label()
    client = Label()
    model = Label()
    calls = Number()
    tokens = Number()
    busy_s = Number()
    cost_usd = Number()
    priced_calls = Number()


def thinning(connection: sa.Connection, days: SampledDays, use: ClientUse) -> str:
    """All calls of a quiet client. Of a busy one, the latest, and an even share of the turns of some days."""
    rows = connection.scalar(sa.text("SELECT max(rowid) FROM traffic")) or 0
    if days.is_whole and rows <= _SAMPLED_CALLS:
        return "TRUE"
    by_client = "SELECT max(rowid), count(*), quote(client) FROM traffic GROUP BY client ORDER BY 2 DESC"
    clients = connection.exec_driver_sql(by_client).all()
    recent = [
        f"rowid BETWEEN {last - _RECENT_CALLS:d} AND {last:d}" for last, _, _ in clients[:_MOST_CLIENTS]
    ]
    quiet = [name for _, calls, name in clients if calls < _RECENT_CALLS][:_MOST_CLIENTS]
    chosen = [days.condition("ts")]
    if not days.is_whole:
        rows = float(use.calls[days.has(use.ts)].sum())
        chosen += [f"+ts BETWEEN {ts!r} AND {ts + BASELINE_DAYS * DAY!r}" for ts in _beginnings(use, days)]
    stride = 2 ** math.ceil(math.log2(max(rows / _SAMPLED_CALLS, 1)))
    sampled = f"({' OR '.join(chosen)}) AND {traffic.one_in(stride)}"
    return " OR ".join([*recent, f"client IN ({', '.join(quiet)})", sampled])


def _beginnings(use: ClientUse, days: SampledDays) -> list[float]:
    """Where the baseline of each of the busiest clients and models lies, among those still in use."""
    pairs = [own for _, of_client in use.by("client") for _, own in of_client.by("model")]
    lately = sorted(
        ((own.between(days.whole_from).calls.sum(), float(own.ts[0])) for own in pairs), reverse=True
    )
    return [first for calls, first in lately[:_MOST_CLIENTS] if calls]
