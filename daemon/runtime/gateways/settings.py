"""From a config to what a gateway's process is told."""

from soakd.daemon.config import Config
from soakd.daemon.gateway.settings import LINK_SUFFIX, GatewaySettings
from soakd.storage.files import beside

# Set in the daemon's unit: the gateways that systemd runs, and that the daemon must not start.
UNITS_VARIABLE = "SOAKD_GATEWAY_UNITS"


def unit_name(gateway: str) -> str:
    """Without its suffix. systemd takes only ASCII."""
    return "soakd-gateway-" + gateway.encode("ascii", "backslashreplace").decode().replace("\\", "_")


def gateway_settings(config: Config, name: str) -> GatewaySettings:
    table = config.gateways[name]
    (host, port), link = table.listen, beside(config.database, LINK_SUFFIX)
    # Ollama's root is often typed with the /api that its routes start with.
    root = table.url.removesuffix("/api")
    is_ollama = any(tier.api == "ollama" and tier.base_url == root for tier in config.tiers.values())
    return GatewaySettings(
        name=name,
        host=host,
        port=port,
        url=root if is_ollama else table.url,
        link=str(link),
        rewarm=table.rewarm,
        page_url=config.notify.page_url,
    )
