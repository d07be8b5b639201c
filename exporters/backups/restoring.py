"""Puts a backup in the place of a database and its folders. Nothing changes until it has been checked."""

import os
import shutil
import stat
import time
import zipfile
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from soakd.common.errors import DatabaseBusyError, DatabaseDamagedError, SoakdError
from soakd.common.formatting import format_duration, moment
from soakd.storage import exchange, queries
from soakd.storage.connection import check_pages, is_in_rollback_mode, reading, stored_revision
from soakd.storage.event_kinds import EventKind
from soakd.storage.files import STATE_SUFFIX, beside, locked, private_mode
from soakd.storage.gaps import RUN_KEY
from soakd.storage.records import Event, HostSample, State
from soakd.storage.spending import PREFIXES
from soakd.storage.writer import Writer

_SERVICE_FOLDER_MODE = 0o750  # its group may read
_SQLITE_START = b"SQLite format 3\0"


@dataclass(frozen=True)
class Restored:
    account: str  # as recorded
    aside: Path | None  # the folder with the old files, if there were any
    has_state: bool
    knows_spending: bool  # today's was carried over from the old database


def restore(backup: Path, database: Path) -> Restored:
    """`backup` is from `soakd backup`, or a database by itself."""
    if not backup.is_file():
        raise SoakdError(f"There is no backup at {backup}.")
    database.parent.mkdir(parents=True, exist_ok=True)
    prepared = beside(database, ".restoring")
    aside = beside(database, time.strftime(".replaced-%Y%m%d-%H%M%S"))
    try:
        with locked(database):
            exchange.finish(database)  # one that was cut short
            while aside.exists():
                aside = aside.with_name(f"{aside.name}+")
            try:
                new = _unpack(backup, prepared)
                has_state = beside(new, STATE_SUFFIX).exists()
                spending = None if backup.resolve() == database.resolve() else _spending(database)
                account = _record(new, spending or [])
                exchange.prepare_aside(prepared, aside)
                _hand_over(prepared, database)
                exchange.begin(database, prepared)
            except OSError as error:
                raise SoakdError(f"Cannot unpack {backup}: {error}. Nothing was changed.") from None
            finally:
                shutil.rmtree(prepared, ignore_errors=True)
            exchange.finish(database)
    except DatabaseBusyError:
        raise SoakdError(
            f"soakd is running on {database}. Stop it first, as with `sudo systemctl stop soakd`."
        ) from None
    return Restored(account, aside if aside.exists() else None, has_state, spending is not None)


def _unpack(backup: Path, folder: Path) -> Path:
    """Returns its database, checked."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(0o700)
    new = folder / exchange.NEW_DATABASE
    with backup.open("rb") as file:
        is_database = file.read(len(_SQLITE_START)) == _SQLITE_START
    if is_database:
        _copy_with_its_log(backup, new)
    else:
        _extract(backup, folder)
    try:
        if stored_revision(new) is None:
            raise SoakdError(f"{backup} holds no database of soakd's. Nothing was changed.")
        check_pages(new, whatever_its_size=True)
    except DatabaseDamagedError:
        raise SoakdError(f"The database in {backup} is damaged. Nothing was changed.") from None
    except SoakdError as error:
        raise SoakdError(str(error).replace(str(new), str(backup))) from None
    return new


def _copy_with_its_log(database: Path, target: Path) -> None:
    """One that was set aside has rows in its log. A log beside an exported copy is not its own."""
    shutil.copyfile(database, target)
    if beside(database, "-wal").exists() and not is_in_rollback_mode(target):
        shutil.copyfile(beside(database, "-wal"), beside(target, "-wal"))


def _extract(backup: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(backup) as archive:
            own = [each for each in archive.infolist() if each.filename.startswith(exchange.NEW_DATABASE)]
            if (size := sum(each.file_size for each in own)) > shutil.disk_usage(folder).free:
                raise SoakdError(
                    f"{backup} needs {size / 1e6:,.0f} MB beside the database. Nothing was changed."
                )
            archive.extractall(folder, own)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError) as error:
        raise SoakdError(f"{backup} is damaged, or is not a backup ({error}). Nothing was changed.") from None


def _spending(database: Path) -> list[State] | None:
    """A restore must not renew the day's budget. None if the old database cannot say."""
    with suppress(SoakdError), reading(database) as connection:
        return [
            State(key=k, value=v) for k, v in queries.states(connection).items() if k.startswith(PREFIXES)
        ]
    return None


def _record(new: Path, spending: list[State]) -> str:
    with Writer(new) as writer:
        with reading(new) as connection:
            last = next((sample.ts for sample in queries.newest(connection, HostSample)), None)
            run = queries.state(connection, RUN_KEY)
        now, account = time.time(), "Restored from a backup."
        if last:
            account += (
                f" It ends on {moment(last)}, so the {format_duration(max(1, now - last))} since are a gap."
            )
        event = Event(
            ts=now, kind=EventKind.RESTORED, subject="soakd", message=account, detail={"gap_since": last}
        )
        writer.write([event, *spending, *[State(key=RUN_KEY, value=run | {"running": False})] * bool(run)])
    return account


def _hand_over(prepared: Path, database: Path) -> None:
    """Root may be restoring for the service's user, who owns the folder."""
    place = prepared.parent.stat()
    is_for_another = os.geteuid() == 0 and place.st_uid != 0
    is_service = is_for_another and stat.S_IMODE(place.st_mode) == _SERVICE_FOLDER_MODE
    for path in (prepared, *prepared.rglob("*"), beside(database, ".lock")):
        shared = 0o750 if path.is_dir() else 0o640
        path.chmod(shared if is_service else private_mode(is_folder=path.is_dir()))
        if is_for_another:
            os.chown(path, place.st_uid, place.st_gid)
