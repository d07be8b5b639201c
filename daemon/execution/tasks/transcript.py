"""The text of one task, as `soakd trace` shows it."""

from dataclasses import replace

from soakd.daemon.providers.chat import Reply, Request
from soakd.storage.records import Passage


class Transcript:
    def __init__(self, task_id: int) -> None:
        self.passages: list[Passage] = []
        self._task_id = task_id
        self._last_request: Request | None = None

    def add(self, role: str, text: str, call: int | None = None) -> None:
        self.passages.append(Passage(task_id=self._task_id, call=call, role=role, text=text))

    def add_request(self, request: Request, call: int) -> None:
        """A later call of a loop resends the earlier ones: only what is new is kept."""
        earlier = self._last_request
        known = len(earlier.messages) if earlier else 0
        continues = earlier and list(request.messages[:known]) == list(earlier.messages)
        if request.tools and not (earlier and earlier.tools == request.tools):
            self.add("tools", request.tools_text(), call)
        for message in request.messages[known if continues else 0 :]:
            if not continues or message.role != "assistant":
                self.add(message.role, message.as_text(), call)
        self._last_request = replace(request, messages=list(request.messages))

    def add_reply(self, reply: Reply, call: int | None) -> None:
        if reply.reasoning:
            self.add("reasoning", reply.reasoning, call)
        if reply.text or reply.tool_calls or not reply.error:
            self.add("reply", reply.as_message().as_text(), call)
