"""Whether context assembly stalls as a store grows, and on which variable."""

import math
from dataclasses import dataclass
from typing import Literal

from soakd.analysis.studies.estimates import Estimate
from soakd.analysis.studies.results import ArmSpec, Results
from soakd.analysis.studies.text import StudyText, format_estimate
from soakd.common.formatting import format_size, listing, multiple, seconds

_STALL = 2  # times what growth in proportion would explain
_REPORTED_STALL = (750, 3000)

StoreVariable = Literal["store_items", "store_bytes"]


@dataclass(frozen=True, kw_only=True)
class StoreSweep:
    """Amounts are in the unit of `variable`."""

    group: str
    variable: StoreVariable  # the figure that grows
    stalls_at: float | None
    largest: float
    search_s: Estimate | None  # at the largest, as are the next two
    search_per_item_s: float | None
    exponent: float | None  # of search time in the variable: 1 is in proportion


@dataclass(frozen=True)
class FixedStore:
    arm: str
    search_s: Estimate
    items: Estimate | None


@dataclass(frozen=True, kw_only=True)
class StoreScaling:
    sweeps: list[StoreSweep]
    by_files: StoreSweep | None  # the first sweep of each variable
    by_bytes: StoreSweep | None
    fixed: list[FixedStore]
    stalls_as_reported: bool | None  # None is undecided
    is_bundled: bool


def judge(results: Results) -> StoreScaling:
    arms = results.design.arms
    groups = dict.fromkeys(arm.group for arm in arms if arm.swept)
    sweeps = [sweep for group in groups if (sweep := _sweep(results, [a for a in arms if a.group == group]))]
    by_files, by_bytes = (
        next((sweep for sweep in sweeps if sweep.variable == variable), None)
        for variable in ("store_items", "store_bytes")
    )
    fixed = {arm.name: results.of(arm.name) for arm in arms if not arm.swept}
    return StoreScaling(
        sweeps=sweeps,
        by_files=by_files,
        by_bytes=by_bytes,
        fixed=[
            FixedStore(arm, search_s, own.estimate("store_items"))
            for arm, own in fixed.items()
            if (search_s := own.estimate("assemble_s")) and search_s.value
        ],
        stalls_as_reported=_stalls_as_reported(by_files) if by_files else None,
        is_bundled=results.design.is_bundled,
    )


def _sweep(results: Results, arms: list[ArmSpec]) -> StoreSweep | None:
    variable: StoreVariable = "store_items" if "preload" in arms[0].swept else "store_bytes"
    every = [results.of(arm.name) for arm in arms]
    timed = [
        (amount, step) for step in every if step.value("assemble_s") and (amount := step.value(variable))
    ]
    if len(steps := sorted(timed, key=lambda step: step[0])) < 2:
        return None
    (smaller, before), (largest, last) = steps[-2:]
    slowing, growth = last.against(before, "assemble_s"), largest / smaller
    return StoreSweep(
        group=arms[0].group,
        variable=variable,
        stalls_at=_stall(steps),
        largest=largest,
        search_s=last.estimate("assemble_s"),
        search_per_item_s=last.value("assemble_per_item_s"),
        exponent=math.log(slowing.value, growth) if slowing and slowing.value > 0 and growth > 1 else None,
    )


def _stall(steps: list[tuple[float, Results]]) -> float | None:
    """The amount at the first step that times out, or that slows far more than it grew."""
    for (smaller, before), (amount, step) in zip([steps[0], *steps], steps, strict=False):
        if any(row.reason == "store_timeout" for row in step.rows):
            return amount
        slowing = step.against(before, "assemble_s")
        if slowing and slowing.low > _STALL * amount / smaller:
            return amount
    return None


def _stalls_as_reported(sweep: StoreSweep) -> bool | None:
    low, high = _REPORTED_STALL
    if sweep.stalls_at:
        return low <= sweep.stalls_at <= high
    return False if sweep.largest > high else None


def describe(found: StoreScaling) -> StudyText:
    text = StudyText(_decision(found), [_describe_sweep(sweep) for sweep in found.sweeps])
    if found.by_files and found.by_bytes:
        text.conclusions.append(_cause(found.by_files, found.by_bytes))
    text.conclusions += [
        f"{store.arm}: search takes {format_estimate(store.search_s)}, "
        f"among {format_estimate(store.items)} files."
        for store in found.fixed
    ]
    if found.is_bundled and (sweep := found.by_files):
        here = f"no stall up to {_amount(sweep, sweep.largest)}"
        if sweep.stalls_at:
            here = f"a stall at {_amount(sweep, sweep.stalls_at)}"
        text.add_hypothesis("Context assembly stalls near 1,500 files", here, found.stalls_as_reported)
    return text


def _decision(found: StoreScaling) -> str | None:
    if not (sweeps := [sweep for sweep in (found.by_files, found.by_bytes) if sweep]):
        return None
    if limits := [_amount(sweep, sweep.stalls_at) for sweep in sweeps if sweep.stalls_at]:
        return f"Keep a store below {listing(limits)}: search stalls there."
    sizes = [_amount(sweep, sweep.largest) for sweep in sweeps]
    return f"A store can grow to {listing(sizes, 'or')} without a stall in its search."


def _amount(sweep: StoreSweep, amount: float) -> str:
    return format_size(amount) if sweep.variable == "store_bytes" else f"{amount:,.0f} files"


def _describe_sweep(sweep: StoreSweep) -> str:
    stall = f"stalls at {_amount(sweep, sweep.stalls_at)}" if sweep.stalls_at else "does not stall"
    return (
        f"{sweep.group}: search {stall}. At {_amount(sweep, sweep.largest)} it takes "
        f"{format_estimate(sweep.search_s)}, or {seconds(sweep.search_per_item_s or 0)} for each file."
    )


def _cause(by_files: StoreSweep, by_bytes: StoreSweep) -> str:
    sweeps = {"file count": by_files, "total bytes": by_bytes}
    stalls = [name for name, sweep in sweeps.items() if sweep.stalls_at]
    if stalls:
        return f"The stall follows {' and also '.join(stalls)}."
    if by_files.exponent is None or by_bytes.exponent is None:
        return "Too few searches were timed to tell file count from total bytes."
    files, size = multiple(2**by_files.exponent), multiple(2**by_bytes.exponent)
    return (
        f"At the largest sizes, twice the files at equal bytes take {files} as long, "
        f"and twice the bytes in as many files {size}."
    )
