"""The part of a tier's daily budget that `soakd check` spends."""

from pathlib import Path

from soakd.daemon.config.tier import Price
from soakd.daemon.execution.cost import token_cost, worst_case_usd
from soakd.daemon.providers.chat import Reply, Request
from soakd.daemon.runtime.control import channel as control
from soakd.storage.connection import reading, stored_revision
from soakd.storage.records import State
from soakd.storage.spending import CHECK_PREFIX, spent_by_tier, utc_day


class OverBudget(Exception):
    pass


class CheckBudget:
    """As in the daemon, the worst case is on disk before the call starts."""

    def __init__(self, database: Path, tier: str, price: Price, limit_usd: float) -> None:
        self._database, self._tier, self._price, self._day = database, tier, price, utc_day()
        self._left_usd, self._spent_usd = limit_usd, 0.0
        if stored_revision(database):
            with reading(database) as connection:
                self._left_usd -= spent_by_tier(connection).get(tier, 0)
                self._spent_usd = spent_by_tier(connection, (CHECK_PREFIX,)).get(tier, 0)

    def reserve(self, request: Request) -> None:
        if (worst_usd := worst_case_usd(self._price, request)) > self._left_usd:
            raise OverBudget
        self._charge(worst_usd)

    def settle(self, request: Request, reply: Reply) -> None:
        cost, worst_usd = token_cost(self._price, request, reply), worst_case_usd(self._price, request)
        if cost.basis == "tokens" or cost.usd > worst_usd:
            self._charge(cost.usd - worst_usd)

    def _charge(self, usd: float) -> None:
        self._left_usd, self._spent_usd = self._left_usd - usd, self._spent_usd + usd
        value = {"days": {self._day: self._spent_usd}}
        control.submit(self._database, [State(key=f"{CHECK_PREFIX}{self._tier}", value=value)])
