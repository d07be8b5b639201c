"""The text of the unit file."""

from collections.abc import Iterable, Sequence
from importlib.resources import files
from pathlib import Path

from soakd.common.errors import SoakdError
from soakd.daemon.install.service.layout import UNIT, Layout
from soakd.daemon.runtime.gateways.settings import UNITS_VARIABLE

HIDDEN_FROM_THE_SERVICE = ("/home", "/root", "/run/user", "/tmp", "/var/tmp")  # ProtectHome and PrivateTmp


def bundled(name: str) -> str:
    return (files("soakd") / "systemd" / name).read_text("utf-8")


def unit_text(
    layout: Layout, keys: Iterable[str], folders: Iterable[Path], gateways: Sequence[str] = ()
) -> str:
    lines = [f"LoadCredential={key}:{_literal(layout.credentials / key)}" for key in sorted(keys)]
    lines += [f"Environment={quoted(UNITS_VARIABLE + '=' + ' '.join(gateways))}"] if gateways else []
    if layout.user:
        text = bundled("soakd-user.service.in").format(
            python=quoted(layout.environment / "bin/python"),
            program=quoted(layout.program).replace("$", "$$"),
            config=quoted(layout.config).replace("$", "$$"),
            models=quoted(f"SOAKD_MODELS={layout.models}"),
        )
    else:
        text = bundled(UNIT)
        hidden = [path for path in sorted(folders) if any(map(path.is_relative_to, HIDDEN_FROM_THE_SERVICE))]
        # The dash lets the service start while the folder is missing.
        lines += [f"BindReadOnlyPaths={quoted(f'-{path}')}" for path in hidden]
    return text.replace("\n[Install]", "".join(f"{line}\n" for line in lines) + "\n[Install]")


def _literal(value: Path | str) -> str:
    if not str(value).isprintable():
        raise SoakdError(
            f"A unit file cannot name {str(value)!r}, which holds a control character. Rename it."
        )
    return str(value).replace("%", "%%")


def quoted(value: Path | str) -> str:
    return '"' + _literal(value).replace("\\", "\\\\").replace('"', '\\"') + '"'
