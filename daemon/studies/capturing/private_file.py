"""The file of a capture: only its owner can read it, and it replaces no other."""

import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from soakd.common.errors import SoakdError
from soakd.common.units import MINUTE
from soakd.daemon.studies.capturing.spread import KeptCall

_REWRITE_EVERY_S = 5 * MINUTE


class PrivateFile:
    """It grows with each call. Once calls replace others it is written anew, seldom, to spare the disk."""

    def __init__(self, path: Path) -> None:
        try:
            self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600)
        except FileExistsError:
            raise SoakdError(
                f"{path} exists, and a capture replaces nothing. Choose another --output."
            ) from None
        except OSError as error:
            raise SoakdError(f"Cannot write {path}: {error.strerror}.") from None
        os.fchmod(self._descriptor, 0o600)
        self.path, self.written = path, list[KeptCall]()
        self._rewritten_at = time.monotonic()

    def keep_up(self, calls: list[KeptCall], *, is_last: bool = False) -> None:
        """Raises `OSError`, and then still holds `written`, in whole lines."""
        if calls[: len(self.written)] == self.written:
            self._append(calls[len(self.written) :])
        elif (is_last or time.monotonic() - self._rewritten_at > _REWRITE_EVERY_S) and self._is_in_place():
            self._rewrite(calls)

    def close(self) -> None:
        """One with no calls is removed."""
        with suppress(OSError):
            os.fsync(self._descriptor)
            if not self.written and self._is_in_place():
                self.path.unlink()
        os.close(self._descriptor)

    def _is_in_place(self) -> bool:
        """Its owner may have moved it, and put another there."""
        with suppress(FileNotFoundError):
            return os.path.samestat(os.fstat(self._descriptor), self.path.lstat())
        return False

    def _append(self, calls: list[KeptCall]) -> None:
        for call in calls:
            size_bytes = os.fstat(self._descriptor).st_size
            try:
                _write(self._descriptor, call.line)
            except OSError:
                os.ftruncate(self._descriptor, size_bytes)
                raise
            self.written.append(call)

    def _rewrite(self, calls: list[KeptCall]) -> None:
        descriptor, draft = tempfile.mkstemp(dir=self.path.parent, prefix=".soakd-capture-")
        try:
            for call in calls:
                _write(descriptor, call.line)
            os.fsync(descriptor)
            Path(draft).replace(self.path)
            descriptor, self._descriptor = self._descriptor, descriptor
            self.written, self._rewritten_at = list(calls), time.monotonic()
        finally:
            os.close(descriptor)
            Path(draft).unlink(missing_ok=True)


def _write(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]
