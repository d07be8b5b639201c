"""Each round is one more turn, on each tier's own conversation."""

import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import anyio
from pydantic import Field

from soakd.daemon.providers.chat import Request
from soakd.daemon.support.fields import AnyCase
from soakd.daemon.support.secrets import scrub
from soakd.daemon.workloads import grading
from soakd.daemon.workloads.base import (
    TOKENS_PER_ESTIMATE,
    Agent,
    Grade,
    Item,
    Levelled,
    Load,
    Round,
    Ungraded,
    Workload,
    require_room,
)
from soakd.daemon.workloads.conversation.history import Dialogue, Turn
from soakd.daemon.workloads.conversation.script import Script, TurnQuestion
from soakd.storage.records import ConversationTurn
from soakd.storage.traits import Traits

_MAX_TOKENS = 48
_TURN_TOKENS = 140
_TOO_LONG = ("truncated", "context_overflow")
_AFTER_COMPACTION = 0.75  # of the limit, at most; or the next turn would compact again


class ConversationOptions(Levelled):
    #: `drop_oldest` drops the older half. `clear_tool_results` empties all but the last two. `summary` has
    #: the tier list the facts of all but the last two turns. `none` starts a new conversation.
    compaction: Annotated[Literal["drop_oldest", "clear_tool_results", "summary", "none"], AnyCase] = (
        "drop_oldest"
    )
    #: The tokens near which it is compacted, unless the window is smaller. Levels 4 and 5 need far more.
    max_context: Annotated[int, Field(ge=800, le=10**7)] = 2000


class Conversation(Workload[ConversationOptions]):
    Options = ConversationOptions
    version = 1
    grader_version = grading.VERSION
    traits = Traits(growing_prompts=True, conversation=True)
    escalates = False
    keeps_state = True

    def load(self) -> Load:
        # Other tasks come between two turns, so most servers read the whole conversation again.
        return Load(tasks=1, prompt_tokens=0.75 * min(self.options.max_context, 4000), output_tokens=25)

    async def play(self, round: Round) -> None:
        seed = self.options.seed
        path = self.place.folder / f"{round.tier_name}-{seed}.json"
        history = await anyio.to_thread.run_sync(Dialogue.read, path)
        if (turn := history.next_turn) < (expected := round.expected_count(path.name)):
            loss = f"{path} is missing or damaged: it had {expected:,} turns, and has {turn:,}."
            await round.note_count(path.name, turn, loss)
        level, lap = self.options.pick(turn)[0], turn // len(self.options.levels)
        question = Script(seed).question(turn, history.first_turn, level, lap)
        name = f"turn-{seed}-{turn}" + (f"-from-{history.first_turn}" if history.first_turn else "")
        await round.attempt(Item(name, partial(self._attempt, history, path, question), level=level))
        await round.note_count(path.name, (await anyio.to_thread.run_sync(Dialogue.read, path)).next_turn)

    async def _attempt(self, history: Dialogue, path: Path, question: TurnQuestion, agent: Agent) -> Grade:
        script, number = Script(self.options.seed), history.next_turn
        turn = Turn(note=script.note(number), tool_result=script.tool_result(number), question=question.text)
        request = Request([*history.messages(), turn.message], _MAX_TOKENS)
        agent.notes.records.append(row := _row(history, question, agent.task_id))
        agent.notes.detail |= {"question": question.form, "after_compaction": history.compactions > 0}
        try:
            await require_room(agent, request)
            reply = await agent.ask(request)
        except Ungraded as ungraded:
            if ungraded.grade.reason in _TOO_LONG:  # or it would never fit again
                self._cut(history)
                await anyio.to_thread.run_sync(history.write, path)
            raise
        row.context_tokens = reply.prompt_tokens
        turn.reply = scrub(reply.text.strip()) or "(no reply)"
        history.turns.append(turn)
        history.next_turn += 1
        await self._compact(history, agent)
        await anyio.to_thread.run_sync(history.write, path)
        grade = question.grade(_without_news(reply.text, turn, question))
        if grade.outcome == "fail" and not _holds_evidence(request, question):
            return Grade("fail", "compacted_away", "Compaction had removed the fact.", grade.expected)
        return grade

    def _cut(self, history: Dialogue) -> None:
        if self.options.compaction == "none":
            history.begin_again()
        else:
            history.drop_oldest()
            history.count_compaction()

    async def _compact(self, history: Dialogue, agent: Agent) -> None:
        """By soakd's own count of tokens, so that every tier is compacted at the same turns."""
        limit = min(self.options.max_context, await agent.context_tokens()) - 2 * _TURN_TOKENS
        if _tokens(history) <= limit:
            return
        if self.options.compaction == "clear_tool_results":
            history.clear_tool_results()
        elif self.options.compaction == "summary" and (request := history.observation_request()):
            with suppress(Ungraded):  # the turn has its answer, and the failed call is on record
                history.observe(scrub((await agent.ask(request)).text))
        if _tokens(history) > _AFTER_COMPACTION * limit:
            self._cut(history)
        else:
            history.count_compaction()


def _holds_evidence(request: Request, question: TurnQuestion) -> bool:
    """By the owner's name, since a summary may word the rest in its own way."""
    lines = [line for m in request.messages if m.role == "user" for line in m.content.splitlines()]
    return all(
        any(whose.partition("'")[0] in line and str(code) in line for line in lines)
        for whose, code in question.evidence.items()
    )


def _without_news(reply: str, turn: Turn, question: TurnQuestion) -> str:
    """A reply may acknowledge what this turn told, and that is no second answer."""
    news = set(re.findall(r"\d{4}", turn.told)) - set(map(str, question.evidence.values()))
    return re.sub(r"\b\d{4}\b", lambda code: "that" if code[0] in news else code[0], reply)


def _tokens(history: Dialogue) -> float:
    return TOKENS_PER_ESTIMATE * Request(history.messages(), 0).estimated_tokens()


def _row(history: Dialogue, question: TurnQuestion, task_id: int) -> ConversationTurn:
    return ConversationTurn(
        task_id=task_id,
        conversation=history.conversation,
        turn=history.next_turn - history.first_turn + 1,
        kind="rule" if question.form == "rule" else "fact",
        compactions=history.compactions,
        turns_since_compaction=None
        if history.compacted_at is None
        else history.next_turn - history.compacted_at,
        fact_age_turns=question.age_turns,
    )
