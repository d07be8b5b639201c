"""The same small job in a fresh context, again and again: if it slows, the server has aged."""

from dataclasses import replace
from functools import partial

from soakd.daemon.providers.chat import Message, Request
from soakd.daemon.workloads import words
from soakd.daemon.workloads.base import Agent, Grade, Item, Load, Round, Seeded, Workload, nonce, seeded
from soakd.daemon.workloads.grading import missed, normalize, passed
from soakd.storage.traits import Traits

POOL_SIZE = 8
_THINGS = 7
_MAX_TOKENS = 48
_SYSTEM = (
    "Request {nonce}. You copy text. Reply with the text that you are given, word for word, and nothing else."
)


def packing_list(seed: int, number: int) -> list[str]:
    chance = seeded("canary", seed, number)
    pairs = zip(chance.sample(words.COLOURS, _THINGS), chance.sample(words.THINGS, _THINGS), strict=True)
    return [f"{colour} {thing}" for colour, thing in pairs]


def sentence(things: list[str]) -> str:
    return f"We packed the {', the '.join(things[:-1])} and the {things[-1]}."


def copy_request(seed: int, number: int) -> Request:
    system = _SYSTEM.format(nonce=(fresh := nonce()))
    example, text = (sentence(packing_list(seed, n)) for n in (-1, number))
    messages = [
        Message("system", system),
        Message("user", f"Copy this text: {example}"),
        Message("assistant", example),
        Message("user", f"Copy this text: {text}"),
    ]
    return Request(messages, _MAX_TOKENS, uncached=True, nonce=fresh, comes_again=True)


def grade(text: str, things: list[str]) -> Grade:
    rest = normalize(text)
    for thing in things:
        _, found, rest = rest.partition(thing)
        if not found:
            return missed(text, f'"{thing}" is missing from the copy, or out of order.', sentence(things))
    return passed("The copy has every item, in order.", sentence(things))


class CanaryOptions(Seeded):
    #: Whether to run the `hit` arm.
    repeat: bool = True


class Canary(Workload[CanaryOptions]):
    Options = CanaryOptions
    version = 1
    traits = Traits(control=True, cache_hit_arm="hit")
    escalates = False
    urgent = True

    def load(self) -> Load:
        arms = 2 if self.options.repeat else 1
        return Load(tasks=arms, prompt_tokens=170, output_tokens=30 * arms, cached_tokens=170 * (arms - 1))

    async def play(self, round: Round) -> None:
        number = round.number % POOL_SIZE
        async with round.back_to_back():
            request = copy_request(self.options.seed, number)
            result = await round.attempt(self._item(number, "miss", request))
            if result.cold and result.outcome not in ("error", "skipped"):
                request = copy_request(self.options.seed, number)
                result = await round.attempt(self._item(number, "miss", request))
            if self.options.repeat and result.outcome not in ("error", "skipped"):
                await round.attempt(self._item(number, "hit", replace(request, uncached=False)))

    def _item(self, number: int, arm: str, request: Request) -> Item:
        things = packing_list(self.options.seed, number)
        return Item(
            f"copy-{self.options.seed}-{number}", partial(_attempt, request, things), level=1, arm=arm
        )


async def _attempt(request: Request, things: list[str], agent: Agent) -> Grade:
    return grade((await agent.ask(request)).text, things)
