"""`soakd decide`."""

import time
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from soakd.common.errors import SoakdError
from soakd.common.formatting import moment
from soakd.common.terminal import one_line, printable
from soakd.common.units import parse_duration
from soakd.daemon.cli.options import ConfigOption, DatabaseOption, database_path, duration
from soakd.daemon.runtime.control import channel as control
from soakd.storage import queries
from soakd.storage.connection import reading
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import Decision, Event
from soakd.storage.scope import GATEWAY_PREFIX, WATCH_PREFIX

app = typer.Typer()

MOST_CHARACTERS = 2000


@app.command()
def decide(
    subject: Annotated[str, typer.Argument(help="A tier, a schedule, a watched name, or host.")],
    words: Annotated[list[str] | None, typer.Argument(metavar="DECISION", help="What was decided.")] = None,
    owner: Annotated[str | None, typer.Option(help="Who answers for it.")] = None,
    retest: Annotated[
        str | None, typer.Option(help="When to look again: 2027-02-01, or 14d from now.")
    ] = None,
    rebaseline: Annotated[
        bool,
        typer.Option("--rebaseline", help="Accept the present as normal: judge the subject from now on."),
    ] = False,
    mute: Annotated[
        str | None,
        typer.Option(help="Send no messages about it, and do not restart it, for this long. 0 ends a mute."),
    ] = None,
    config: ConfigOption = None,
    database: DatabaseOption = None,
) -> None:
    """Record a decision, with its owner and retest date. The report shows it, and says when it is overdue."""
    now = time.time()
    mute_s = None if mute is None else duration(mute)
    muting = "" if mute_s is None else "Mute" if mute_s else "Unmute"
    implied = "Accept the present as normal" if rebaseline else muting
    text = printable(" ".join(words or [])).strip() or implied
    if not text:
        raise SoakdError(
            f'Say what was decided, as in: soakd decide {one_line(subject, 40)} "keep" --retest 14d'
        )
    if len(text) + len(owner or "") > MOST_CHARACTERS:
        raise SoakdError(f"A decision and its owner can be at most {MOST_CHARACTERS:,} characters.")
    retest_ts = _retest_time(retest, now) if retest else None
    path = database_path(config, database)
    decision = Decision(
        ts=now,
        subject=_known_subject(path, subject),
        decision=text,
        owner=printable(owner or "").strip() or None,
        retest_ts=retest_ts,
        rebaseline=rebaseline,
        mute_until_ts=None if mute_s is None else now + mute_s,
    )
    control.submit(
        path, [decision, Event(ts=now, kind=EventKind.DECISION, subject=decision.subject, message=text)]
    )
    print(f"Recorded for {printable(decision.subject)}: {one_line(text)}")
    if retest_ts is not None:
        print(f"Retest on {time.strftime('%Y-%m-%d', time.localtime(retest_ts))}.")
    if mute_s:
        print(f"No messages or restarts until {moment(now + mute_s)}. Its incidents stay open.")
    if rebaseline:
        print("Its baseline starts now, so its verdicts will be too early for a while. Nothing was deleted.")


def _retest_time(text: str, now: float) -> float:
    try:
        return now + parse_duration(text.strip().removeprefix("in "))
    except ValueError:
        try:
            moment = datetime.fromisoformat(text.strip())
            is_whole_day = ":" not in text  # which is not overdue until it has ended
            return (moment.replace(hour=23, minute=59, second=59) if is_whole_day else moment).timestamp()
        except (ValueError, OverflowError):
            raise SoakdError(
                f'--retest takes a date such as 2027-02-01, or a span such as "14d", not {text!r}.'
            ) from None


def _known_subject(path: Path, typed: str) -> str:
    """A misspelt name would reset nothing, and appear on no card."""
    with reading(path) as connection:
        configured = (
            queries.states(connection, x) for x in ("tier/", "schedule/", WATCH_PREFIX, GATEWAY_PREFIX)
        )
        names = {"host"}.union(*configured, queries.measured_subjects(connection))
    alike = [name for name in names if name.casefold() == typed.strip().casefold()]
    if typed not in names and len(alike) != 1:
        raise SoakdError(f"This run has nothing called {typed!r}. It has: {', '.join(sorted(names))}.")
    return typed if typed in names else alike[0]
