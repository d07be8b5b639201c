"""One destination's messages: what it has been told, when to send more, and when to try again."""

import math
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass

import anyio

from soakd.common.units import MINUTE
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.runtime.messages.destinations import Destination, SendFailure
from soakd.exporters.messages import wording
from soakd.exporters.messages.news import News, untold
from soakd.exporters.messages.wording import Notification
from soakd.health.caveats import DESTINATION_PREFIX
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import Incident, Json, State

NOTICES_KEY = "notices"
_MOST_NOTICES = 10
_STORM = 3  # so many at once become one message
_MOST_IN_A_SPELL, _SPELL_S = 6, 15 * MINUTE  # past that, news waits and is sent together
_LONGEST_GATHERING = 4  # times the usual
_FIRST_RETRY_S, _LONGEST_RETRY_S = 5, 5 * MINUTE
_STOP_GRACE_S = 10


def post_notice(recorder: Recorder, message: Notification) -> None:
    """For a message that is no step of an incident. A newer digest replaces one that is still waiting."""
    earlier = recorder.state(NOTICES_KEY).get("notices", [])
    notice = {name: getattr(message, name) for name in ("event", "title", "text", "tone")}
    number = max((each["number"] for each in earlier), default=0) + 1
    kept = [each for each in earlier if not each["event"] == message.event == "digest"]
    notices = [*kept, {"number": number, **notice}][-_MOST_NOTICES:]
    recorder.add(State(key=NOTICES_KEY, value={"notices": notices}))


class DeliveryRecord:
    """What is stored about one destination."""

    def __init__(self, key: str, name: str, recorder: Recorder) -> None:
        self._key, self._name, self._recorder = f"{DESTINATION_PREFIX}{key}", name, recorder

    @property
    def value(self) -> Json:
        return self._recorder.state(self._key)

    def update(self, **changes: object) -> None:
        if (value := self.value | changes | {"name": self._name}) != self.value:
            self._recorder.add(State(key=self._key, value=value))

    def note_failure(self, failure: SendFailure) -> None:
        if not (since := self.value.get("failing_since")):
            message = f"Cannot send to {self._name}: {str(failure).rstrip('.')}. soakd keeps trying."
            self._recorder.event(EventKind.MESSAGE_FAILED, "soakd", message)
        self.update(failing_since=since or time.time(), error=failure.why, is_partial=failure.is_partial)


@dataclass(frozen=True)
class Situation:
    incidents: list[Incident]
    muted: Collection[str]
    page_url: str


class Outbox:
    def __init__(self, destination: Destination, recorder: Recorder, look: Callable[[], Situation]) -> None:
        self._destination, self._recorder, self._look = destination, recorder, look
        self._record = DeliveryRecord(destination.key, destination.name, recorder)
        last_notice = max((each["number"] for each in self._all_notices()), default=0)
        self._record.update(**{"since": time.time(), "told": {}, "notice": last_notice} | self._record.value)
        self._sent_at: list[float] = []
        self._retry_at, self._retry_s = -math.inf, float(_FIRST_RETRY_S)

    def cannot_tell(self, incident: Incident) -> bool:
        is_waiting = any(news.incident.id == incident.id for news in self._news())
        stored = self._record.value
        return is_waiting and bool(stored.get("failing_since")) and not stored.get("is_partial")

    async def run(self, gather_s: float) -> None:
        """News goes out once no more of it has come for `gather_s`."""
        waiting: list[tuple[int, str]] = []
        gathered = 0
        while True:
            before, waiting = waiting, [(news.incident.id, news.step) for news in self._news()]
            gathered = gathered + 1 if waiting else 0
            is_complete = waiting == before or gathered > _LONGEST_GATHERING
            if is_complete and time.monotonic() >= self._retry_at:
                await self.deliver(is_paced=True)
            await anyio.sleep(gather_s)

    async def deliver(self, *, is_paced: bool = False) -> None:
        """Stops at the first failure."""
        self._sent_at = [at for at in self._sent_at if at > time.monotonic() - _SPELL_S]
        room = _MOST_IN_A_SPELL - len(self._sent_at) if is_paced else math.inf
        news = self._news() if room > 0 else []
        batches = [news] if len(news) >= min(_STORM, room + 1) and news else [[each] for each in news]
        for batch in batches:
            now = time.time()
            message = wording.about_several(batch) if batch[1:] else wording.about(batch[0], now)
            if not await self._send(message, told=self._with_told(batch)):
                return
            self._sent_at.append(time.monotonic())
        for notice in self._all_notices():
            if notice["number"] > self._record.value["notice"]:
                message = Notification(notice["event"], notice["title"], notice["text"], notice["tone"])
                if not await self._send(message, notice=notice["number"]):
                    return

    def _all_notices(self) -> list[Json]:
        notices: list[Json] = self._recorder.state(NOTICES_KEY).get("notices", [])
        return notices

    def _news(self) -> list[News]:
        situation, stored = self._look(), self._record.value
        news, quiet = untold(
            situation.incidents, stored["told"], stored["since"], situation.muted, time.time()
        )
        if quiet:
            self._record.update(told=self._with_told(quiet))
        return news

    def _with_told(self, batch: list[News]) -> Json:
        told: Json = self._record.value["told"]
        return told | {str(news.incident.id): news.as_told(time.time()) for news in batch}

    async def _send(self, message: Notification, **once_sent: object) -> bool:
        """A stop waits a little for it, since one that is cut off may have arrived and would be repeated."""
        is_sent = False

        async def attempt(sending: anyio.CancelScope, done: anyio.Event) -> None:
            nonlocal is_sent
            with sending:
                failure = await self._destination.send(message, self._look().page_url)
                is_sent = failure is None or failure.is_partial
                await self._note(failure, once_sent)
            done.set()

        async with anyio.create_task_group() as group:
            group.start_soon(attempt, sending := anyio.CancelScope(shield=True), done := anyio.Event())
            try:
                await done.wait()
            finally:
                sending.deadline = anyio.current_time() + _STOP_GRACE_S
        return is_sent

    async def _note(self, failure: SendFailure | None, once_sent: Json) -> None:
        if failure:
            self._record.note_failure(failure)
        else:
            self._record.update(failing_since=None, error=None)
        if failure and not failure.is_partial:
            self._retry_at = time.monotonic() + self._retry_s
            self._retry_s = min(2 * self._retry_s, _LONGEST_RETRY_S)
        else:  # one bad target must not have the others told again, or hold up their next message
            self._record.update(**once_sent, sent_ts=time.time())
            self._retry_s = _FIRST_RETRY_S
        await self._recorder.commit()
