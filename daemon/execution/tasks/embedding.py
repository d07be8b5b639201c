"""A store's embedder, held to the rules that keep a tier from disturbing the server's owner."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from soakd.daemon.config.tier import TierConfig
from soakd.daemon.execution.admission import Admission
from soakd.daemon.execution.machine.leases import Machine
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.execution.tiers.tier import Tier
from soakd.daemon.providers.chat import Reply
from soakd.daemon.providers.embedder import Embedder
from soakd.daemon.providers.endpoint import Endpoint
from soakd.daemon.samplers.files import REAL_ROOT
from soakd.daemon.workloads.base import Ungraded


def as_tier(endpoint: Endpoint, schedule: str, recorder: Recorder) -> Tier:
    """It gets no tasks. What it disturbs is put down to its schedule."""
    config = TierConfig(**endpoint.model_dump(exclude_none=True))
    return Tier(
        schedule,
        config,
        machine=Machine(),
        asked_as={},
        tree=None,
        engine=None,
        recorder=recorder,
        host_root=REAL_ROOT,
    )


@asynccontextmanager
async def embedding(tier: Tier, admission: Admission) -> AsyncIterator[Embedder]:
    """In a lease. Raises `Ungraded` where a call would do harm."""
    server, before = admission.server(tier), await tier.look(by_cpu=False)
    if before.is_relayed:
        why = (
            f"The embedder {tier.config.model} is a hosted model, which no budget can hold. Use a local one."
        )
        raise Ungraded("skipped", "budget", why)
    server.models.see(before, set())
    admission.refuse_if_harmful(tier)
    target, kind = server.target(tier), tier.server.kind
    assert target
    yield Embedder(tier.config.api, target, bool(kind and kind.saves_idle_slots))
    if before.loaded is False:
        server.take_blame(tier, before, await tier.look(by_cpu=False), Reply(), cold=True)
