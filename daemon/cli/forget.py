"""`soakd forget`."""

from typing import Annotated

import anyio
import typer

from soakd.common.errors import SoakdError
from soakd.daemon.cli.options import ConfigOption, existing_config
from soakd.daemon.config.plan import Plan
from soakd.daemon.support.fields import suggestion
from soakd.daemon.workloads.base import Ungraded
from soakd.daemon.workloads.recall.memory import store_faults
from soakd.daemon.workloads.recall.workload import RecallWorkload

app = typer.Typer()


@app.command()
def forget(
    schedule: Annotated[str, typer.Argument(help="A `recall` schedule.")], config: ConfigOption = None
) -> None:
    """Erase a schedule's invented facts, or its index of your notes. The measurements stay."""
    plan = Plan.load(existing_config(config)[0])
    stores = {
        name: workload for name, workload in plan.workloads.items() if isinstance(workload, RecallWorkload)
    }
    if schedule not in stores:
        raise SoakdError(f"There is no recall schedule {schedule!r}. {suggestion(schedule, stores)}")
    options = stores[schedule].options
    if notes := stores[schedule].notes:
        try:
            notes.erase()
        except OSError as error:
            raise SoakdError(f"Cannot erase what {schedule} keeps of your notes: {error}.") from None
        print(
            f"{schedule} has erased its questions and its index. While it is scheduled, it makes them again."
        )
        return
    if options.is_read_only:
        raise SoakdError(f"{schedule} only searches its store, and has told it nothing.")
    if options.users_own and not options.forget:
        raise SoakdError(
            f"{schedule} has no `forget` command. Delete the namespace {options.namespace} yourself."
        )
    try:
        anyio.run(_forget, stores[schedule], plan.config.schedules[schedule].tiers)
    except Ungraded as failure:
        raise SoakdError(failure.grade.explanation) from None
    print(f"{schedule} has forgotten its facts. While it is scheduled, it will tell new ones.")


async def _forget(workload: RecallWorkload, tiers: list[str]) -> None:
    for memory in {each.folder: each for each in map(workload.memory, tiers)}.values():
        by_its_store = workload.options.forget and not isinstance(workload.options.forget, list)
        store = memory.store if by_its_store else None
        try:
            with store_faults(memory.start_limit_s):
                if store:
                    await store.start()
            with store_faults(workload.options.timeout):
                await memory.forget()
        finally:
            if store:
                await store.stop()
