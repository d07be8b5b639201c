"""A round on a tier that is an agent with a memory of its own. Facts are told to it as messages."""

import time
from dataclasses import replace

from soakd.daemon.providers.chat import Message, Request
from soakd.daemon.workloads.base import Agent, Grade, Item, Round, Ungraded, seeded
from soakd.daemon.workloads.recall.facts import EPISODES, MOST_BATCHES
from soakd.daemon.workloads.recall.journal import Told
from soakd.daemon.workloads.recall.memory import Memory
from soakd.daemon.workloads.recall.namespaces import require_apart_in_agent
from soakd.daemon.workloads.recall.questions import MAX_TOKENS, question
from soakd.daemon.workloads.recall.reading import control
from soakd.daemon.workloads.recall.rota import Rota


async def play(memory: Memory, rota: Rota, round: Round) -> None:
    seed, user, tier = memory.options.seed, memory.options.namespace, round.tier_name
    untold = await memory.untold(round)
    chance = seeded("sitting", seed, round.number)
    ages = await memory.one_of_each_age(chance.random())
    # What is told in this task is the youngest age there is.
    told = chance.choice([*ages, *([Told(untold[-1], time.time())] if untold else [])])
    asked = question(seed, rota.form(round.number), told.batch)

    async def tell_and_ask(agent: Agent) -> Grade:
        if agent.tier_name != tier:
            raise Ungraded("skipped", "not_told", f'Only {tier} was told these facts. Use route = "each".')
        await require_apart_in_agent(memory, agent)
        if batches := {number: memory.texts(number) for number in untold}:
            facts = "\n".join(text for texts in batches.values() for text in texts)
            await agent.ask(Request([Message("user", f"Remember these notes:\n{facts}")], 256, user=user))
            await memory.note(batches)
        row = rota.row("reader", asked, told, await memory.extent())
        agent.notes.records.append(replace(row, task_id=agent.task_id))
        text = f"{asked.text} Answer in one short sentence. If you were never told, say that you do not know."
        return asked.grade((await agent.ask(Request([Message("user", text)], MAX_TOKENS, user=user))).text)

    await round.attempt(Item(asked.name, tell_and_ask, level=asked.level, arm="reader"))
    if rota.has_control(round.number):
        # The agent may remember a control's facts, so they are ones that it is never asked to recall.
        spare = MOST_BATCHES + 1 + round.number % (EPISODES - MOST_BATCHES - 2)
        unseen = question(seed, rota.form(round.number), spare)
        await round.attempt(replace(control(unseen, rota.row("control", unseen, None, None)), user=user).item)
