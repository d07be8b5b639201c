"""The workloads that a schedule can name: the entry points of `soakd.workloads`."""

from typing import Any

from soakd.common.errors import SoakdError
from soakd.daemon.support.fields import Section
from soakd.daemon.support.plugins import WORKLOAD_GROUP, Registry
from soakd.daemon.workloads.base import Agent, Grade, Item, Load, Place, Round, Workload
from soakd.storage.traits import Traits


def _verify(kind: Any) -> type[Workload[Any]]:
    if not (isinstance(kind, type) and issubclass(kind, Workload)):
        raise TypeError("it is not a subclass of Workload")
    if kind.play is Workload.play or kind.load is Workload.load:
        raise TypeError("it must define `play` and `load`")
    if not (
        issubclass(kind.Options, Section)
        and isinstance(kind.version, int)
        and isinstance(kind.traits, Traits)
    ):
        raise TypeError("`Options` must be a Section, `version` a number and `traits` a Traits")
    return kind


WORKLOADS = Registry(WORKLOAD_GROUP, "workload", _verify)


def build_workload(name: str, options: Section, place: Place) -> Workload[Any]:
    """Bad input raises `SoakdError`. A plug-in that cannot be loaded or built gives an `Unavailable`."""
    if isinstance(options, UnreadOptions):
        return Unavailable(options, place)
    try:
        return WORKLOADS[name](options, place)
    except SoakdError:
        raise
    except Exception as error:
        return Unavailable(UnreadOptions(problem=str(WORKLOADS.failure(name, error))), place)


class UnreadOptions(Section):
    """In place of options that nothing could validate."""

    problem: str


class Unavailable(Workload[UnreadOptions]):
    Options = UnreadOptions
    version = 0

    def load(self) -> Load:
        return Load(0, 0, 0)

    async def check(self) -> str | None:
        return self.options.problem

    async def play(self, round: Round) -> None:
        await round.attempt(Item("", self._skip))

    async def _skip(self, _: Agent) -> Grade:
        return Grade("skipped", "plugin_failed", self.options.problem)
