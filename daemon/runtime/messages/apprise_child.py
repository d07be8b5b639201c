"""Sends one message through Apprise, which the daemon has no room for. It reads the message as JSON.

It prints why it failed in words of its own, since Apprise's log repeats parts of the URL.
"""

import json
import logging
import re
import sys
from typing import Any

SOME_TARGETS_FAILED = 3  # an exit status
_RETRIES_OF_A_TARGET = 2
_JOINING_BYTES = 16  # of what Apprise puts between a title and a body


def send(url: str, title: str, text: str, link: str, tone: str) -> tuple[int, str]:
    """The exit status, and why it failed."""
    import apprise

    sender = apprise.Apprise(asset=apprise.AppriseAsset(app_id="soakd", app_desc="soakd", image_url_mask=""))
    if not sender.add(url):
        return 1, "Apprise does not take that URL"
    service: Any = sender[0]
    reached: list[object] = []
    if len(service) > 1:
        # Apprise's own retries skip the targets that have the message, and soakd's could not.
        service.retry, mark = max(service.retry, _RETRIES_OF_A_TARGET), service.mark_delivered

        def note_target(key: object, per_message: bool = False) -> None:
            reached.extend([] if per_message else [key])
            mark(key, per_message)

        service.mark_delivered = note_target
    log = _Kept(logging.WARNING)
    logging.getLogger("apprise").addHandler(log)
    title, body = fitted(service, title, text, link)
    if sender.notify(body, title, apprise.NotifyType(tone), apprise.NotifyFormat.TEXT):
        return 0, ""
    said = " ".join(log.lines)
    why = "it cannot be reached" if "connection" in said.lower() else "it did not take the message"
    if status := re.search(r"error=(\d{3})\b", said):
        why = f"it answered with status {status[1]}"
    return SOME_TARGETS_FAILED if reached else 1, why


def fitted(service: Any, title: str, text: str, link: str) -> tuple[str, str]:
    """A title and a body within the service's limits. The link stays whole, and the text gives way first."""
    if service.overflow_mode == "split":
        return title, f"{text}\n{link}"
    room = service.body_maxlen - len(link.encode()) - 1
    if service.title_maxlen > 0:
        title = _shortened(title, service.title_maxlen)
    if service.title_maxlen <= 0 or service.overflow_amalgamate_title:
        title = _shortened(title, room - _JOINING_BYTES)
        room -= len(title.encode()) + _JOINING_BYTES
    body = "\n".join(filter(None, [_shortened(text, room), link]))
    if service.body_max_line_count <= 0:
        return title, body
    return (
        (title, " ".join(body.split()))
        if service.title_maxlen > 0
        else ("", " ".join(f"{title} {body}".split()))
    )


def _shortened(text: str, most_bytes: int) -> str:
    """Some services count characters, and some bytes."""
    if len(text.encode()) <= most_bytes:
        return text
    kept = text.encode()[: max(0, most_bytes - len("…".encode()))].decode(errors="ignore")
    return f"{kept.rstrip()}…" if kept else ""


class _Kept(logging.Handler):
    def __init__(self, level: int) -> None:
        super().__init__(level)
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append(record.getMessage())


if __name__ == "__main__":
    # At the usual priority: a message matters most when the machine is short of CPU or memory.
    exit_status, failure = send(**json.load(sys.stdin))
    print(failure)
    sys.exit(exit_status)
