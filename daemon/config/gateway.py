"""A `[gateways.NAME]` table."""

import ipaddress
from typing import Self
from urllib.parse import urlsplit

from pydantic import field_validator, model_validator

from soakd.daemon.config.listening import ListenAddress
from soakd.daemon.providers import addresses
from soakd.daemon.providers.servers.ollama import OllamaServer
from soakd.daemon.support.fields import Section, mistake_at

_EVERY_INTERFACE = ("0.0.0.0", "::")


class GatewayConfig(Section):
    #: An IP address and a port.
    listen: ListenAddress
    #: The server's root, with any path, such as `https://openrouter.ai/api`.
    url: str
    #: Must be true to listen beyond loopback, since a gateway has no password.
    expose: bool = False
    #: After a visit, send your last prompt again, so that your next turn finds it cached.
    rewarm: bool = True

    @field_validator("listen")
    @classmethod
    def _an_ip_address(cls, address: tuple[str, int]) -> tuple[str, int]:
        """A name could resolve beyond loopback tomorrow, and a socket unit takes none."""
        host, port = address
        try:
            return str(ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)), port
        except ValueError:
            raise ValueError('should be an IP address and a port, such as "127.0.0.1:11435"') from None

    @field_validator("url")
    @classmethod
    def _a_root(cls, url: str) -> str:
        root = addresses.base_url(url, usual_port=None, versioned=True).removesuffix("/v1")
        parts = urlsplit(root)
        is_ollama = parts.port == OllamaServer.usual_port or parts.hostname == "ollama.com"
        return root.removesuffix("/api") if is_ollama else root

    @model_validator(mode="after")
    def _exposed_on_purpose(self) -> Self:
        if not self.expose and not addresses.is_this_machine(self.listen[0]):
            raise mistake_at(
                "listen",
                "is open to other machines, which could then call the server with no password. "
                "Listen on 127.0.0.1, or add expose = true",
            )
        return self

    def answers_at(self, url: str) -> bool:
        parts, (host, port) = urlsplit(url), self.listen
        called = "127.0.0.1" if parts.hostname == "localhost" else parts.hostname or ""
        same_host = called == host or (host in _EVERY_INTERFACE and addresses.is_this_machine(called))
        return same_host and (parts.port or (443 if parts.scheme == "https" else 80)) == port

    def shares_port_with(self, address: tuple[str, int]) -> bool:
        hosts = {self.listen[0], address[0]}
        return self.listen[1] == address[1] != 0 and (
            len(hosts) == 1 or not hosts.isdisjoint(_EVERY_INTERFACE)
        )
