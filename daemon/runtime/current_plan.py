"""The plan in force, and the work that ends when a reload replaces it."""

from collections.abc import Iterator
from contextlib import contextmanager

import anyio

from soakd.daemon.config.plan import Plan
from soakd.daemon.execution.tiers.pool import TierPool


class CurrentPlan:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.tiers: TierPool | None = None  # None between two plans
        self._scopes: set[anyio.CancelScope] = set()

    @contextmanager
    def until_replaced(self) -> Iterator[anyio.CancelScope]:
        with anyio.CancelScope() as scope:
            self._scopes.add(scope)
            try:
                yield scope
            finally:
                self._scopes.discard(scope)

    def replace(self, plan: Plan) -> None:
        self.plan, self.tiers = plan, None
        for scope in self._scopes:
            scope.cancel()
