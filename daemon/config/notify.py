"""The `[notify]` table. Its URLs are secrets, so no message about them repeats one."""

import re
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, StringConstraints, field_validator, model_validator

from soakd.common.errors import SoakdError
from soakd.common.units import MINUTE
from soakd.daemon.config.cron import mean_interval_s
from soakd.daemon.support.fields import Arguments, Duration, OneOrMore, Section, mistake_at
from soakd.daemon.support.secrets import read_secret, register

_URL = re.compile(r"[A-Za-z][A-Za-z0-9]{1,30}://[^\r\n\0]*")
_BETWEEN_URLS = re.compile(r"[\s,]+(?=[A-Za-z][A-Za-z0-9]*://)")


def _apprise_url(text: str) -> str:
    if not _URL.fullmatch(text):
        raise ValueError('should be an Apprise URL, such as "ntfy://my-topic"')
    if text.lower().startswith("http://"):
        raise ValueError("for a plain webhook, write json:// in place of http://, or jsons:// for https://")
    return text


def _web_url(text: str) -> str:
    try:
        parts = urlsplit(text)
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or not text.isprintable():
        raise ValueError("should be a URL that starts with http:// or https://")
    return text


_Trimmed = Annotated[str, StringConstraints(strip_whitespace=True)]
_WebUrl = Annotated[_Trimmed, AfterValidator(_web_url)]
_Variable = Annotated[_Trimmed, StringConstraints(pattern=r"^[A-Za-z_]\w*$", max_length=100)]


class NotifyConfig(Section):
    #: Apprise URLs. A plain webhook is `json://HOST/PATH`.
    urls: OneOrMore[Annotated[_Trimmed, AfterValidator(_apprise_url)]] | None = Field(
        default=None, repr=False
    )
    #: A variable or a systemd credential that holds more, between spaces or commas.
    urls_env: _Variable | None = None
    #: A program that gets each message as a line of JSON on its input.
    command: Arguments | None = None
    #: Called with POST (or else GET) while soakd makes progress, so that a service such as Healthchecks can
    #: tell you when it stops.
    heartbeat_url: _WebUrl | None = Field(default=None, repr=False)
    #: A variable or a credential that holds that URL.
    heartbeat_url_env: _Variable | None = None
    #: How often it is called.
    heartbeat_every: Duration = MINUTE
    #: A cron line for a summary. One that was missed is sent late, once.
    digest: str | None = None
    #: How your phone reaches the page, for links. Default: from `listen`.
    page_url: _WebUrl | None = None

    @field_validator("urls", mode="before")
    @classmethod
    def _none_if_empty(cls, urls: object) -> object:
        return urls or None

    @field_validator("digest")
    @classmethod
    def _valid_cron(cls, line: str) -> str:
        mean_interval_s(line)
        return line

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.heartbeat_url and self.heartbeat_url_env:
            raise mistake_at("heartbeat_url_env", "cannot go with `heartbeat_url`")
        if self.digest and not (self.urls or self.urls_env or self.command):
            raise mistake_at("digest", "needs `urls`, `urls_env` or `command`, to be sent to")
        return self

    @property
    def key_names(self) -> list[str]:
        return [name for name in (self.urls_env, self.heartbeat_url_env) if name]

    def read_urls(self) -> list[str]:
        urls = list(self.urls or ())
        if self.urls_env:
            try:
                urls += map(_apprise_url, _BETWEEN_URLS.split(read_secret(self.urls_env)))
            except ValueError as error:
                raise SoakdError(f"A URL in {self.urls_env}: {error}.") from None
        return list(dict.fromkeys(map(register, urls)))

    def read_heartbeat_url(self) -> str | None:
        if not self.heartbeat_url_env:
            return self.heartbeat_url and register(self.heartbeat_url)
        try:
            return _web_url(read_secret(self.heartbeat_url_env))
        except ValueError as error:
            raise SoakdError(f"{self.heartbeat_url_env} {error}.") from None
