"""`soakd why`."""

import json
import shutil
import sys
import textwrap
from dataclasses import asdict
from typing import Annotated

import typer

from soakd.common import formatting as words
from soakd.common.errors import SoakdError
from soakd.common.terminal import one_line, say
from soakd.common.units import DAY, parse_duration
from soakd.daemon.cli.options import ConfigOption, DatabaseOption, database_path, past_moment
from soakd.health.state import present_time
from soakd.health.waits.account import CauseShare, WaitAccount, account_of
from soakd.storage import queries, waits
from soakd.storage.connection import Connection, reading
from soakd.storage.records import WaitHour
from soakd.storage.scope import GATEWAY_PREFIX

app = typer.Typer()
_MOST_CLIENTS = 6
_WORTH_A_LINE, _WORTH_ADVICE = 0.01, 0.05  # shares of the wait
_LEAST_ADVISED_S = 0.2  # nobody feels less
_LARGEST_ID = 2**63 - 1
_GET_A_GATEWAY = """soakd has seen none of your agent's calls. Add a gateway to the config, such as

  [gateways.home]
  listen = "127.0.0.1:9731"
  url = "http://127.0.0.1:11434"

Then reload soakd, and point your agent at the address in `listen`."""


@app.command()
def why(
    call: Annotated[
        str | None,
        typer.Argument(metavar="[last|ID]", help="The latest turn, or the one that holds this call."),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(help="The range's start: a span such as 1d (the default), or a date or time."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="For programs.")] = False,
    config: ConfigOption = None,
    database: DatabaseOption = None,
) -> None:
    """Show where your agent's wait went, and what would shorten it."""
    if call is not None and since is not None:
        raise SoakdError("Give a turn or --since, and not both.")
    with reading(database_path(config, database)) as connection:
        now, servers = present_time(connection), waits.products(connection)
        start = _start(since or "1d", now)
        turn = None if call is None else _turn(connection, call)
        rows = (
            waits.totals_since(connection, start)
            if call is None
            else waits.totals_of_turn(connection, turn or 0)
        )
        of_the_day = waits.totals_since(connection, now - DAY) if turn else []
        is_simulated, extent = queries.is_simulated(connection), waits.extent(connection, start)
        message = None if rows else _no_turns(connection, extent.last_ts, start)
    if as_json:
        about = {
            "turn": turn,
            "since": None if turn else start,
            "simulated": is_simulated,
            "message": message,
        }
        print(json.dumps(asdict(account_of(rows, servers)) | about, indent=2))
        return
    if is_simulated:
        say("SIMULATED DATA: this is a demo, and no measurement.")
    if message:
        say(message)
    elif turn:
        _show_turn(rows, of_the_day, servers, now)
    else:
        _show_range(rows, servers, start)
    if extent.unread and not turn:
        say(f"{words.count(extent.unread, 'request')} could not be understood, and passed unread.")


def _start(since: str, now: float) -> float:
    try:
        return now - parse_duration(since)
    except ValueError:
        if (start := past_moment(since)) is None:
            raise SoakdError(
                f"--since: {since!r} is neither a span such as 1d, nor a date or a time."
            ) from None
        return start


def _turn(connection: Connection, text: str) -> int | None:
    if text.strip().lower() == "last":
        return latest.turn if (latest := waits.call(connection, None)) else None
    number = text.strip().removeprefix("#")
    if not (number.isascii() and number.isdecimal()) or len(number) > 19 or int(number) > _LARGEST_ID:
        raise SoakdError(f"{text!r} is neither `last` nor the id of a call. For a range, use --since.")
    if not (found := waits.call(connection, int(number))):
        raise SoakdError(f"There is no call {number} in the table `traffic`. Old rows are thinned.")
    if found.turn is None:
        what = "a side call" if found.kind else "a request that was not understood"
        raise SoakdError(f"Call {number} is {what}, and part of no turn.")
    return found.turn


def _no_turns(connection: Connection, last_ts: float | None, start: float) -> str:
    if last_ts is not None:
        hint = " Try a longer --since." if last_ts < start else ""
        last = f"The last call was on {words.moment(last_ts)}"
        return f"No turn was seen since {words.moment(start)}. {last}.{hint}"
    if not any(queries.states(connection, GATEWAY_PREFIX).values()):
        return _GET_A_GATEWAY
    return (
        "No call has passed a gateway yet. Point your agent at its `listen` address, "
        "and ask it something. `soakd check` prints the line to change."
    )


def _show_turn(rows: list[WaitHour], of_the_day: list[WaitHour], servers: dict[str, str], now: float) -> None:
    account = account_of(rows, servers)
    client, began = account.clients[0], min(row.ts for row in rows)
    day = account_of([row for row in of_the_day if row.client == client], servers)
    turn = f"this turn of {words.moment(began)}" if now - began - account.waited_s > 3600 else "this turn"
    _show(client, f"for {turn} ({words.count(account.calls, 'call')})", account, day)


def _show_range(rows: list[WaitHour], servers: dict[str, str], start: float) -> None:
    clients = account_of(rows, servers).clients
    for place, client in enumerate(clients[:_MOST_CLIENTS]):
        account = account_of([row for row in rows if row.client == client], servers)
        counts = f"{words.count(account.turns, 'turn')}, {words.count(account.calls, 'call')}"
        if place:
            say("")
        _show(client, f"since {words.moment(start)} ({counts})", account, None)
    if others := clients[_MOST_CLIENTS:]:
        say(f"\nAnd {words.count(len(others), 'other client')}, which --json counts too.")


def _show(client: str | None, period: str, account: WaitAccount, day: WaitAccount | None) -> None:
    say(one_line(f"{client or 'Your agent'} waited {words.long_duration(account.waited_s)} {period}."))
    shown = [each for each in account.causes if each.seconds >= _WORTH_A_LINE * account.waited_s]
    for each in shown:
        text = f"{each.text}. That cost {each.cost_text}" if each.cost_usd else each.text
        _line(words.long_duration(each.seconds), text + "." * (". " in text))
        if each.advice and each.seconds >= max(_WORTH_ADVICE * account.waited_s, _LEAST_ADVISED_S):
            _line("", f"{each.advice}{_saving(each, day)}")
    if rest_s := sum(each.seconds for each in account.causes[len(shown) :]):
        _line(words.long_duration(rest_s), "the rest")
    if estimated_s := sum(each.estimated_s for each in account.causes):
        part = "The split" if estimated_s > 0.9 * account.waited_s else "Part of the split"
        say(f"{part} is estimated from earlier speeds, since the server does not give all of its figures.")


def _saving(share: CauseShare, day: WaitAccount | None) -> str:
    if not (total := next((each for each in day.causes if each.cause == share.cause), None) if day else None):
        return ""
    money = f" and {total.cost_text}" if total.cost_usd else ""
    return f" That would have saved {words.long_duration(total.seconds)}{money} in the last 24 h."


def _line(figure: str, text: str) -> None:
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    say(
        textwrap.fill(
            one_line(text, 1000), width, initial_indent=f"{figure:>13}  ", subsequent_indent=" " * 15
        )
    )
