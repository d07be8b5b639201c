"""Runs the outboxes, the digest and the heartbeat of the config in force."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Literal

import anyio

from soakd.daemon.config import Config
from soakd.daemon.config.cron import cron_trigger
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.runtime.messages import heartbeat
from soakd.daemon.runtime.messages.destinations import SendFailure, destinations, page_url
from soakd.daemon.runtime.messages.outbox import DeliveryRecord, Outbox, Situation, post_notice
from soakd.daemon.runtime.monitor.decisions import Decisions
from soakd.daemon.runtime.monitor.health_monitor import HealthMonitor, check_interval_s
from soakd.daemon.runtime.periodic import every
from soakd.daemon.support.concurrency import task_group
from soakd.exporters.messages import wording
from soakd.health.caveats import DESTINATION_PREFIX
from soakd.health.snapshot import Snapshot, summary_snapshot
from soakd.health.tracker import FACT, active
from soakd.storage.connection import reading
from soakd.storage.records import State

_DIGEST_KEY, _HEARTBEAT = "digest", "heartbeat"
_DIGEST_CHECK_S = 30
_AFTER_AN_ERROR_S = 60


class Messages:
    def __init__(
        self,
        config: Config,
        recorder: Recorder,
        monitor: HealthMonitor,
        decisions: Decisions,
        *,
        is_moving: Callable[[], bool],
        bound_port: Callable[[], int | None],
    ) -> None:
        self._config, self._recorder, self._monitor = config, recorder, monitor
        self._decisions, self._is_moving = decisions, is_moving
        self._heartbeat_url, wanted = config.notify.read_heartbeat_url(), destinations(config)
        kept = [each.key for each in wanted] + [_HEARTBEAT] * bool(self._heartbeat_url)
        for key in set(recorder.state_names(DESTINATION_PREFIX)).difference(kept):
            recorder.add(State(key=f"{DESTINATION_PREFIX}{key}", value={}))

        def look() -> Situation:
            return Situation(monitor.health.incidents, decisions.muted, page_url(config, bound_port()))

        self._outboxes = [Outbox(each, recorder, look) for each in wanted]

    async def run(self) -> None:
        settings, recorder = self._config.notify, self._recorder
        async with task_group() as group:
            for outbox in self._outboxes:
                keep_sending = partial(outbox.run, 2 * check_interval_s(self._config.host))
                group.start_soon(every, _AFTER_AN_ERROR_S, keep_sending, recorder)
            if self._heartbeat_url:
                group.start_soon(
                    every, settings.heartbeat_every, partial(self._beat, self._heartbeat_url), recorder
                )
            if settings.digest:
                group.start_soon(every, _DIGEST_CHECK_S, partial(self._digest, settings.digest), recorder)

    async def conclude(self) -> None:
        """What cannot be sent now goes out at the next start."""
        if self._outboxes:
            post_notice(self._recorder, await self._summary("conclusions", since=0))
            async with task_group() as group:
                for outbox in self._outboxes:
                    group.start_soon(outbox.deliver)

    async def _beat(self, url: str) -> None:
        if self._is_moving() and not self._has_untold_trouble():
            record = DeliveryRecord(_HEARTBEAT, heartbeat.NAME, self._recorder)
            if error := await heartbeat.beat(url):
                record.note_failure(SendFailure(error))
            else:
                record.update(failing_since=None, error=None)

    def _has_untold_trouble(self) -> bool:
        """Silence is then the only way left to raise an alarm."""
        if not self._outboxes:
            return self._recorder.outage is not None
        facts = [incident for incident in self._monitor.health.open if active(incident, FACT)]
        return any(all(outbox.cannot_tell(incident) for outbox in self._outboxes) for incident in facts)

    async def _digest(self, line: str) -> None:
        """One that fell due while soakd was stopped is sent late, once."""
        now = datetime.fromtimestamp(time.time(), UTC)
        last = min(self._recorder.state(_DIGEST_KEY).get("ts", now.timestamp()), now.timestamp())
        is_due = cron_trigger(line).get_next_fire_time(None, datetime.fromtimestamp(last + 1, UTC)) <= now
        if is_due:
            post_notice(self._recorder, await self._summary("digest", last))
        if is_due or self._recorder.state(_DIGEST_KEY).get("ts") != last:
            self._recorder.add(State(key=_DIGEST_KEY, value={"ts": time.time()}))

    async def _summary(self, event: Literal["digest", "conclusions"], since: float) -> wording.Notification:
        def read() -> Snapshot:
            with reading(self._config.database) as connection:
                return summary_snapshot(connection, since)

        stored = await anyio.to_thread.run_sync(read)
        return wording.summary(event, stored.with_health(self._monitor.health), since)
