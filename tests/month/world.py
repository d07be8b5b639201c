"""One month: the real daemon and the real gateway, among a simulated server, host, notes and owner."""

import asyncio
import json
import math
import os
import random
import signal
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import structlog

from soakd.common.units import DAY, HOUR, MINUTE
from soakd.daemon.config.plan import Plan as DaemonPlan
from soakd.daemon.gateway.process import Gateway
from soakd.daemon.runtime.gateways.children import GatewayChildren
from soakd.daemon.runtime.gateways.settings import UNITS_VARIABLE, gateway_settings
from soakd.daemon.runtime.process import Daemon
from soakd.storage.files import beside
from soakd.storage.writer import Writer
from tests.month import old_format, seams
from tests.month.conditions import Conditions
from tests.month.host import Host
from tests.month.invariants import Invariants
from tests.month.loop import Process, VirtualClock, VirtualLoop, current
from tests.month.notes import Notes
from tests.month.owner import Owner
from tests.month.servers import HOSTED_AT, HostedApi, Ollama
from tests.support.agent_months import weather

_CONFIG = Path(__file__).with_name("soakd.toml")
_TURNS_TO_TELL = 40


@dataclass
class Episode:
    """Times are seconds from the start of the month."""

    fault: object
    began_s: float
    ended_s: float = math.inf
    turns: int = 0  # of the person's, until it was told
    is_told: asyncio.Event = field(default_factory=asyncio.Event)


class _Display:
    def __init__(self, log):
        self._log = log

    def say(self, topic, message, **_):
        if topic != "impact":
            self._log(f"{topic}: {message}")

    def event(self, event):
        if event.kind not in ("visited", "giving_way", "budget_spent"):
            self._log(f"{event.kind} {event.subject}: {event.message}")

    def task(self, *_):
        pass

    download = task


class _Gateway(Gateway):
    def watch(self, request):
        """A function that tells the call's observer, for as long as this process lives."""
        observer, process = self._watch(request).observer, self.process

        def tell(news, *arguments):
            if not process.is_dead:
                process.call(getattr(observer, news), *arguments)

        return tell


class World:
    def __init__(self, plan, folder, conversations):
        self.plan, self.folder, self.database = plan, folder, folder / "soakd.db"
        self.clock, chance = VirtualClock(plan.start_ts), self.chance("conditions")
        self._conversations = conversations
        self.now = Conditions(
            clock=self.clock,
            window=chance.choice([16_384, 32_768]),
            keep_alive_s=chance.choice([HOUR, DAY, math.inf]),
            error_share=chance.uniform(0, 0.005),
            flaw_share=chance.uniform(0, 0.04),
            give_up_share=chance.uniform(0, 0.015),
            beat_s=chance.choice([30 * MINUTE, HOUR]) if plan.has_timer else math.inf,
        )
        self.host = Host(folder / "host", self.now, self.chance("host"), has_gpu=plan.has_gpu)
        self.server = Ollama(self.host, self.chance("server"), weather(self.chance("weather"), plan.days))
        self.hosted = HostedApi(self.chance("hosted"))
        self.servers = {"127.0.0.1": self.server, HOSTED_AT: self.hosted}
        self.notes = self.gateway = self.daemon = self.live = self.connection = None
        self.episodes, self.messages, self.kills_s = [], [], []
        self.analyses = self.persons_turns = 0
        self.committed = Counter()  # rows, by their type
        self.invariants = Invariants(self)
        self._power, self._sending = asyncio.Lock(), asyncio.Event()
        self._log = (folder / "log").open("w", buffering=1)

    def chance(self, purpose):
        return random.Random(f"{purpose} {self.plan.seed}")

    def log(self, line):
        print(f"day {self.clock.elapsed_s / DAY:7.4f}  {line}", file=self._log)

    def hear(self, message):
        self.messages.append((self.clock.elapsed_s, message))
        self.log(f"MESSAGE {message['event']}: {json.dumps(message['message'], ensure_ascii=False)}")
        self._sending.set()
        for episode in self.episodes[-1:]:
            if any(
                each["closed_ts"] is None and each["opened_ts"] >= self.ts(episode.began_s)
                for each in message["incidents"]
            ):
                episode.is_told.set()

    def ts(self, elapsed_s):
        return self.plan.start_ts + elapsed_s + self.clock.stepped_s

    def run(self):
        self.folder.joinpath("soakd.toml").write_text(_CONFIG.read_text())
        sums = (
            json.dumps({"prompt": f"What is {n} + {2 * n + 5}?", "expect": f"{3 * n + 5}"}) for n in range(12)
        )
        self.folder.joinpath("tasks.jsonl").write_text("\n".join(sums))
        os.environ.update({UNITS_VARIABLE: "home", "HOSTED_KEY": "simulated-key"})
        seams.install(self)
        structlog.configure(
            [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()],
            logger_factory=structlog.PrintLoggerFactory(self._log),
        )
        self.notes = Notes(self.folder / "agent/notes", self.now, self.chance("notes"))
        loop = VirtualLoop(self.clock)
        loop.set_exception_handler(lambda _, what: self.invariants.breach(f"The loop: {what}"))
        loop.run_until_complete(self._live())

    async def _until(self, elapsed_s):
        await asyncio.sleep(max(0, elapsed_s - self.clock.elapsed_s))

    async def _live(self):
        await self._boot()
        parts = (
            Owner(self, self._conversations).run(),
            self.notes.run(),
            self._faults(),
            self._upsets(),
            self._restarts(),
            self.invariants.run(),
        )
        everything = asyncio.gather(*parts)
        await asyncio.wait([everything], timeout=self.plan.days * DAY)
        if everything.done():
            everything.result()
        async with self._power:
            self.invariants.check_the_end()
            await self._stop_daemon()
            self.invariants.check_rows()

    # The processes.

    async def _boot(self):
        self.server.start()
        self._start_gateway()
        self._start_daemon()

    def _start_daemon(self):
        async def main():
            plan = DaemonPlan.load(self.folder / "soakd.toml")
            with GatewayChildren() as children, _CountingWriter(self.database, self.committed) as writer:
                current().closed_by_the_kernel.append(beside(self.database, ".lock").unlink)
                await Daemon(plan, writer, _Display(self.log), children).run(None)

        def ended(task):
            if error := task.exception():
                self.invariants.breach(f"The daemon crashed: {error!r}", error)

        self.daemon = Process(main)
        self.daemon.main.add_done_callback(ended)

    async def _stop_daemon(self):
        daemon, self.daemon = self.daemon, None
        if self.now.is_disk_full:  # what it has not stored is lost, as in a kill
            self.kills_s.append(self.clock.elapsed_s)
        if daemon and not daemon.main.done():
            daemon.signal(signal.SIGTERM)
            await asyncio.wait([daemon.main], timeout=90)
            if not daemon.main.done():
                self.invariants.breach("The daemon did not stop within systemd's 90 seconds.")
                daemon.kill()
        self.live = self.connection = None

    def _kill_daemon(self):
        self.kills_s.append(self.clock.elapsed_s)
        self.daemon.kill()
        self.daemon = self.live = self.connection = None

    def _start_gateway(self):
        if not self.gateway and not self.now.is_gateway_down:
            config = DaemonPlan.load(self.folder / "soakd.toml").config
            self.gateway = gateway = _Gateway(gateway_settings(config, "home"))

            async def main():
                await asyncio.gather(gateway.link.run(), gateway.show_life())

            gateway.process = Process(main)

    async def _stop_gateway(self, *, cleanly):
        if gateway := self.gateway:
            self.gateway = None
            if cleanly and gateway.link.waiting_rows:
                gateway.link.save()
            gateway.process.kill()

    # What should not matter.

    async def _upsets(self):
        chance = self.chance("upsets")
        for at_s, name in self.plan.upsets:
            await self._until(at_s)
            if (
                name == "kill" and chance.random() < 0.5
            ):  # between sending a message and storing that, if one is sent
                self._sending.clear()
                await asyncio.wait([asyncio.ensure_future(self._sending.wait())], timeout=DAY)
            async with self._power:
                self.log(f"UPSET {name}")
                await self._upset(name, chance)

    async def _upset(self, name, chance):
        if name == "clock step":
            self.clock.stepped_s += chance.choice([-1, 1]) * math.exp(
                chance.uniform(math.log(3), math.log(HOUR))
            )
            return
        if name in ("kill", "power cut"):
            self._kill_daemon()
        else:
            await self._stop_daemon()
        self.invariants.check_rows()
        self.invariants.let_go()
        if name == "upgrade":
            old_format.rewrite(self.database)
            self.persons_turns = 0  # that format knows no turns
        if name in ("reboot", "power cut"):
            await self._stop_gateway(cleanly=name == "reboot")
            self.server.stop()
            self.host.boots += 1
        await asyncio.sleep(
            chance.uniform(MINUTE, 4 * HOUR) if name == "power cut" else chance.uniform(5, 90)
        )
        await self._boot()
        await asyncio.sleep(MINUTE)

    # The faults.

    async def _faults(self):
        chance = self.chance("faults")
        for at_s, fault in self.plan.faults:
            await self._until(at_s)
            while fault.needs == "person" and self.persons_turns < _TURNS_TO_TELL:  # else it has no baseline
                await asyncio.sleep(HOUR)
            healthy = {name: getattr(self.now, name) for name in fault.changes}
            changes = {
                name: chance.uniform(*x) if isinstance(x, tuple) else x for name, x in fault.changes.items()
            }
            await self._change(f"FAULT {fault.name}", changes, restarts=fault.restarts)
            self.episodes.append(episode := Episode(fault, self.clock.elapsed_s))
            await self._wait_to_be_told(episode)
            await asyncio.sleep(chance.uniform(1, 8) * HOUR)
            await self._change("MENDED", healthy, restarts=fault.is_servers)
            episode.ended_s = self.clock.elapsed_s
            await self._let_it_close()

    async def _let_it_close(self):
        """Else the next fault could join its incident, and be told by no message of its own."""
        for _ in range(48):
            if not self.live or self.live.health().open:
                await asyncio.sleep(HOUR)

    async def _wait_to_be_told(self, episode):
        """A fault that only shows in use lasts until it has been met often enough."""
        fault, turns_before = episode.fault, self.persons_turns
        while not episode.is_told.is_set():
            await asyncio.sleep(10 * MINUTE)
            episode.turns = self.persons_turns - turns_before
            was_met = fault.needs != "person" or episode.turns >= _TURNS_TO_TELL
            if was_met and self.clock.elapsed_s - episode.began_s >= fault.lasts_s:
                return

    async def _change(self, what, changes, *, restarts):
        async with self._power:
            self.log(f"{what}: {changes}")
            vars(self.now).update(changes, changed_at=self.clock.now)
            self.host.follow_conditions()
            self.limit_the_disk()
            if restarts:
                await self._restart_server()
            if self.now.is_gateway_down:
                await self._stop_gateway(cleanly=False)
            self._start_gateway()

    async def _restart_server(self):
        self.server.stop()
        await asyncio.sleep(3)
        self.server.start()

    async def _restarts(self):
        while True:
            await asyncio.sleep(5 * MINUTE)
            if self.server.uptime_s >= self.now.restarts_every_s:
                async with self._power:
                    await self._restart_server()

    def limit_the_disk(self):
        if self.connection:
            self.connection.execute(f"PRAGMA max_page_count = {1 if self.now.is_disk_full else 2**30}")


class _CountingWriter(Writer):
    def __init__(self, path, committed):
        super().__init__(path)
        self._committed = committed

    def write(self, records):
        super().write(records)
        self._committed.update(map(type, records))
