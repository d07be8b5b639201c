"""Durations in seconds and sizes in bytes, as they are stored and as people write them."""

import re

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR
MIB = 2**20
GIB = 2**30
MAX_DURATION_S = 3650 * DAY

_DURATION_UNITS = {
    name: seconds
    for names, seconds in {
        "ms msec msecs millisecond milliseconds": 0.001,
        "s sec secs second seconds": 1,
        "m min mins minute minutes": MINUTE,
        "h hr hrs hour hours": HOUR,
        "d day days": DAY,
        "w wk week weeks": 7 * DAY,
    }.items()
    for name in names.split()
}
_SIZE_UNITS = {"b": 1} | {
    f"{prefix}{suffix}": base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("", 1024), ("ib", 1024), ("b", 1000))
}
_QUANTITY = r"(\d{1,15}(?:\.\d{0,9})?|\.\d{1,9})\s*([a-z]+)"


def _total(text: str, units: dict[str, float] | dict[str, int]) -> float | None:
    text = text.strip().lower()
    if text == "0":
        return 0
    if not re.fullmatch(rf"{_QUANTITY}(?:(?:,?\s*|\s+and\s+){_QUANTITY}){{0,5}}", text):
        return None
    parts = re.findall(_QUANTITY, text)
    if any(unit not in units for _, unit in parts):
        return None
    return sum(float(number) * units[unit] for number, unit in parts)


def parse_duration(text: str) -> float:
    seconds = _total(text, _DURATION_UNITS)
    if seconds is None:
        raise ValueError(f'{text!r} is not a duration: write it with a unit, as in "90s", "5 min" or "1h30m"')
    if seconds > MAX_DURATION_S:
        raise ValueError(f"{text!r} is longer than ten years")
    return seconds


def parse_size(text: str) -> int:
    size = _total(text, _SIZE_UNITS)
    if size is None:
        raise ValueError(f'{text!r} is not a size: write it with a unit, as in "512 MiB" or "2GB"')
    return round(size)
