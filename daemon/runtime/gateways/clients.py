"""Names for agents that have only their SDK's User-Agent. The sizes of their tools tell them apart."""

import re

from soakd.daemon.gateway.seen_call import SeenCall
from soakd.storage.records import Json

_SDK = re.compile(r"(?i)(async)?(openai|anthropic)\b|ollama|python|node|undici|axios|go-http|litellm|ai-sdk")
_MOST_FOR_ONE_SDK, _MOST_SDKS, _MOST_CONVERSATIONS = 8, 16, 1024
_ALIKE = 0.4  # of the sizes that either has


class ClientNames:
    def __init__(self, saved: Json) -> None:
        self.known: dict[str, list[list[int]]] = {sdk: list(agents) for sdk, agents in saved.items()}
        self._of_conversations: dict[int, str] = {}

    def name(self, call: SeenCall) -> None:
        """The first agent keeps the SDK's name, and the next is "OpenAI/Python #2"."""
        if not call.client or not _SDK.match(call.client) or call.conversation is None:
            return
        name = self._of_conversations.pop(call.conversation, None) or self._by_tools(
            call.client, call.tool_sizes
        )
        call.client = self._of_conversations[call.conversation] = name
        if len(self._of_conversations) > _MOST_CONVERSATIONS:
            del self._of_conversations[next(iter(self._of_conversations))]

    def _by_tools(self, sdk: str, sizes: list[int] | None) -> str:
        if not sizes or (sdk not in self.known and len(self.known) >= _MOST_SDKS):
            return sdk
        agents = self.known.setdefault(sdk, [])
        likeness = [len({*sizes} & {*other}) / len({*sizes, *other}) for other in agents]
        if max(likeness, default=0) < _ALIKE and len(agents) < _MOST_FOR_ONE_SDK:
            agents.append(sizes)
            likeness.append(1)
        agents[place := likeness.index(max(likeness))] = sizes
        return f"{sdk} #{place + 1}" if place else sdk
