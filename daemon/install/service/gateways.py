"""Each gateway is a socket and a service of its own, which the daemon's fate does not touch."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from soakd.daemon.config import Config
from soakd.daemon.gateway.settings import BACKLOG, LINK_SUFFIX, MODULE, GatewaySettings, address_text
from soakd.daemon.install.service.layout import Layout
from soakd.daemon.install.service.manager import Manager
from soakd.daemon.install.service.units import bundled, quoted
from soakd.daemon.runtime.gateways.settings import gateway_settings, unit_name
from soakd.storage.files import beside

_RECORD = "# Settings: "


def wanted(config: Config, database: Path) -> list[GatewaySettings]:
    link = str(beside(database, LINK_SUFFIX))
    return [replace(gateway_settings(config, name), link=link) for name in config.gateways]


def installed(layout: Layout) -> list[GatewaySettings]:
    units = sorted(_folder(layout).glob(f"{unit_name('*')}.service"))
    records = (re.search(f"^{_RECORD}(.*)", unit.read_text("utf-8"), re.MULTILINE) for unit in units)
    return [GatewaySettings(**json.loads(record[1])) for record in records if record]


def address(settings: GatewaySettings) -> str:
    return address_text(settings.host, settings.port)


def write_units(layout: Layout, settings: GatewaySettings) -> None:
    socket, service = _files(layout, settings)
    name = settings.name
    socket.write_text(
        bundled("soakd-gateway.socket.in").format(name=name, address=address(settings), backlog=BACKLOG),
        "utf-8",
    )
    text = bundled("soakd-gateway.service.in").format(
        name=name,
        socket=socket.name,
        python=quoted(layout.environment / "bin/python"),
        module=MODULE,
        settings=quoted(settings.as_argument()).replace("$", "$$"),
        hardening="" if layout.user else bundled("soakd-gateway.hardening"),
    )
    service.write_text(f"{text}\n{_RECORD}{settings.as_argument()}\n", "utf-8")


def start(layout: Layout, manager: Manager, settings: GatewaySettings) -> None:
    """Only the socket: a call starts the service. One that runs lets its calls finish, and restarts."""
    socket, service = (file.name for file in _files(layout, settings))
    manager.systemctl("disable", service)  # an earlier release started it at boot
    manager.systemctl("enable", socket)
    manager.systemctl("start", socket)
    manager.systemctl("try-restart", "--no-block", service)


def remove(layout: Layout, manager: Manager | None, settings: GatewaySettings) -> None:
    files = _files(layout, settings)
    if manager:
        manager.systemctl("disable", "--now", *(file.name for file in files))
    for file in files:
        file.unlink(missing_ok=True)


def warnings(gone: list[GatewaySettings]) -> Iterator[str]:
    for each in gone:
        yield f"Warning: nothing will answer at http://{address(each)}. Point your agent back at {each.url}."


def _folder(layout: Layout) -> Path:
    return layout.on_disk(layout.unit).parent


def _files(layout: Layout, settings: GatewaySettings) -> tuple[Path, Path]:
    stem = unit_name(settings.name)
    return _folder(layout) / f"{stem}.socket", _folder(layout) / f"{stem}.service"
