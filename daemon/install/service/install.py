"""Installing, upgrading and removing the service. What can be refused is, before anything changes."""

import grp
import os
import pwd
import shutil
import socket
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import anyio

from soakd.common.errors import SoakdError
from soakd.daemon.config import find_config
from soakd.daemon.config.plan import Plan
from soakd.daemon.gateway.settings import GatewaySettings
from soakd.daemon.install.first_config import write_first_config
from soakd.daemon.install.first_gateways import lines_to_change
from soakd.daemon.install.service import environment, gateways, polkit
from soakd.daemon.install.service.carry import Carried, carry
from soakd.daemon.install.service.keys import gather_keys, write_keys
from soakd.daemon.install.service.layout import ACCOUNT, COMMAND_LINK, SYSUSERS, UNIT, Layout
from soakd.daemon.install.service.manager import Manager, run
from soakd.daemon.install.service.store_paths import require_lasting_stores
from soakd.daemon.install.service.units import bundled, unit_text

Say = Callable[[str], None]


def install(layout: Layout, given: Path | None, say: Say) -> None:
    os.umask(0o022)
    manager = None if layout.root else Manager(layout.user)
    with tempfile.TemporaryDirectory() as scratch:
        source = _source(layout, given, Path(scratch), say)
        carried = carry(source, layout)
        require_lasting_stores(carried.config, layout)
        os.environ.update(carried.secrets)
        restarted = [] if layout.user else polkit.restarted_units(carried.config)
        keys = gather_keys(carried.keys, carried.spare_keys, layout)
        os.environ.update({name: key for name, key in keys.items() if key})
        Plan.load(source)  # reads the task files and keys, as the service will
    unit = unit_text(layout, keys, carried.folders | carried.programs, list(carried.config.gateways))
    old_gateways, new_gateways = gateways.installed(layout), gateways.wanted(carried.config, carried.database)
    if manager and not manager.is_running():
        _require_free(*carried.config.listen)
        for port in {(g.host, g.port) for g in new_gateways} - {(g.host, g.port) for g in old_gateways}:
            _require_free(*port)
    say(f"Copying soakd and its dependencies to {layout.on_disk(layout.environment)}")
    staged = _stage_environment(layout)
    if not layout.user:
        _add_account(layout)
    _copy_along(carried, layout, say)
    if manager and layout.unit.exists():
        manager.systemctl("stop", UNIT)
    _remove_environment(layout)
    staged.rename(layout.on_disk(layout.environment))
    _write_config(carried.text, layout, say)
    write_keys(keys, layout)
    _write(layout.on_disk(layout.unit), unit)
    _replace_gateways(layout, manager, old_gateways, new_gateways, say)
    if not layout.user:
        _link_command(layout)
        _allow_restarts(restarted, layout, say)
    for name, key in keys.items():
        if not key:
            say(f"The service will not start until its key is in {layout.credentials / name}.")
    if manager:
        manager.start()
        _report(layout, carried, say)
        if new_gateways:
            say("Now point your agent at its gateway, and restart the agent:")
            say(lines_to_change(carried.config.gateways))
    else:
        say(f"Wrote {layout.on_disk(layout.unit)} and the service's files. Nothing was started.")


def _allow_restarts(units: list[str], layout: Layout, say: Say) -> None:
    rule = layout.on_disk(polkit.RULE)
    if not units:
        rule.unlink(missing_ok=True)
        return
    if not layout.root and not rule.parent.is_dir():
        say("Restarts need polkit 0.106 or later, which is not here. On Debian: apt install polkitd")
    _write(rule, polkit.rule_text(units))
    say(f"The service may restart {', '.join(units)}, and nothing else: see {polkit.RULE}.")


def _replace_gateways(
    layout: Layout, manager: Manager | None, old: list[GatewaySettings], new: list[GatewaySettings], say: Say
) -> None:
    addresses = {each.name: gateways.address(each) for each in new}
    for warning in gateways.warnings(
        [each for each in old if gateways.address(each) not in addresses.values()]
    ):
        say(warning)
    for each in old:
        if addresses.get(each.name) != gateways.address(each):
            gateways.remove(layout, manager, each)
    for each in new:
        gateways.write_units(layout, each)
    if manager and new:
        manager.systemctl("daemon-reload")
        for each in new:
            gateways.start(layout, manager, each)
            say(f"The gateway {each.name} is at http://{gateways.address(each)}, for {each.url}.")


def uninstall(layout: Layout, say: Say) -> None:
    unit = layout.on_disk(layout.unit)
    if not unit.exists() and not layout.on_disk(layout.environment).exists():
        say(f"No service is installed at {unit}.")
        return
    _replace_gateways(
        layout, None if layout.root else Manager(layout.user), gateways.installed(layout), [], say
    )
    if not layout.root and unit.exists():
        Manager(layout.user).systemctl("disable", "--now", UNIT)
    unit.unlink(missing_ok=True)
    if not layout.user:
        _allow_restarts([], layout, say)
    link = layout.on_disk(COMMAND_LINK)
    if link.is_symlink() and link.readlink() == layout.program:
        link.unlink()
    _remove_environment(layout)
    if not layout.root:
        Manager(layout.user).systemctl("daemon-reload")
    say(
        f"Removed the service. Its data stays in {layout.state}, and its config and keys in "
        f"{layout.config.parent}."
    )


def _source(layout: Layout, given: Path | None, scratch: Path, say: Say) -> Path:
    installed, found = layout.on_disk(layout.config), find_config(given)
    if installed.exists() and not given:
        other = found and found.resolve() != installed.resolve()
        say(f"Keeping {installed}." + (f" To replace it, add --config {found}." if other else ""))
        return installed
    if found:
        say(f"Carrying over {found}")
        return found
    say("There is no config yet: writing one for this machine")
    anyio.run(partial(write_first_config, scratch / "soakd.toml", embedded=False, say=say))
    return scratch / "soakd.toml"


def _require_free(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise SoakdError(
            f"The service cannot listen on {host}:{port} ({os.strerror(abs(error.errno or 0))}). "
            "If `soakd run` or `soakd gateway` is still running, stop it first; otherwise change `listen`."
        ) from None


def _stage_environment(layout: Layout) -> Path:
    """Built and tried beside the old one, which keeps running meanwhile."""
    final = layout.on_disk(layout.environment)
    if final.exists() and any(final.iterdir()) and not _is_ours(final):
        raise SoakdError(f"{final} holds something that this installer did not put there. Move it aside.")
    staged = final.with_name(f".{final.name}.new")
    shutil.rmtree(staged, ignore_errors=True)
    try:
        environment.build(staged, layout.environment)
        if not layout.root:
            python = staged / "bin/python"
            run(python, "-I", staged / "bin/soakd", "run", "--help")
            # The service cannot write bytecode. A file that fails here only starts slower.
            with suppress(SoakdError):
                run(python, "-I", "-m", "compileall", "-qq", "-j0", "-x", "/tests?/", staged / "lib")
    except BaseException:
        shutil.rmtree(staged, ignore_errors=True)
        raise
    return staged


def _is_ours(folder: Path) -> bool:
    return (folder / environment.MARKER).exists()


def _remove_environment(layout: Layout) -> None:
    if _is_ours(folder := layout.on_disk(layout.environment)):
        shutil.rmtree(folder)


def _add_account(layout: Layout) -> None:
    _write(layout.on_disk(SYSUSERS), bundled("soakd.sysusers"))
    if not layout.root:
        run("systemd-sysusers", SYSUSERS)


def _copy_along(carried: Carried, layout: Layout, say: Say) -> None:
    layout.on_disk(layout.state).mkdir(mode=0o750, parents=True, exist_ok=True)
    layout.on_disk(layout.files).mkdir(mode=0o750, parents=True, exist_ok=True)
    for target, source in {**carried.files, **carried.models}.items():
        target = layout.on_disk(target)
        if target.exists() and _stamp(target) == _stamp(source):
            continue
        say(f"Copying {source} to {target}")
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            copy = Path(shutil.copy2(source, scratch))
            copy.chmod(copy.stat().st_mode & 0o755 | (0o755 if os.access(copy, os.X_OK) else 0o644))
            copy.replace(target)
    if not layout.user and not layout.root:
        shutil.chown(layout.files, group=ACCOUNT)
        run("chown", "--recursive", "--no-dereference", f"{ACCOUNT}:{ACCOUNT}", layout.state)


def _stamp(path: Path) -> tuple[int, int]:
    return path.stat().st_size, path.stat().st_mtime_ns


def _write_config(text: str, layout: Layout, say: Say) -> None:
    path = layout.on_disk(layout.config)
    if path.exists():
        if path.read_bytes().decode("utf-8-sig", "replace") == text:
            return
        backup = Path(shutil.copy2(path, path.with_suffix(".toml.bak")))
        backup.chmod(0o600)  # it may hold the URLs that have moved into credentials
        say(f"The config before this one is now {backup}")
    _write(path, text)


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")


def _link_command(layout: Layout) -> None:
    link = layout.on_disk(COMMAND_LINK)
    link.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        link.symlink_to(layout.program)


def _report(layout: Layout, carried: Carried, say: Say) -> None:
    host, port = carried.config.listen
    say(f"soakd is running and enabled, with {layout.config}. Its page is at http://{host}:{port}/")
    if carried.left_behind:
        say(f"Its database is {layout.database}. What you measured before stays in {carried.left_behind}.")
    if layout.user:
        name = pwd.getpwuid(os.getuid()).pw_name
        say(
            "To keep it running after you log out, and start it at boot, turn on lingering: loginctl "
            f"enable-linger {name}"
        )
        return
    person = os.environ.get("SUDO_USER", "root")
    if person != "root" and person not in grp.getgrnam(ACCOUNT).gr_mem:
        run("usermod", "--append", "--groups", ACCOUNT, person)
        say(
            f"Added {person} to the group {ACCOUNT}, which can read the database. "
            "That holds from your next login."
        )
    for path in sorted(carried.folders | carried.programs):
        if path.exists() and not path.stat().st_mode & stat.S_IROTH and not path.is_relative_to(layout.state):
            say(f"The service may not be able to read {path}. To let it: setfacl -R -m u:{ACCOUNT}:rX {path}")
    if carried.programs:
        say(
            f"Your commands now run as {ACCOUNT}, and see only the files of your home folder that they name. "
            "If they need more, install with --user instead."
        )
    say(f"See it with: soakd status --config {layout.config}")
