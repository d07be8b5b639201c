"""A copy of the running soakd, its dependencies and, where needed, its interpreter.

Nothing is downloaded: the service gets exactly what the person tried, wherever that was installed.
"""

import json
import os
import shutil
import stat
import sys
import sysconfig
from collections.abc import Iterator
from importlib import metadata
from importlib.resources import files
from importlib.util import cache_from_source
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from soakd.common.errors import SoakdError
from soakd.daemon.support.plugins import STORE_GROUP, WORKLOAD_GROUP, package_of

PYTHON = f"python{sys.version_info.major}.{sys.version_info.minor}"
PARTS = ("common", "daemon", "storage", "analysis", "health", "exporters", "systemd", "grafana")
NOT_NEEDED_TO_RUN = ("site-packages", "test", "idlelib", "config-3*", "*.a", "*.opt-?.pyc", "pkgconfig")
MARKER = "made-by-soakd-service-install"  # only a folder that holds this file is ever replaced or removed
LAUNCHER = "#!{python} -Ps\nfrom soakd.daemon.cli import main\n\nmain()\n"


def build(folder: Path, final: Path) -> None:
    """Fills `folder`, which works there and once it is renamed to `final`."""
    (folder / "bin").mkdir(parents=True)
    interpreter = _base_interpreter()
    if _anyone_can_run(interpreter):
        (folder / "bin/python").symlink_to(interpreter)
        (folder / "pyvenv.cfg").write_text(
            f"home = {interpreter.parent}\ninclude-system-site-packages = false\n"
        )
    else:
        _copy_interpreter(interpreter, folder)
    packages = folder / "lib" / PYTHON / "site-packages"
    for distribution in distributions():
        _copy_distribution(distribution, packages)
    for part in PARTS:  # by where they are found, since an editable install lists none of its code
        source = Path(str(files("soakd") / part))
        shutil.copytree(source, packages / "soakd" / part, dirs_exist_ok=True)
    launcher = folder / "bin/soakd"
    launcher.write_text(LAUNCHER.format(python=final / "bin/python"))
    launcher.chmod(0o755)
    (folder / MARKER).touch()
    _open_to_all(folder)


def distributions() -> Iterator[metadata.Distribution]:
    """soakd, its plug-ins and all that they need at run time, and none of the tools installed beside it."""
    seen: set[tuple[str, str]] = set()
    plugins = (
        entry for group in (WORKLOAD_GROUP, STORE_GROUP) for entry in metadata.entry_points(group=group)
    )
    wanted = [(canonicalize_name(name), "") for name in {"soakd", *map(package_of, plugins)}]
    while wanted:
        name, extra = wanted.pop()
        if (name, extra) in seen:
            continue
        seen.add((name, extra))
        try:
            distribution = metadata.distribution(name)
        except metadata.PackageNotFoundError:
            continue  # left out by the person, as the embedded engine can be
        if not extra:
            yield distribution
        for requirement in map(Requirement, distribution.requires or []):
            if requirement.marker is None or requirement.marker.evaluate({"extra": extra}):
                wanted += [(canonicalize_name(requirement.name), each) for each in ("", *requirement.extras)]


def _copy_distribution(distribution: metadata.Distribution, packages: Path) -> None:
    if not distribution.read_text("RECORD"):
        raise SoakdError(
            f"{distribution.name} came from the system's package manager, and cannot be copied. "
            "Install soakd in a virtual environment, or with pipx or `uv tool`, and try again."
        )
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    if distribution.name != "soakd" and origin.get("dir_info", {}).get("editable"):
        raise SoakdError(
            f"{distribution.name} is installed as editable, so its code cannot be copied. "
            "Install it without --editable, and try again."
        )
    for file in distribution.files or []:
        leads_back = distribution.name == "soakd" and (
            file.suffix == ".pth" or file.name == "direct_url.json"
        )
        source = Path(str(file.locate()))
        if leads_back or file.parts[0] == ".." or file.suffix == ".pyc" or not source.is_file():
            continue
        _copy(source, packages / file)
        if file.suffix == ".py" and (compiled := Path(cache_from_source(source))).exists():
            _copy(compiled, Path(cache_from_source(packages / file)))


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(source, target)  # with its time, or the bytecode would be stale


def _open_to_all(folder: Path) -> None:
    """Whatever the person's umask was."""
    for path in (folder, *folder.rglob("*")):
        if not path.is_symlink():
            path.chmod(0o755 if path.stat().st_mode & stat.S_IXUSR else 0o644)


def _base_interpreter() -> Path:
    return Path(sys.base_prefix, "bin", PYTHON).resolve()


def _anyone_can_run(interpreter: Path) -> bool:
    return interpreter.is_relative_to("/usr") and all(
        path.stat().st_mode & stat.S_IXOTH for path in (interpreter, *interpreter.parents)
    )


def _copy_interpreter(interpreter: Path, folder: Path) -> None:
    """Python finds its library from where its program is, so `folder` becomes an installation of its own."""
    libraries = Path(sysconfig.get_path("stdlib")).parent
    ignore = shutil.ignore_patterns(*NOT_NEEDED_TO_RUN)
    shutil.copytree(libraries, folder / "lib", ignore=ignore, ignore_dangling_symlinks=True)
    program = folder / "bin" / PYTHON
    program.write_bytes(relocated(interpreter.read_bytes(), libraries))
    program.chmod(0o755)
    for alias in ("python", "python3"):
        (folder / "bin" / alias).symlink_to(PYTHON)


def relocated(program: bytes, libraries: Path) -> bytes:
    """pyenv's interpreter names the folder of its libpython in full, as its run path. Make that relative."""
    old, new = os.fsencode(libraries), b"$ORIGIN/../lib"
    if len(old) < len(new):
        return program
    for ending in (b"\0", b":"):  # padded with slashes, so that nothing after it moves
        program = program.replace(old + ending, new.ljust(len(old), b"/") + ending)
    return program
