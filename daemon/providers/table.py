"""The APIs that a tier can speak, and the traits of each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from soakd.daemon.providers import addresses, ollama, openai
from soakd.daemon.providers.anthropic import Anthropic
from soakd.daemon.providers.dialect import Dialect
from soakd.daemon.providers.servers.base import ServerKind
from soakd.daemon.providers.servers.llama_server import CACHE_VARIABLE, LlamaServer
from soakd.daemon.providers.servers.ollama import HOST_VARIABLE, OllamaServer, keep_alive_s
from soakd.daemon.providers.servers.table import KINDS


@dataclass(frozen=True)
class EmbeddingRoute:
    path: str
    vectors: Callable[[Any], list[list[float]]]  # from the reply


@dataclass(frozen=True, kw_only=True)
class Api:
    dialect: Dialect
    servers: tuple[type[ServerKind], ...] = ()  # that may be behind it, the likeliest first
    usual_url: str = "127.0.0.1"
    url_variable: str | None = None  # the environment variable that replaces `usual_url`
    usual_port: int | None = None
    versioned: bool = True  # its paths start below /v1
    own_keys: tuple[str, ...] = ()  # of a tier, which no other API takes
    has_logprobs: bool = True  # a request can ask for them
    names_a_user: bool = True  # a request can say whose conversation it is
    sets_window: bool = False  # a request sets the context window
    embedded: bool = False  # soakd runs the server itself
    spoken_as: str | None = None  # the API's name for another client
    keep_alive_s: Callable[[str | int | None], float] | None = None  # where an idle model is unloaded
    cache_setting: str = "--cache-ram 512"  # what caps the prompt cache
    embeddings: EmbeddingRoute | None = None

    def base_url(self, text: str) -> str:
        return addresses.base_url(text, usual_port=self.usual_port, versioned=self.versioned)


APIS = {
    "ollama": Api(
        dialect=ollama.Ollama(),
        servers=(OllamaServer,),
        url_variable=HOST_VARIABLE,
        usual_port=OllamaServer.usual_port,
        versioned=False,
        own_keys=("keep_alive", "think"),
        names_a_user=False,
        sets_window=True,
        keep_alive_s=keep_alive_s,
        cache_setting=f"{CACHE_VARIABLE}=512 in Ollama's environment",
        embeddings=EmbeddingRoute("/api/embed", ollama.vectors),
    ),
    "openai": Api(
        dialect=openai.OpenAI(),
        servers=KINDS,
        usual_url="https://api.openai.com/v1",
        own_keys=("max_tokens_field", "endpoint"),
        embeddings=EmbeddingRoute("/embeddings", openai.vectors),
    ),
    "anthropic": Api(dialect=Anthropic(), usual_url="https://api.anthropic.com/v1", has_logprobs=False),
    "embedded": Api(
        dialect=openai.OpenAI(),
        servers=(LlamaServer,),
        own_keys=("threads", "parallel", "prompt_cache"),
        embedded=True,
        spoken_as="openai",
        cache_setting="`prompt_cache`",
    ),
}
