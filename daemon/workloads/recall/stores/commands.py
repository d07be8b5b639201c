"""The user's own store, behind commands. The memory or the query is on standard input, and in `{text}`."""

import re
import shutil
from dataclasses import dataclass

from soakd.daemon.sandbox.commands import CannotStart, run_command
from soakd.daemon.secrets import environment_without_secrets
from soakd.daemon.terminal import one_line
from soakd.daemon.units import MIB
from soakd.daemon.workloads.recall.options import RecallOptions
from soakd.daemon.workloads.recall.stores.base import Memories, StoreError

MARK = "[soakd]"  # ends every fact told to a user's store, for `forget` to find
_MOST_OUTPUT_BYTES = MIB // 4


@dataclass(frozen=True)
class Commands:
    options: RecallOptions

    async def remember(self, memories: Memories) -> None:
        for _, text in memories:
            await self._run(self.options.remember, text)

    async def search(self, query: str, limit: int) -> list[str]:
        """All that the command prints, as the user's agent would get it."""
        return [line for line in (await self._run(self.options.search, query)).splitlines() if line.strip()]

    async def forget(self) -> None:
        await self._run(self.options.forget, MARK)

    async def _run(self, command: list[str] | None, text: str) -> str:
        assert command
        values = {"text": text, "namespace": self.options.namespace or ""}
        arguments = [re.sub(r"\{(text|namespace)\}", lambda name: values[name[1]], part) for part in command]
        environment = environment_without_secrets() | {"SOAKD_NAMESPACE": values["namespace"]}
        try:
            done = await run_command(
                arguments,
                timeout_s=self.options.timeout,
                environment=environment,
                text=text,
                kept_bytes=_MOST_OUTPUT_BYTES,
            )
        except CannotStart as error:
            raise StoreError(str(error)) from None
        if done.status is None:
            raise TimeoutError
        if done.status:
            raise StoreError(
                f"its command ended with status {done.status}. {one_line(done.errors[-200:], 200)}"
            )
        if len(done.output.encode()) >= _MOST_OUTPUT_BYTES:
            raise StoreError("its command printed more than the limit of 256 KiB.")
        return done.output


def missing_program(options: RecallOptions) -> str | None:
    for key in ("remember", "search", "forget"):
        if (command := getattr(options, key)) and not shutil.which(command[0]):
            return f"{key}: there is no program {command[0]!r}."
    return None
