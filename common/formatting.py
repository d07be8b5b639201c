"""Numbers as people say them. Times are in the machine's own zone."""

import math
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from soakd.common.units import DAY, GIB, HOUR, MIB, MINUTE

UNKNOWN = "unknown"

Unit = Callable[[float], str]
_LAST_DATE = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


def local(ts: float) -> datetime:
    return datetime.fromtimestamp(min(max(ts, DAY), _LAST_DATE), UTC).astimezone()


def moment(ts: float) -> str:
    return f"{local(ts).day} {local(ts):%b %H:%M}"


def since(ts: float | None) -> str:
    """A clause to append, if the time is known."""
    return "" if ts is None else f" since {moment(ts)}"


def date(ts: float) -> str:
    return f"{local(ts).day} {local(ts):%b %Y}"


def figure(value: float, digits: int = 2) -> str:
    """So many significant digits, but every digit before the point, and never an exponent."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    rounded = float(f"{value:.{digits}g}")
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(rounded))))
    return f"{value:,.{decimals}f}"


def whole(value: float) -> str:
    return f"{value:,.0f}"


def seconds(value: float) -> str:
    if 0 < value < 0.9995:
        return f"{figure(value * 1000)} ms"
    return f"{figure(value)} s"


def format_duration(span_s: float) -> str:
    """In a form that can be typed back as an option."""
    for unit_s, name in ((DAY, "days"), (HOUR, "h"), (MINUTE, "min")):
        if span_s >= 1.5 * unit_s or span_s == unit_s != DAY:
            return f"{figure(span_s / unit_s).removesuffix('.0').replace(',', '')} {name}"
    return f"{figure(span_s).removesuffix('.0')} s" if span_s >= 1 else seconds(span_s)


def long_duration(span_s: float) -> str:
    """In two units, so that the parts of a wait can be seen to add up."""
    if (whole_s := round(span_s)) < MINUTE:
        return f"{whole_s} s" if span_s >= 10 else seconds(span_s)
    large, small = divmod(whole_s, 60) if whole_s < HOUR else divmod(round(span_s / MINUTE), 60)
    large_unit, small_unit = ("min", "s") if whole_s < HOUR else ("h", "min")
    return f"{large:,} {large_unit}" + f" {small} {small_unit}" * bool(small)


def format_size(size_bytes: float) -> str:
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (2**10, "KiB")):
        if abs(size_bytes) >= unit:
            return f"{figure(size_bytes / unit)} {name}"
    return f"{size_bytes:.0f} B"


def speed(tokens_per_s: float) -> str:
    return f"{figure(tokens_per_s)} tok/s"


def multiple(factor: float) -> str:
    return f"{figure(factor)}×"


def percent(share: float) -> str:
    """Never rounds to all or nothing."""
    if 0 < share < 0.0095 or 0.9905 < share < 1:
        return f"{min(max(share, 0.001), 0.999):.1%}"
    return f"{share:,.0%}"


def period_for(share_per_day: float) -> tuple[float, str]:
    """The part of a day in which a slope comes to under 100%, or else a minute, and its name."""
    periods = ((1.0, "a day"), (HOUR / DAY, "an hour"), (MINUTE / DAY, "a minute"))
    return next((period for period in periods if abs(share_per_day) * period[0] < 1), periods[-1])


def dollars(amount: float) -> str:
    return f"${figure(amount)}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def covering(cost_usd: float, priced: int, of: int, noun: str = "call") -> str:
    """A cost, which says so if it leaves some out."""
    return dollars(cost_usd) + f" for {priced:,} of {count(of, noun)}" * (priced < of)


def count(number: float, noun: str, plural: str = "") -> str:
    return f"{number:,.0f} {noun if number == 1 else plural or noun + 's'}"


def listing(parts: Sequence[str], joint: str = "and") -> str:
    return f" {joint} ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def sentences(*parts: str | None) -> str:
    return " ".join(part if part.endswith((".", "!", "?", "…")) else f"{part}." for part in parts if part)
