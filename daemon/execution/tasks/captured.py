"""What holds for a request that was captured from the owner's agent, whichever command sends it."""

from dataclasses import replace

from soakd.daemon.execution.tiers.tier import Tier
from soakd.daemon.providers.chat import Request
from soakd.daemon.providers.dialect import Target
from soakd.daemon.providers.errors import RAISE_THE_WINDOW
from soakd.daemon.workloads.base import Ungraded


def refuse_if_unfit(tier: Tier, request: Request) -> None:
    """After a fresh look at the server. Only a prompt that surely overflows is held back."""
    facts = tier.server.facts
    if not request.captured:
        return
    if not request.captured.may_leave and (tier.config.may_be_remote or facts.is_relayed):
        raise Ungraded("skipped", "private_text", "Captured text goes to no remote tier unasked.")
    if (facts.context_tokens or tier.config.context) and request.estimated_tokens() > tier.context_tokens:
        why = f"The call is longer than the tier's window of {tier.context_tokens:,} tokens."
        raise Ungraded("skipped", "context_overflow", f"{why} {RAISE_THE_WINDOW}")


def as_the_agent_asked(tier: Tier, target: Target, request: Request) -> Target:
    """A temperature that the tier states still holds."""
    if not request.captured or "temperature" in tier.config.model_fields_set:
        return target
    return replace(target, temperature=request.captured.temperature)
