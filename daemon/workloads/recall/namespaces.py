"""Checks that a store keeps its `namespace` apart: one fact is told, and looked for from another."""

from pathlib import Path
from tempfile import TemporaryDirectory

from soakd.daemon.providers.chat import Message, Request
from soakd.daemon.workloads.base import Agent, Round
from soakd.daemon.workloads.recall.memory import Memory, StoreFault, store_faults
from soakd.daemon.workloads.recall.questions import MAX_TOKENS, question
from soakd.daemon.workloads.recall.stores.base import MARK

_APART = "namespace-is-apart"
_NOT_YET = "The store does not find its first fact yet, so its namespace is checked in the next round."


def _is_due(memory: Memory) -> bool:
    options = memory.options
    return options.users_own and bool(options.namespace) and not (memory.folder / _APART).exists()


def _other(memory: Memory) -> str:
    return f"{memory.options.namespace}-other"


def _leak(memory: Memory) -> StoreFault:
    explanation = (
        f"The store does not keep the namespace {memory.options.namespace} apart: a fact told there was "
        "found from another. soakd tells it no more. Mend the store, or give `forget` and no `namespace`."
    )
    return StoreFault("store_error", explanation, "namespace_shared")


async def _finds(memory: Memory, round: Round, trial: tuple[int, str]) -> bool:
    """A fact of the user's own is searched for by its words."""
    is_own, asked = trial[0] < 0, question(memory.options.seed, "plain", 0)
    fact = trial[1].removesuffix(f" {MARK}")
    await memory.start(round)
    async with memory.lease(round, memory.options.timeout):
        found = await memory.search(fact if is_own else asked.text, memory.options.memories)
    return any(trial[1] in each for each in found) if is_own else asked.position_in(found) is not None


async def require_apart_in_store(memory: Memory, round: Round) -> None:
    if not _is_due(memory):
        return
    options, trial = memory.options, memory.trial
    if is_first := not memory.trial_mark.exists():
        async with memory.lease(round, options.timeout):
            with store_faults(options.timeout):
                await memory.store.remember([trial])
                memory.trial_mark.touch()
    if not await _finds(memory, round, trial):  # so a miss from elsewhere would prove nothing
        if is_first:
            raise StoreFault("store_error", _NOT_YET)
        return  # an index may wait for more facts
    with TemporaryDirectory(dir=memory.folder) as scratch:
        outsider = Memory(
            options.model_copy(update={"namespace": _other(memory)}), Path(scratch), memory.schedule
        )
        try:
            is_shared = await _finds(outsider, round, trial)
        except StoreFault as fault:
            if fault.error != "store_error":
                raise
            is_shared = False  # it refuses a namespace that it does not know, unless it fails in ours too
        finally:
            await outsider.store.stop()
    if is_shared:
        raise _leak(memory)
    if await _finds(memory, round, trial):
        (memory.folder / _APART).touch()


async def require_apart_in_agent(memory: Memory, agent: Agent) -> None:
    if not _is_due(memory):
        return
    (_, fact), asked = memory.trial, question(memory.options.seed, "plain", 0)
    if not memory.trial_mark.exists():
        told = [Message("user", f"Remember these notes:\n{fact}")]
        await agent.ask(Request(told, 256, user=memory.options.namespace))
        memory.trial_mark.touch()
    reply = await agent.ask(Request([Message("user", asked.text)], MAX_TOKENS, user=_other(memory)))
    if asked.grade(reply.text).outcome == "pass":
        raise _leak(memory)
    (memory.folder / _APART).touch()
