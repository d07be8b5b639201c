"""The agents that soakd knows: how to tell their calls, where their files are, and what saves a wait."""

from dataclasses import dataclass

# The first of these paths whose $VARIABLES are all set. A relative one is in the agent's folder.
FirstOf = tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class AgentFiles:
    """soakd only reads them. A `*` in a path or a key stands for any one name."""

    folder: FirstOf
    configs: tuple[FirstOf, ...]
    address_keys: tuple[str, ...]  # that give a model server's URL; the first is the usual one
    address_variables: tuple[str, ...] = ()  # the same, in the environment or the folder's .env
    unnamed_server: tuple[str, str] | None = None  # its URL, and the command that takes another
    include_key: str | None = None  # names further files, whose keys stand in its place
    workspace_key: str | None = None  # goes before `workspace`
    workspace: FirstOf = (".",)
    notes: str | None = None  # the folder of its Markdown notes, in its workspace


@dataclass(frozen=True, kw_only=True)
class KnownAgent:
    name: str  # as a `client`
    mark: str  # near the start of its system prompt
    files: AgentFiles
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
            files=AgentFiles(
                folder=("$HERMES_HOME", "~/.hermes"),
                configs=(("config.yaml",), ("profiles/*/config.yaml",)),
                address_keys=(
                    "model.base_url",
                    "providers.*.api",
                    "providers.*.url",
                    "providers.*.base_url",
                    "custom_providers.*.base_url",
                    "auxiliary.*.base_url",
                    "delegation.base_url",
                    "fallback_model.base_url",
                    "fallback_providers.*.base_url",
                ),
                address_variables=("CUSTOM_BASE_URL", "LM_BASE_URL"),
                notes="memories",
            ),
            small_model="`auxiliary.title_generation.model` in ~/.hermes/config.yaml",
            compaction="`compression.threshold` in ~/.hermes/config.yaml",
        ),
        KnownAgent(
            name="opencode",
            mark="You are opencode",
            files=AgentFiles(
                folder=("$XDG_CONFIG_HOME/opencode", "~/.config/opencode"),
                configs=(("config.json",), ("opencode.json",), ("opencode.jsonc",), ("$OPENCODE_CONFIG",)),
                address_keys=("provider.*.options.baseURL",),
            ),
            small_model="`small_model` in opencode.json",
        ),
        KnownAgent(
            name="openclaw",
            mark="inside OpenClaw",
            files=AgentFiles(
                folder=("$OPENCLAW_STATE_DIR", "$OPENCLAW_HOME/.openclaw", "~/.openclaw"),
                # An address in an agent's models.json goes before the config's.
                configs=(("$OPENCLAW_CONFIG_PATH", "openclaw.json"), ("agents/*/agent/models.json",)),
                address_keys=(
                    "models.providers.*.baseUrl",
                    "models.providers.*.baseURL",
                    "providers.*.baseUrl",
                ),
                unnamed_server=(
                    "http://127.0.0.1:11434",
                    "openclaw config set models.providers.ollama.baseUrl",
                ),
                include_key="$include",
                workspace_key="agents.defaults.workspace",
                workspace=("$OPENCLAW_WORKSPACE_DIR", "workspace"),
                notes="memory",
            ),
            turn_header="traceparent",
            small_model="`agents.defaults.utilityModel` in openclaw.json",
            timeout="`agents.defaults.timeoutSeconds` in openclaw.json",
        ),
    )
}
