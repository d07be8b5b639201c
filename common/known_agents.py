"""The agents that soakd knows: how to tell their calls, and their settings that save a wait."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class KnownAgent:
    name: str  # as a `client`
    mark: str  # near the start of its system prompt
    turn_header: str | None = None  # whose trace id lasts for one turn
    small_model: str  # the setting that moves its titles to another model
    compaction: str | None = None
    timeout: str | None = None


KNOWN_AGENTS = {
    agent.name: agent
    for agent in (
        KnownAgent(
            name="hermes",
            mark="Hermes Agent",
            small_model="`auxiliary.title_generation.model` in ~/.hermes/config.yaml",
            compaction="`compression.threshold` in ~/.hermes/config.yaml",
        ),
        KnownAgent(name="opencode", mark="You are opencode", small_model="`small_model` in opencode.json"),
        KnownAgent(
            name="openclaw",
            mark="inside OpenClaw",
            turn_header="traceparent",
            small_model="`agents.defaults.utilityModel` in openclaw.json",
            timeout="`agents.defaults.timeoutSeconds` in openclaw.json",
        ),
    )
}
