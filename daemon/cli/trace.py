"""`soakd trace`."""

import json
import textwrap
from typing import Annotated

import typer

from soakd.common.errors import SoakdError
from soakd.common.formatting import format_size
from soakd.common.terminal import local_time, say
from soakd.daemon.cli.options import ConfigOption, DatabaseOption, database_path
from soakd.storage import queries, traces
from soakd.storage.connection import Connection, reading
from soakd.storage.records import Call, Passage, Recall, Task

app = typer.Typer()


@app.command()
def trace(
    task_id: Annotated[str, typer.Argument(metavar="ID", help="A task's id, or `last`.")],
    config: ConfigOption = None,
    database: DatabaseOption = None,
) -> None:
    """Show one task, call by call: what was asked, what came back, and why it got its grade."""
    with reading(database_path(config, database), with_text=True) as connection:
        task = _find(connection, task_id)
        calls = list(queries.read(connection, Call, task_id=task.id))
        recalls = list(queries.read(connection, Recall, task_id=task.id))
        passages = traces.read(connection, task.id)
        if queries.is_simulated(connection):
            say("This task is simulated.")
    _show_task(task)
    for recall in recalls:
        _show_facts(recall, "store store_owner kind fact_age_s store_items retrieved position assemble_s")
    _show_steps(calls, passages)
    if not passages:
        say("\nIts text has been pruned (see `max_text`), or it is a captured call. The numbers are kept.")


def _find(connection: Connection, wanted: str) -> Task:
    wanted = wanted.strip().lower().removeprefix("#")
    if wanted == "last":
        found = queries.newest(connection, Task)
    else:
        known = wanted.isdecimal() and len(wanted) < 19
        found = list(queries.read(connection, Task, id=int(wanted))) if known else []
    if not found:
        raise SoakdError(f"There is no task {wanted}. `soakd status` lists the latest failures by id.")
    return found[0]


def _show_facts(record: object, names: str) -> None:
    values = {name: getattr(record, name) for name in names.split()}
    shown = (
        f"{k}={v:.4g}" if isinstance(v, float) and v < 1e4 else f"{k}={v}"
        for k, v in values.items()
        if v is not None
    )
    for line in textwrap.wrap("  ".join(shown), 108, break_on_hyphens=False):
        say(f"  {line}")


def _show_task(task: Task) -> None:
    outcome = f"{task.outcome} ({task.reason})" if task.reason else task.outcome
    say(f"Task {task.id}: {outcome}, on {task.tier}, at {local_time(task.ts)}")
    _show_facts(task, "schedule workload arm item level study escalated_from tries")
    _show_facts(task, "duration_s queue_s cost_usd cost_basis")
    if task.peak_memory_bytes:
        say(f"  peak memory {format_size(task.peak_memory_bytes)}")
    if task.detail:
        say(f"  {json.dumps(task.detail)}")


def _show_steps(calls: list[Call], passages: list[Passage]) -> None:
    unshown = dict(enumerate(calls, 1))
    for passage in passages:
        if passage.call in unshown:
            _show_call(passage.call, unshown.pop(passage.call))
        say(f"\n[{passage.role}]\n{textwrap.indent(passage.text or '(empty)', '  | ', lambda _: True)}")
    for number, call in unshown.items():
        _show_call(number, call)


def _show_call(number: int, call: Call) -> None:
    say(f"\nCall {number}: {call.error or 'finished'}")
    _show_facts(call, "model served_model digest server_version gpu_ratio cold contended finish_reason")
    _show_facts(call, "load_s ttft_s first_answer_s total_s prefill_tps decode_tps")
    _show_facts(call, "prompt_tokens cached_tokens output_tokens reasoning_tokens")
