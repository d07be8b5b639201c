"""The APIs that a tier can speak."""

from soakd.daemon.providers.anthropic import Anthropic
from soakd.daemon.providers.dialect import Dialect
from soakd.daemon.providers.ollama import Ollama
from soakd.daemon.providers.openai import OpenAI

DIALECTS: dict[str, Dialect] = {
    "ollama": Ollama(),
    "openai": OpenAI(),
    "anthropic": Anthropic(),
    "embedded": OpenAI(),
}
