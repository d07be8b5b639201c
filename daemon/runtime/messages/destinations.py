"""Where messages go, and how one is handed over."""

import hashlib
import json
import socket
from collections import Counter
from dataclasses import asdict, dataclass, field

from soakd.common.formatting import format_duration
from soakd.common.terminal import one_line, printable
from soakd.common.units import MINUTE
from soakd.daemon.config import Config
from soakd.daemon.gateway.settings import address_text
from soakd.daemon.runtime.messages.apprise_child import SOME_TARGETS_FAILED
from soakd.daemon.sandbox.commands import CannotStart, run_command
from soakd.daemon.support.children import python_command
from soakd.daemon.support.secrets import environment_without_secrets, scrub
from soakd.exporters.messages.wording import Notification

SEND_LIMIT_S = MINUTE
_LONGEST_TITLE = 240


@dataclass(frozen=True)
class SendFailure:
    why: str
    is_partial: bool = False  # the URL has several targets, and some have the message

    def __str__(self) -> str:
        return f"for some of its targets, {self.why}" if self.is_partial else self.why


@dataclass(frozen=True)
class Destination:
    name: str  # safe to show
    url: str | None = field(default=None, repr=False)
    command: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        """Tells a handful of destinations apart, and is too short to give a URL away."""
        return hashlib.sha256(repr(self.url).encode()).hexdigest()[:5] if self.url else "command"

    async def send(self, message: Notification, page_url: str) -> SendFailure | None:
        title = one_line(f"{socket.gethostname()}: {scrub(message.title)}", _LONGEST_TITLE)
        link, words = message.link(page_url), printable(scrub(message.text))
        if self.url:
            command = python_command("soakd.daemon.runtime.messages.apprise_child")
            text = json.dumps(
                {"url": self.url, "title": title, "text": words, "link": link, "tone": message.tone}
            )
        else:
            incidents = [scrub(asdict(incident)) for incident in message.incidents]
            lead = incidents[0] if incidents else {"title": scrub(message.title)}
            more = {
                "event": message.event,
                "message": {"title": title, "body": f"{words}\n{link}"},
                "link": link,
            }
            command, text = list(self.command), json.dumps(lead | more | {"incidents": incidents}) + "\n"
        try:
            done = await run_command(
                command, timeout_s=SEND_LIMIT_S, environment=environment_without_secrets(), text=text
            )
        except CannotStart as error:
            return SendFailure(str(error))
        if done.status is None:
            return SendFailure(f"it did not finish within {format_duration(SEND_LIMIT_S)}")
        if done.status == 0:
            return None
        # A command's own output may hold a secret that soakd does not know.
        said = one_line(done.output) if self.url else ""
        is_partial = bool(self.url) and done.status == SOME_TARGETS_FAILED
        return SendFailure(said or f"it exited with status {done.status}", is_partial)


def destinations(config: Config) -> list[Destination]:
    found, seen = [], Counter[str]()
    for url in config.notify.read_urls():
        seen[scheme := url.partition(":")[0].lower()] += 1
        found.append(Destination(scheme if seen[scheme] == 1 else f"{scheme} ({seen[scheme]})", url))
    if command := config.notify.command:
        found.append(Destination("the command", command=tuple(command)))
    return found


def page_url(config: Config, bound_port: int | None = None) -> str:
    host, port = config.listen
    reachable = socket.gethostname() if host in ("0.0.0.0", "::") else host
    return config.notify.page_url or f"http://{address_text(reachable, bound_port or port)}"
