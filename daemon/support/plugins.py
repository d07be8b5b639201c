"""Classes that installed packages offer through an entry point group. soakd's own come the same way."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Generic, TypeVar

from soakd.common.errors import SoakdError
from soakd.common.terminal import one_line
from soakd.daemon.support.fields import plain_key

WORKLOAD_GROUP, STORE_GROUP = "soakd.workloads", "soakd.stores"

T = TypeVar("T")


class PluginError(SoakdError):
    pass


def package_of(entry: EntryPoint) -> str:
    return entry.dist.name if entry.dist else entry.module


class Registry(Mapping[str, T], Generic[T]):
    """A class is imported when it is first asked for, so one that is not used costs and breaks nothing."""

    def __init__(self, group: str, noun: str, verify: Callable[[Any], T]) -> None:
        self._group, self._noun, self._verify = group, noun, verify

    @cached_property
    def _offers(self) -> dict[str, list[EntryPoint]]:
        """For each name. The first is used, and soakd's own always comes first."""
        offers: dict[str, list[EntryPoint]] = {}
        for entry in sorted(
            entry_points(group=self._group), key=lambda e: (package_of(e) != "soakd", package_of(e))
        ):
            offers.setdefault(plain_key(entry.name), []).append(entry)
        if not offers:
            raise SoakdError("soakd was updated without being installed again. Run `make install`.")
        return offers

    def __getitem__(self, name: str) -> T:
        entry = self._offers[name][0]
        try:
            return self._verify(entry.load())
        except (Exception, SystemExit) as error:  # another package's code may raise anything
            raise self.failure(name, error) from error

    def __contains__(self, name: object) -> bool:
        return name in self._offers

    def __iter__(self) -> Iterator[str]:
        return iter(self._offers)

    def __len__(self) -> int:
        return len(self._offers)

    def failure(self, name: str, error: BaseException) -> PluginError:
        cause = one_line(f"{type(error).__name__}: {error}", 300)
        return PluginError(
            f"The {self._noun} {name} from {package_of(self._offers[name][0])} failed to load. {cause}"
        )

    def survey(self) -> Iterator[tuple[str, bool, str]]:
        """Each class from another package: its name, whether it can be used, and a sentence about it."""
        for name, (used, *hidden) in self._offers.items():
            try:
                self[name]
            except PluginError as error:
                yield name, False, str(error)
            else:
                if package_of(used) != "soakd":
                    yield name, True, f"A {self._noun} from {package_of(used)}."
            for entry in hidden:
                taken = f"{package_of(used)} has one of that name"
                yield name, False, f"The {self._noun} from {package_of(entry)} is not used: {taken}."
