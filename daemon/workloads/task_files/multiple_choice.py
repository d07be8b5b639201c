"""Turns the answers of a file's multiple-choice tasks into letters."""

import re
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any

from soakd.common.errors import SoakdError
from soakd.daemon.workloads import grading
from soakd.storage.records import Json

ASSUMED_FROM_0 = "Its answers are taken to count the options from 0. If they count from 1, use letters."


def list_options(task: Json) -> None:
    """Options may be a list, a table by label, or ARC's lists of `text` and `label`."""
    options = task.get("choices")
    if isinstance(options, dict):
        if isinstance(options.get("text"), list) and isinstance(options.get("label"), list):
            options = dict(zip(map(str, options["label"]), options["text"], strict=False))
        if (label := str(task.get("expect"))) in options:
            task["expect"] = ascii_uppercase[list(options).index(label) % len(ascii_uppercase)]
        options = list(options.values())
    if isinstance(options, list):
        texts = ["" if each is None else str(each) for each in options]
        marks = [
            re.match(rf"\(?{a}[.):] +", text, re.I) for a, text in zip(ascii_uppercase, texts, strict=False)
        ]
        is_lettered = len(marks) == len(texts) and all(marks)
        task["choices"] = (
            [text[m.end() :] for m, text in zip(marks, texts, strict=True) if m] if is_lettered else texts
        )


def _by_text(answer: Any, options: Sequence[str]) -> int | None:
    texts = [grading.normalize(option) for option in options]
    return texts.index(text) if (text := grading.normalize(str(answer))) in texts else None


def _as_index(task: Json) -> int | None:
    return int(text) if re.fullmatch(r"[0-9]{1,2}", text := str(task["expect"]).strip()) else None


def first_index(tasks: Sequence[Json]) -> tuple[int | None, bool]:
    """What the file's answers count its options from, if they do; and whether that is certain.

    One answer alone cannot tell: 2 may be the option "2", the second option or the third.
    """
    numbered = [(index, task["choices"]) for task in tasks if (index := _as_index(task)) is not None]
    are_texts = all(_by_text(index, options) is not None for index, options in numbered)
    fitting = [
        first for first in (0, 1) if all(0 <= index - first < len(options) for index, options in numbered)
    ]
    if are_texts or not fitting:
        return None, True
    return fitting[0], len(fitting) == 1


def answer_as_letters(task: Json, first: int | None) -> None:
    options, answers = task["choices"], task["expect"]
    if first is not None and (index := _as_index(task)) is not None:
        answers = ascii_uppercase[(index - first) % len(ascii_uppercase)]
    letters = []
    for answer in answers if isinstance(answers, list) else [answers]:
        lettered = re.fullmatch(r"\(?([A-Za-z])(?:[.):](?: .*)?)?", str(answer).strip())
        place = ascii_uppercase.index(lettered[1].upper()) if lettered else None
        if place is None or place >= len(options):
            place = _by_text(answer, options)
        if place is None or place >= len(ascii_uppercase):
            raise SoakdError(
                f"expect: {str(answer)[:60]!r} is not one of its {len(options)} options, nor a letter of one"
            )
        letters.append(ascii_uppercase[place])
    task["expect"] = letters if len(letters) > 1 else letters[0] if letters else ""
