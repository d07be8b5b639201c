"""JSON, HTML and a scrape as short lines that read well in a diff, and are the same on any machine."""

import re
import statistics
from collections import defaultdict
from datetime import UTC, datetime
from html.parser import HTMLParser

from prometheus_client.parser import text_string_to_metric_families

_WIDTH = 150
_AMOUNT = re.compile("bytes|baseline|current|limit|value")  # 1.7 GiB is no date


def number(value, name=""):
    """Four digits, or a time to the second. Rounding twice keeps noise from tipping a tie."""
    if isinstance(value, float) and 1.7e9 < value < 2.2e9 and not _AMOUNT.search(name):
        return f"{datetime.fromtimestamp(round(value), UTC):%Y-%m-%dT%H:%M:%S}"
    return f"{float(f'{round(value, 12) + 0:.9g}'):.4g}" if isinstance(value, float) else str(value)


def _points(points):
    values = [value for _, value in points if value is not None]
    if not values:
        return "none"
    ends = (f"{number(value, 'value')} at {number(ts)}" for ts, value in (points[0], points[-1]))
    spread = (number(float(each(values)), "value") for each in (min, statistics.median_low, max))
    return f"{len(values)} ({len(points) - len(values)} gaps), {' to '.join(ends)}, {' < '.join(spread)}"


def _inline(value, name=""):
    """None where it needs lines of its own."""
    if isinstance(value, dict):
        return None if value else "{}"
    if isinstance(value, list):
        parts = [_inline(each, name) for each in value]
        return None if None in parts else f"[{', '.join(parts)}]"
    if isinstance(value, str):
        return None if len(value) > 40 else repr(value)
    return "null" if value is None else number(value, name)


def _lines(value):
    if isinstance(value, list):
        for each in value:
            first, *rest = _lines(each)
            yield from (f"- {first}", *(f"  {line}" for line in rest))
    elif isinstance(value, dict):
        # Names first, so that an entry begins with what it is about.
        keys = sorted(
            value, key=lambda key: (key not in ("subject", "signal", "series", "tier", "name"), key)
        )
        short = {key: _points(value[key]) if key == "points" else _inline(value[key], key) for key in keys}
        yield from _filled(f"{key}={text}" for key, text in short.items() if text)
        for key in (key for key in keys if not short[key]):
            yield from (f"{key}:", *(f"  {line}" for line in _lines(value[key])))
    elif isinstance(value, str):
        yield from re.split(r"(?<=\.) (?=[A-Z])|\n", value)
    else:
        yield _inline(value)


def _filled(words):
    line = ""
    for word in words:
        if line and len(line) + len(word) > _WIDTH:
            yield line
            line = ""
        line = f"{line} {word}".lstrip()
    yield line


def of_json(document):
    return "".join(f"{line}\n" for line in _lines(document) if line)


class _Reader(HTMLParser):
    _INLINE = frozenset(
        {"a", "b", "code", "em", "i", "small", "span", "strong", "time", "line", "rect", "text"}
    )

    def __init__(self):
        super().__init__()
        self.text, self._is_hidden = "", False

    def handle_starttag(self, tag, attrs):
        given, self._is_hidden = dict(attrs), tag in ("script", "style")
        if tag in ("td", "th"):
            self.text += " | "
        elif tag == "path" and (marks := re.findall(r"[\d.]+,[\d.]+", given["d"])):
            self.text += f" ({given.get('class')}: {len(marks)} points, {marks[0]} to {marks[-1]})"
        elif tag in ("text", "span"):
            self.text += " "
        elif given.get("class") == "onset":
            self.text += f" (onset at {given['x1']})"
        elif tag not in self._INLINE:
            self.text += "\n" + "#" * int(tag[1]) + " " if re.fullmatch(r"h\d", tag) else "\n"
        if label := given.get("aria-label") or (tag == "a" and given.get("href")):
            self.text += f"[{label}] "

    def handle_endtag(self, tag):
        self._is_hidden = False
        self.text += " " if tag == "span" else ""

    def handle_data(self, data):
        self.text += "" if self._is_hidden else data.replace("\n", " ")


def of_html(page):
    """Its words, links and charts, with no styles or scripts."""
    (reader := _Reader()).feed(page)
    return "".join(f"{' '.join(line.split())}\n" for line in reader.text.splitlines() if line.strip())


def of_metrics(scrape):
    """A histogram takes one line, which has the buckets at which its count rises."""
    lines = []
    for family in sorted(text_string_to_metric_families(scrape), key=lambda family: family.name):
        lines.append(f"{family.name} ({family.type}): {family.documentation}")
        series, below = defaultdict(list), defaultdict(int)
        for name, labels, value, *_ in family.samples:
            bound = labels.pop("le", None)
            key, part = " ".join(map("=".join, sorted(labels.items()))), name.removeprefix(family.name)
            is_whole = float(value).is_integer() and "timestamp" not in name
            shown = str(int(value)) if is_whole else number(float(value), name)
            if bound is None:
                series[key].append(f"{part[1:]} {shown}".strip())
            elif value > below[key]:
                series[key].append(f"≤{float(bound):.3g} {shown}")
                below[key] = value
        lines += sorted(f"  {{{key}}} {', '.join(parts)}" for key, parts in series.items())
    return "\n".join(lines) + "\n"
