"""Opening the database, and refusing a file that is not ours to open."""

import functools
import shlex
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.pool import ConnectionPoolEntry

from soakd.common.errors import DatabaseDamagedError, SoakdError
from soakd.storage import older_formats, schema
from soakd.storage.files import beside
from soakd.storage.regular_files import require_a_file

Connection = sa.Connection  # other packages only hand it back to a query of this one

_ROLLBACK_MODE = b"\x01\x01"
_CACHED_QUERIES = 50
WAL_LIMIT_BYTES = 8 * 2**20
_CHECKED_UP_TO_BYTES = 32 * 2**20
_kept_readers: dict[Path, sa.Engine] = {}


def connect_as_stored(path: Path) -> sqlite3.Connection:
    """Read-only, in whatever format the file has."""
    require_a_file(path)
    uri = f"{path.absolute().as_uri()}?mode=ro"
    return sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)


def connect_read_only(path: Path, *, with_text: bool = True) -> sqlite3.Connection:
    """In the current format, even if the file has an older one."""
    connection = connect_as_stored(path)
    try:
        if _is_ours(connection):
            older_formats.show_as_current(connection, with_text=with_text)
    except BaseException:
        connection.close()
        raise
    return connection


def _is_ours(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("PRAGMA application_id").fetchone()[0] == schema.APPLICATION_ID)


def stored_revision(path: Path) -> str | None:
    """The file's schema revision, or None if it is missing or empty. Never changes the file."""
    try:
        if not path.exists():
            return None
        with closing(connect_as_stored(path)) as connection:
            if connection.execute("SELECT 1 FROM sqlite_master").fetchone() is None:
                return None
            if not _is_ours(connection):
                raise SoakdError(f"{path} is another program's database. Choose another file for soakd.")
            revision: str = connection.execute("SELECT max(version_num) FROM alembic_version").fetchone()[0]
    except (sqlite3.OperationalError, OSError) as error:
        raise SoakdError(f"Cannot read the database {path}: {error}.") from error
    except sqlite3.DatabaseError as error:
        raise damaged(path, error) from error
    if revision > schema.REVISION:
        raise SoakdError(
            f"{path} was written by a newer release of soakd (format {revision}; this one reads up to "
            f"{schema.REVISION}). Upgrade soakd to open it."
        )
    return revision


def check_pages(path: Path, *, whatever_its_size: bool = False) -> None:
    """A large file would take too long at each start: damage there is found when it is met."""
    if path.exists() and (whatever_its_size or path.stat().st_size <= _CHECKED_UP_TO_BYTES):
        try:
            with closing(connect_as_stored(path)) as connection:
                connection.execute("PRAGMA cache_size = -512")
                (finding,) = connection.execute("PRAGMA quick_check(1)").fetchone()
        except sqlite3.DatabaseError as error:
            raise damaged(path, error) from error
        if finding != "ok":
            raise damaged(path, finding.splitlines()[-1])


def refuse_a_foreign_log(path: Path) -> None:
    """SQLite would apply the log of the database that a backup was copied over. Call it unconnected."""
    with suppress(OSError):
        # A backup is in rollback mode, and a database that has a log of its own never is.
        if beside(path, "-wal").stat().st_size and is_in_rollback_mode(path):
            raise SoakdError(
                f"{path} was copied over another database, whose write-ahead log is still beside it and "
                f"would damage it. Put it in place with `soakd restore {shlex.quote(str(path))}`."
            )


def is_in_rollback_mode(path: Path) -> bool:
    require_a_file(path)
    with path.open("rb") as file:
        return file.read(20)[18:] == _ROLLBACK_MODE


def copy(source: Path, target: Path) -> None:
    """From one snapshot, as one file that needs no log. Raises `sqlite3.Error`."""
    with closing(connect_as_stored(source)) as original, closing(sqlite3.connect(target)) as duplicate:
        original.backup(duplicate)
        duplicate.execute("PRAGMA journal_mode = DELETE")


def damaged(path: Path, cause: object) -> DatabaseDamagedError:
    return DatabaseDamagedError(
        f"{path} is damaged, or is not a soakd database ({cause}). It was left as it is: "
        "put a backup in its place with `soakd restore BACKUP`, or move it aside to start afresh."
    )


def _engine(
    connect: Callable[[], sqlite3.Connection], pool: type[sa.Pool], begin: str, **sizes: int
) -> sa.Engine:
    engine = sa.create_engine(
        "sqlite://", creator=connect, poolclass=pool, query_cache_size=_CACHED_QUERIES, **sizes
    )
    # The driver's own transactions would leave out DDL and reads.
    sa.event.listen(engine, "begin", lambda opened: opened.exec_driver_sql(begin))
    return engine


def writing_engine(path: Path) -> sa.Engine:
    connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False, timeout=2)
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")  # the lead-up to a hard reset is what one wants to see
    connection.execute(f"PRAGMA journal_size_limit = {WAL_LIMIT_BYTES}")
    connection.execute("PRAGMA cache_size = -512")
    # One connection only: SQLite before 3.51.3 can corrupt a WAL that two write and checkpoint.
    return _engine(lambda: connection, sa.StaticPool, "BEGIN IMMEDIATE")


@functools.lru_cache(maxsize=2)
def _reading_engine(path: Path, with_text: bool) -> sa.Engine:
    """It holds no connection between reads, only its compiled queries, which cost more than running them."""
    return _engine(lambda: connect_read_only(path, with_text=with_text), sa.NullPool, "BEGIN")


@contextmanager
def keeping_a_reader(path: Path) -> Iterator[None]:
    """For the writer's process, where the format cannot change. Opening costs more than most reads do."""

    def connect() -> sqlite3.Connection:
        connection = connect_read_only(path, with_text=False)
        connection.execute("PRAGMA cache_size = -512")
        return connection

    engine = _kept_readers[path] = _engine(connect, sa.QueuePool, "BEGIN", pool_size=1, max_overflow=-1)

    @sa.event.listens_for(engine, "after_cursor_execute")
    def note(connection: sa.Connection, cursor: sqlite3.Cursor, *_: object) -> None:
        connection.info.setdefault("cursors", []).append(cursor)

    @sa.event.listens_for(engine, "checkin")
    def close_cursors(_: object, entry: ConnectionPoolEntry) -> None:
        """One that was not read to its end would keep the next reader in the past."""
        for cursor in entry.info.pop("cursors", ()):
            cursor.close()

    try:
        yield
    finally:
        del _kept_readers[path]
        engine.dispose()


@contextmanager
def reading(path: Path, *, with_text: bool = False) -> Iterator[sa.Connection]:
    """One consistent snapshot. Keep it short: it holds back the writer's checkpoints.

    Only `with_text` does it have the traces of tasks and the text of notes.
    """
    kept = None if with_text else _kept_readers.get(path)
    if not kept and stored_revision(path) is None:
        raise SoakdError(f"There is no database at {path} yet. `soakd run` starts one.")
    try:
        with (kept or _reading_engine(path.absolute(), with_text)).connect() as connection:
            yield connection
    except sa.exc.DatabaseError as error:
        raise _unreadable(path, error.orig) from error


def _unreadable(path: Path, cause: BaseException | None) -> SoakdError:
    if isinstance(cause, sqlite3.OperationalError):
        return SoakdError(f"Cannot read the database {path}: {cause}.")
    return damaged(path, cause)
