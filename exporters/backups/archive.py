"""Writes a backup, while the daemon may be running.

It is a ZIP file, whose checksums reveal damage, with the database as `soakd.db` and its folders beside it.
"""

import sqlite3
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from soakd.common.errors import DatabaseDamagedError, SoakdError
from soakd.exporters.output import replacing
from soakd.storage.connection import check_pages, copy, stored_revision
from soakd.storage.exchange import NEW_DATABASE
from soakd.storage.files import PRIVATE_FOLDER, STATE_SUFFIX, STUDIES_SUFFIX, beside, flush

_SQLITE_LEFTOVERS = (".db-journal", ".db-wal", ".db-shm")


def copy_database(database: Path, output: Path) -> None:
    """The database alone."""
    _require(database)
    with replacing(output, database) as scratch:
        scratch.chmod(database.stat().st_mode & 0o666 | 0o600)  # prompts stay as private as they were
        _snapshot(database, scratch, output)


def write_backup(database: Path, output: Path) -> None:
    _require(database)
    try:
        with replacing(output, database) as draft:
            draft.chmod(0o600)
            with zipfile.ZipFile(
                draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
            ) as archive:
                _snapshot(database, snapshot := draft.with_name(NEW_DATABASE), output)
                try:
                    check_pages(snapshot, whatever_its_size=True)
                except DatabaseDamagedError:
                    raise SoakdError(f"{database} is damaged, so no backup was written.") from None
                archive.write(snapshot, NEW_DATABASE)
                for suffix in (STATE_SUFFIX, STUDIES_SUFFIX):
                    _add_folder(archive, beside(database, suffix), f"{NEW_DATABASE}{suffix}", snapshot)
            flush(draft)
    except OSError as error:
        raise SoakdError(f"Cannot write the backup {output}: {error}. Nothing was changed.") from None


def _require(database: Path) -> None:
    if stored_revision(database) is None:
        raise SoakdError(f"There is no database at {database} yet. `soakd run` starts one.")


def _snapshot(database: Path, target: Path, output: Path) -> None:
    try:
        copy(database, target)
    except sqlite3.Error as error:
        raise SoakdError(f"Cannot copy {database} to {output}: {error}.") from error


def _add_folder(archive: zipfile.ZipFile, folder: Path, name: str, scratch: Path) -> None:
    if folder.is_dir():
        archive.mkdir(name)
    for file in _in_order(folder):
        source = file
        if file.suffix == ".db":
            scratch.unlink(missing_ok=True)
            try:
                copy(file, source := scratch)
            except sqlite3.OperationalError as error:
                raise SoakdError(f"Cannot copy {file}: {error}.") from error
            except sqlite3.DatabaseError:  # damaged, or a plug-in's own format: it goes as it is
                source = file
        with suppress(FileNotFoundError):  # a draft, which has since been renamed
            archive.write(source, f"{name}/{file.relative_to(folder)}")


def _in_order(folder: Path) -> Iterator[Path]:
    """A journal goes before its store, as the database went before both.

    Each then holds at least what the one before it expects, whatever is written meanwhile.
    """
    entries = folder.iterdir() if folder.is_dir() else ()
    for entry in sorted(entries, key=lambda entry: entry.name != "journal.db"):
        if entry.is_dir() and not entry.is_symlink() and entry.name != PRIVATE_FOLDER:
            yield from _in_order(entry)
        elif entry.is_file() and not entry.name.endswith(_SQLITE_LEFTOVERS):
            yield entry
