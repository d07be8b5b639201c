"""How search time grows with a store, in words."""

from soakd.analysis.studies.stores import StoreScaling, StoreSweep
from soakd.common.formatting import format_size, listing, multiple, seconds
from soakd.exporters.study.figures import format_estimate
from soakd.exporters.study.text import StudyText


def describe(found: StoreScaling) -> StudyText:
    text = StudyText(_decision(found), [_sweep(sweep) for sweep in found.sweeps])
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


def _sweep(sweep: StoreSweep) -> str:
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
