"""How commands reach the running daemon, which alone may write: lines of JSON over a Unix socket."""

import dataclasses
import json
import os
import socket
import struct
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import SocketAttribute, SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream
from pydantic import TypeAdapter

from soakd.common.errors import DatabaseBusyError, SoakdError
from soakd.common.terminal import one_line
from soakd.common.units import MIB
from soakd.daemon.support.secrets import scrub
from soakd.daemon.support.unix_sockets import short_address
from soakd.storage.files import beside
from soakd.storage.records import Decision, Event, Json, Record, State
from soakd.storage.writer import Writer

MAX_REQUEST_BYTES = 2 * MIB
_WAIT_FOR_DAEMON_S = 15
_PEER = struct.Struct("iII")  # pid, uid, gid
_CAN_TELL_PEERS = hasattr(socket, "SO_PEERCRED")  # else only its own user may connect
_KINDS: dict[str, type[Event | Decision | State]] = {"Event": Event, "Decision": Decision, "State": State}

Tell = Callable[[Json], Awaitable[None]]
# The flag says whether the request comes from root or the daemon's own user, and not only from its group.
Handler = Callable[[Json, bool, Tell], Awaitable[None]]
_HEALTH_LIMIT_S = 3


def connect(database: Path) -> socket.socket | None:
    """None if no daemon is listening."""
    connection = socket.socket(socket.AF_UNIX)
    try:
        with short_address(beside(database, ".sock")) as address:
            connection.connect(address)
    except OSError as error:
        connection.close()
        if isinstance(error, PermissionError):
            raise SoakdError(
                f"You may not write to {database}. Join the daemon's group, or use sudo."
            ) from None
        return None
    return connection


def is_running(database: Path) -> bool | None:
    """None if its socket is not open to this user."""
    try:
        connection = connect(database)
    except SoakdError:
        return None
    if connection:
        connection.close()
    return connection is not None


def exchange(connection: socket.socket, request: Json) -> Generator[Json, None, None]:
    """The daemon's messages, up to its last. What it waits for is said on stderr, within the same timeout."""
    limit_s, began = connection.gettimeout(), time.monotonic()
    with connection, connection.makefile("rb") as lines:
        connection.sendall(json.dumps(request).encode() + b"\n")
        for line in lines:
            if "error" in (message := json.loads(line)):
                raise SoakdError(message["error"])
            if message.get("done"):
                return
            if "waiting" not in message:
                yield message
                continue
            print(one_line(f"Waiting for {message['waiting']}."), file=sys.stderr, flush=True)
            if limit_s is not None:
                connection.settimeout(max(0.001, began + limit_s - time.monotonic()))
    raise SoakdError("The daemon stopped before it had finished.")


def held_in_memory(database: Path) -> Json | None:
    """The daemon knows more than a database that cannot be written. One of an older release refuses."""
    with suppress(SoakdError, OSError):
        if connection := connect(database):
            connection.settimeout(_HEALTH_LIMIT_S)
            return next(exchange(connection, {"command": "health"}), None)
    return None


@contextmanager
def borrowed_lease(database: Path, tier: str) -> Iterator[None]:
    """A running daemon holds its own work back meanwhile, and does not take the calls for the owner's."""
    with ExitStack() as stack:
        with suppress(SoakdError):  # a daemon that cannot be asked is no reason not to go on
            if connection := connect(database):
                next(
                    stack.enter_context(closing(exchange(connection, {"command": "turn", "tier": tier}))),
                    None,
                )
        yield


def submit(database: Path, records: Sequence[Record]) -> None:
    """Through the daemon if one runs, and else under the lock."""
    rows = [[type(record).__name__, scrub(dataclasses.asdict(record))] for record in records]
    if len(json.dumps(rows)) > MAX_REQUEST_BYTES // 2:
        raise SoakdError("That is longer than the limit of 1 MiB.")
    deadline = time.monotonic() + _WAIT_FOR_DAEMON_S
    while not (connection := connect(database)):
        try:
            with Writer(database) as writer:
                writer.write(decode_records(rows))
                return
        except DatabaseBusyError:  # a daemon that is starting or stopping
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)
    connection.settimeout(2 * _WAIT_FOR_DAEMON_S)
    list(exchange(connection, {"command": "record", "records": rows}))


def decode_records(rows: list[list[object]]) -> list[Record]:
    return [TypeAdapter(_KINDS[str(kind)]).validate_python(fields) for kind, fields in rows]


@asynccontextmanager
async def listening(
    database: Path, handler: Handler
) -> AsyncIterator[Callable[[], Coroutine[Any, Any, None]]]:
    """Yields the function that serves. Only the holder of the lock may call this."""
    path = beside(database, ".sock")
    path.unlink(missing_ok=True)
    with short_address(path) as address:
        listener = await anyio.create_unix_listener(address, mode=0o660 if _CAN_TELL_PEERS else 0o600)
    try:
        async with listener:
            yield lambda: listener.serve(lambda stream: _answer(stream, handler))
    finally:
        path.unlink(missing_ok=True)


async def _answer(stream: SocketStream, handler: Handler) -> None:
    async def tell(message: Json) -> None:
        await stream.send(json.dumps(message).encode() + b"\n")

    hung_up = (anyio.BrokenResourceError, anyio.IncompleteRead, anyio.DelimiterNotFound, TimeoutError)
    async with stream, anyio.create_task_group() as group:
        with suppress(*hung_up):
            with anyio.fail_after(_WAIT_FOR_DAEMON_S):
                line = await BufferedByteReceiveStream(stream).receive_until(b"\n", MAX_REQUEST_BYTES)
            group.start_soon(_cancel_on_hangup, stream, group.cancel_scope)
            answer: Json = {"done": True}
            try:
                await handler(json.loads(line), _is_trusted(stream), tell)
            except Exception as error:  # whatever a command sends, the daemon carries on
                answer = {"error": str(error) if isinstance(error, SoakdError) else f"Refused: {error!r}"}
            await tell(answer)
        group.cancel_scope.cancel()


async def _cancel_on_hangup(stream: SocketStream, scope: anyio.CancelScope) -> None:
    with suppress(anyio.BrokenResourceError):
        async for _ in stream:
            pass
    scope.cancel()


def _is_trusted(stream: SocketStream) -> bool:
    if not _CAN_TELL_PEERS:
        return True
    connection = stream.extra(SocketAttribute.raw_socket)
    _, uid, _ = _PEER.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER.size))
    return uid in (0, os.geteuid())
