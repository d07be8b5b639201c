"""API keys, and what other programs say: keeping them out of everything that is written."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from soakd.common.errors import SoakdError
from soakd.storage.private_text.diagnoses import reduced

REDACTED = "[redacted]"
_SHORTEST_SECRET = 8  # local servers take placeholders such as "none", which must not be cut from answers

_LONGEST_VERBATIM = 400

_known: set[str] = set()
_is_verbatim = ContextVar("is_verbatim", default=False)


def register(secret: str) -> str:
    if len(secret) >= _SHORTEST_SECRET:
        _known.add(secret)
    return secret


def read_secret(name: str) -> str:
    """From the environment, or else from the systemd credential of the same name."""
    key = os.environ.get(name, "")
    if not key and (folder := os.environ.get("CREDENTIALS_DIRECTORY")) and Path(folder, name).is_file():
        key = Path(folder, name).read_text("utf-8-sig", errors="replace")
    key = key.strip()
    if not key:
        raise SoakdError(
            f"The key {name} is not set. Export it, or give the service a credential of that name."
        )
    return register(key)


def read_key(name: str) -> str:
    key = read_secret(name)
    if not (key.isascii() and key.isprintable()):
        raise SoakdError(f"The key in {name} holds a line break or another character that no key has.")
    return key


def scrub(value: Any) -> Any:
    """The value without known secrets, and without what UTF-8 cannot encode."""
    if isinstance(value, str):
        for secret in tuple(_known):
            value = value.replace(secret, REDACTED)
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, dict):
        return {key: scrub(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [scrub(item) for item in value]
    return value


def diagnosis(error: str) -> str:
    """All that may be stored or logged of another program's error, which may quote the owner."""
    if _is_verbatim.get():
        # Scrubbed before it is cut: half a key would no longer be recognised.
        return " ".join(scrub(error).split())[:_LONGEST_VERBATIM]
    return reduced(scrub(error))


@contextmanager
def verbatim_errors() -> Iterator[None]:
    """For a command that prints them to the person who asked, and stores nothing."""
    token = _is_verbatim.set(True)
    try:
        yield
    finally:
        _is_verbatim.reset(token)


def environment_without_secrets() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if scrub(value) == value and name not in ("CREDENTIALS_DIRECTORY", "NOTIFY_SOCKET")
    }
