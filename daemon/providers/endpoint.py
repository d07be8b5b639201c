"""The keys that name a model behind an API, shared by tiers and embedders."""

import os
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from soakd.daemon.providers import addresses
from soakd.daemon.providers.dialect import Target
from soakd.daemon.providers.table import APIS
from soakd.daemon.support.fields import Section, mistake_at, plain_key, suggestion
from soakd.daemon.support.secrets import read_key

_USUAL_KEYS = {"api.openai.com": "OPENAI_API_KEY", "api.anthropic.com": "ANTHROPIC_API_KEY"}


class Endpoint(Section):
    #: `ollama`, `openai` (also for most other servers), `anthropic` or `embedded`.
    api: str
    #: As the server names it.
    model: Annotated[str, Field(min_length=1, max_length=500)]
    #: Default: the API's usual address, or `$OLLAMA_HOST`. A private address bypasses any proxy.
    url: str = ""
    #: The name of a variable or a systemd credential. Default, on those vendors' hosts only: `OPENAI_API_KEY`
    #: or `ANTHROPIC_API_KEY`.
    api_key_env: str | None = None

    @field_validator("api")
    @classmethod
    def _known_api(cls, api: str) -> str:
        if plain_key(api) not in APIS:
            hint = 'llama-server, LM Studio and vLLM speak "openai".'
            raise ValueError(f"{api!r} is not known. {suggestion(api, APIS)} {hint}")
        return plain_key(api)

    @field_validator("api_key_env")
    @classmethod
    def _a_name(cls, name: str) -> str:
        name = name.removeprefix("$")
        if not name.isidentifier() or (len(name) > 30 and not name.isupper()):
            raise ValueError(
                "is the name of an environment variable, such as OPENAI_API_KEY, and not the key"
            )
        return name

    @model_validator(mode="after")
    def _valid_url(self) -> Self:
        if self.embedded and self.url:
            raise mistake_at("url", "an embedded tier has none: remove it")
        try:
            _ = self.base_url
        except ValueError as error:
            source = f"{APIS[self.api].url_variable} " if self.url_from_environment else ""
            raise mistake_at("url", f"{source}{error}") from None
        return self

    @property
    def embedded(self) -> bool:
        return APIS[self.api].embedded

    @property
    def url_from_environment(self) -> str:
        variable = APIS[self.api].url_variable
        return os.environ.get(variable, "").strip() if variable and not self.url else ""

    @property
    def base_url(self) -> str:
        api = APIS[self.api]
        return api.base_url(self.url or self.url_from_environment or api.usual_url)

    @property
    def host(self) -> str:
        return urlsplit(self.base_url).hostname or ""

    @property
    def private(self) -> bool:
        return addresses.is_private(self.host)

    @property
    def key_name(self) -> str | None:
        return self.api_key_env or _USUAL_KEYS.get(self.host)

    def target(self) -> Target:
        return Target(
            self.base_url, self.model, read_key(self.key_name) if self.key_name else None, self.private
        )
