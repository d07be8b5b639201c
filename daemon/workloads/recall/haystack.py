"""No store: one fact at a set place in a prompt of a set size."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from soakd.daemon.providers.chat import Message, Request, estimate_tokens
from soakd.daemon.workloads import canary, words
from soakd.daemon.workloads.base import TOKENS_PER_ESTIMATE, Agent, Grade, Item, nonce, require_room, seeded
from soakd.daemon.workloads.recall.facts import EPISODES, Episode
from soakd.daemon.workloads.recall.options import RecallOptions
from soakd.daemon.workloads.recall.questions import Question, question

_REASONS = ("too damp", "too small", "too far away", "already taken", "too costly", "not safe enough")
_FRAME_TOKENS = 90  # the instructions and the question
SUSTAINED_TOKENS = 48


def _notes(seed: int, number: int) -> Iterator[str]:
    for step in count(1):
        other = Episode(seed, number + 1 + step % (EPISODES - 1))
        yield from (other.kept.sentence, other.first_trip.sentence, other.bought.sentence)


def _deliberations(it: Episode) -> Iterator[str]:
    chance = seeded("report", it.person, it.thing)
    while True:
        if (locker := chance.randrange(1000, 10_000)) != it.locker:
            proposer, reason = chance.choice(words.NAMES), chance.choice(_REASONS)
            yield f"{proposer} proposed locker {locker} for the {it.thing}, which proved {reason}."


def haystack(options: RecallOptions, number: int) -> tuple[Question, list[str]]:
    it, asked = Episode(options.seed, number), question(options.seed, "plain", number)
    report = options.document == "report"
    filler = _deliberations(it) if report else _notes(options.seed, number)
    lines, room = [], float(options.context - _FRAME_TOKENS)
    while room > 0:
        lines.append(line := next(filler))
        room -= TOKENS_PER_ESTIMATE * estimate_tokens(line)
    lines.insert(round(options.position * len(lines)), f"{'Conclusion: ' * report}{it.kept.sentence}")
    return asked, lines


def item(options: RecallOptions, number: int) -> Item:
    async def attempt(agent: Agent) -> Grade:
        asked, lines = haystack(options, number)
        system, user = (request := asked.request(lines)).messages
        messages = [replace(system, content=f"Request {nonce()}. {system.content}"), user]
        request = replace(request, messages=messages, uncached=True)
        await require_room(agent, replace(request, max_tokens=request.max_tokens + 2 * SUSTAINED_TOKENS))
        reply = await agent.ask(request)
        if options.sustain:
            # An answer is too short to time decoding by, so a longer reply follows at the same depth.
            text = canary.sentence(canary.packing_list(options.seed, number))
            longer = [*messages, reply.as_message(), Message("user", f"Copy this text: {text}")]
            await agent.ask(Request(longer, SUSTAINED_TOKENS))
        return asked.grade(reply.text)

    return Item(f"{options.document}-{options.seed}-{number}", attempt, level=1, arm="control")
