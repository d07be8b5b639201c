"""What serves a tier now: its version, its flags and its memory."""

from urllib.parse import urlsplit

from soakd.daemon.config import Config
from soakd.daemon.config.tier import THIS_MACHINE
from soakd.daemon.samplers import files
from soakd.daemon.samplers.files import REAL_ROOT
from soakd.daemon.samplers.processes import (
    ProcessTable,
    footprint,
    listener_pid,
    process_at,
)
from soakd.exporters.comparison import Side
from soakd.storage import queries
from soakd.storage.connection import reading
from soakd.storage.scope import SERVER_PREFIX


class ServerOfTier:
    """A local one is found by its port, since one watch may match both sides, or neither."""

    def __init__(self, config: Config, tier: str) -> None:
        self._config, self._tier, settings = config, tier, config.tiers[tier]
        is_local = not settings.embedded and settings.machine_name(tier) == THIS_MACHINE
        pid = listener_pid(urlsplit(settings.base_url).port) if is_local else None
        self.process = process_at(REAL_ROOT, pid) if pid else None
        self.identity: int | str | None = pid or config.tree_of(tier)

    def held_bytes(self) -> int | None:
        """Mapped files count, since the weights are most of what a model takes."""
        if not self.process:
            return None
        held = footprint(ProcessTable(REAL_ROOT).with_descendants([process_at(REAL_ROOT, self.process.pid)]))
        return files.total([held.held_bytes, held.file_bytes])

    def side(self) -> Side:
        settings = self._config.tiers[self._tier]
        with reading(self._config.database) as connection:
            seen = queries.state(connection, f"{SERVER_PREFIX}{self._tier}").get("seen", {})
            tree = queries.state(connection, f"tree/{self._config.tree_of(self._tier)}")
        flags = self.process.shown_command() if self.process else tree.get("flags")
        if engine := settings.engine(self._tier):
            flags = ", ".join(f"{key} {getattr(engine, key)}" for key in ("threads", "parallel"))
        return Side(
            name=self._tier,
            model=settings.model,
            served_model=seen.get("served_model"),
            digest=seen.get("digest"),
            server_version=seen.get("server_version"),
            context_tokens=seen.get("context_tokens"),
            flags=flags,
        )
