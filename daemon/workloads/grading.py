"""Graders: programs that read an answer."""

import json
import re
import unicodedata
from decimal import Decimal
from typing import Any

from soakd.daemon.workloads.base import Grade

_NUMBER = re.compile(
    r"(?<![\w.])(?:(?<![)\]])-\$?)?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?![\d]|\.\d)"
)
_DENIED = re.compile(r"(\bnot|n't)\s+\W?$")
_DECLINED = re.compile(
    r"\b(i|we)\b.{0,12}\b(do not|don't|cannot|can't|can not|won't|unable to|not able to)\b"
    r"|\bi(?:'m| am) not sure\b|\bno (information|record|mention|way to know)\b|^\W*unknown\b|\bis unknown\b"
    r"|\bnot (mentioned|provided|specified|stated|given|listed|known|enough information)\b"
    r"|\b(do not|don't|does not|doesn't) (say|mention|contain|include|specify|provide)\b"
)
_LOOP = re.compile(r"(.{1,40}?)\1{7,}", re.S)
_LOOP_SAMPLE = 2000
_JSON_STARTS = 50


def normalize(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).casefold().replace("’", "'").replace("−", "-")
    return " ".join(text.split())


def as_number(text: str) -> Decimal | None:
    text = normalize(text)
    return Decimal(text.replace(",", "").replace("$", "")) if _NUMBER.fullmatch(text) else None


def numbers_in(text: str) -> list[Decimal]:
    """In order, without those that the text denies."""
    text = normalize(text)
    return [
        Decimal(match[0].replace(",", "").replace("$", ""))
        for match in _NUMBER.finditer(text)
        if not _denied(text, match)
    ]


def _denied(text: str, match: re.Match[str]) -> bool:
    return bool(_DENIED.search(text, max(0, match.start() - 8), match.start()))


def mentions(text: str, answer: str) -> bool:
    """As a whole word, phrase or number: 17 is in "It is 17.0!", but not in "170", "-17" or "not 17"."""
    if (number := as_number(answer)) is not None:
        return number in numbers_in(text)
    text, answer = normalize(text), normalize(answer)
    answer = answer.rstrip(".!") or answer
    # Scripts written without spaces have no word boundaries to ask for.
    edge = r"[^\W_\u0e00-\u0eff\u3040-\u9fff]"
    before, after = (re.match(edge, character) for character in (answer[:1], answer[-1:]))
    pattern = f"{f'(?<!{edge})' if before else ''}{re.escape(answer)}{f'(?!{edge})' if after else ''}"
    return any(not _denied(text, match) for match in re.finditer(pattern, text))


def json_in(text: str) -> Any:
    """The first object or list, bare or in a code fence; else None."""
    decoder = json.JSONDecoder()
    for start, _ in zip(re.finditer(r"[{\[]", text), range(_JSON_STARTS), strict=False):
        try:
            return decoder.raw_decode(text, start.start())[0]
        except (ValueError, RecursionError):
            continue
    return None


def json_difference(expected: Any, found: Any, path: str = "") -> str | None:
    """The first expected part that is missing or differs. Extra keys and letter case do not count."""
    if isinstance(expected, dict) and isinstance(found, dict):
        pairs = [(f"{path}.{key}", value, found.get(key, ...)) for key, value in expected.items()]
    elif isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        pairs = [(f"{path}[{n}]", *pair) for n, pair in enumerate(zip(expected, found, strict=True))]
    elif found is ...:
        return f"`{path.lstrip('.')}` is missing"
    elif _same_value(expected, found):
        return None
    else:
        name = path.lstrip(".") or "the value"
        return f"`{name}` is {json.dumps(found)[:100]}, not {json.dumps(expected)[:100]}"
    return next(filter(None, (json_difference(wanted, got, at) for at, wanted, got in pairs)), None)


def _same_value(expected: Any, found: Any) -> bool:
    if isinstance(expected, str) and isinstance(found, str):
        return normalize(expected) == normalize(found)
    return bool(expected == found) and isinstance(expected, bool) == isinstance(found, bool)


def is_degenerate(text: str) -> bool:
    """Mostly one short piece, over and over."""
    sample = text.strip()[:_LOOP_SAMPLE]
    looping = sum(len(match[0]) for match in _LOOP.finditer(sample))
    return len(sample) >= 16 and looping >= 0.8 * len(sample)


def declines(text: str) -> bool:
    return bool(_DECLINED.search(normalize(text)))


def passed(explanation: str, expected: str | None = None) -> Grade:
    return Grade("pass", None, explanation, expected)


def missed(text: str, explanation: str, expected: str | None = None, reason: str = "wrong") -> Grade:
    """The grade of an answer that is not right, by the way in which it is not."""
    if not text.strip():
        return Grade("abstain", "empty", "The reply is empty.", expected)
    if is_degenerate(text):
        return Grade("fail", "degenerate", "The reply repeats one piece over and over.", expected)
    if reason == "wrong" and declines(text):
        return Grade("abstain", "declined", "The reply declines to answer.", expected)
    return Grade("fail", reason, explanation, expected)


def grade_json(text: str, expected: Any) -> Grade:
    shown = json.dumps(expected, ensure_ascii=False)
    if (found := json_in(text)) is None:
        return missed(text, "The reply holds no valid JSON.", shown)
    if difference := json_difference(expected, found):
        return Grade("fail", "wrong", f"In the reply, {difference}.", shown)
    return passed("The reply's JSON has every expected value.", shown)


def codes_in(text: str) -> set[Decimal]:
    """The four-digit numbers, which is what the generated facts hold."""
    return {number for number in numbers_in(text) if 1000 <= number <= 9999}


def grade_code(text: str, code: int, stale: int | None = None) -> Grade:
    """A reply that lists several codes has not answered, though it may tell the old one with the new."""
    codes, expected = codes_in(text), str(code)
    said_to_be_current = re.search(
        rf"\b(now|currently|changed to|moved to)\W+([a-z]+ ){{0,3}}{stale}\b", normalize(text)
    )
    if codes - {stale} == {code} and not said_to_be_current:
        return passed("The reply gives the right number.", expected)
    if codes - {code} == {stale}:
        return missed(text, "The reply gives the value from before the update.", expected, "stale")
    if code in codes:
        return missed(text, "The reply lists the right number among others.", expected, "ambiguous")
    return missed(text, "The reply does not give the right number.", expected)


def grade_sum(text: str, total: int) -> Grade:
    """The working may come before the result or after it."""
    numbers = numbers_in(text)
    if total in numbers[:1] + numbers[-1:]:
        return passed("The reply gives the right result.", str(total))
    return missed(text, "The reply does not give the right result.", str(total))
