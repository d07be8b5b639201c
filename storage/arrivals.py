"""Which clients' calls have passed each gateway lately."""

from dataclasses import dataclass

import sqlalchemy as sa

USE_PREFIX = "gateway_use/"


@dataclass(frozen=True)
class ClientSpan:
    gateway: str
    client: str | None
    first_ts: float
    last_ts: float


def clients_since(connection: sa.Connection, since: float) -> list[ClientSpan]:
    """The latest first."""
    query = """SELECT gateway, client, min(ts), max(ts) FROM traffic WHERE ts > ?
        GROUP BY +gateway, client ORDER BY 4 DESC"""
    return [ClientSpan(*row) for row in connection.exec_driver_sql(query, (since,))]
