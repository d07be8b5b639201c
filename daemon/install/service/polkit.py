"""The rule that lets the hardened service restart the units that the config names, and nothing else."""

import json
import re
from pathlib import Path, PurePath

from soakd.common.errors import SoakdError
from soakd.daemon.config import Config
from soakd.daemon.install.service.layout import ACCOUNT

RULE = Path("/etc/polkit-1/rules.d/50-soakd.rules")
_VERBS = ("restart", "try-restart")
_UNIT = re.compile(r"\w[\w:.@\\-]*", re.ASCII)
_NEVER_RESTARTED = (".target", ".socket", ".mount", ".timer", ".slice", ".scope", ".device", ".swap", ".path")
_TEXT = """\
// Written by `soakd service install`, from `restart` in soakd's config.
polkit.addRule(function (action, subject) {{
    if (action.id === "org.freedesktop.systemd1.manage-units" &&
        subject.user === {account} &&
        {verbs}.indexOf(action.lookup("verb")) >= 0 &&
        {units}.indexOf(action.lookup("unit")) >= 0) {{
        return polkit.Result.YES;
    }}
}});
"""


def restarted_units(config: Config) -> list[str]:
    """A command of another kind, such as a script, may restart the watch's own `unit`."""
    units: set[str] = set()
    for name, watch in config.watch.items():
        if not watch.restart or watch.restart_dry_run:
            continue
        program, *words = watch.restart
        if PurePath(program).name in ("sudo", "doas", "pkexec", "su") or "--user" in words:
            raise SoakdError(
                f"watch.{name}.restart cannot work in the system service, which gains no privileges "
                'and has no user session. Write ["systemctl", "restart", "NAME.service"], '
                "or install with --user."
            )
        verb, *named = [word for word in words if not word.startswith("-")] or [""]
        is_direct = PurePath(program).name == "systemctl" and verb in _VERBS
        for unit in named if is_direct else filter(None, [watch.unit]):
            if not _UNIT.fullmatch(unit) or unit.endswith(_NEVER_RESTARTED):
                raise SoakdError(f"watch.{name}.restart: {unit!r} is not the name of one service.")
            units.add(unit if unit.endswith(".service") else f"{unit}.service")
    return sorted(units)


def rule_text(units: list[str]) -> str:
    return _TEXT.format(account=json.dumps(ACCOUNT), verbs=json.dumps(_VERBS), units=json.dumps(units))
