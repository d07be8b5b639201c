"""Whether a reply gives an answer that has no letter or digit, such as `] )` or `>=`. It must match whole."""

import re

from soakd.daemon.workloads.grading.stance import is_asserted
from soakd.daemon.workloads.grading.text import answer_part, normalize

_ANNOUNCED = re.compile(r"\banswer(?: is\b|:)[: ]*")
_PUNCTUATION, _QUOTES = ".,;:!?", "`\"'$\u201c\u201d"


def is_symbols(answer: str) -> bool:
    return not any(character.isalnum() for character in answer)


def gives_symbols(reply: str, answer: str) -> bool:
    """Spaces do not count. Of several runs of symbols, the announced one is the answer, or else the last."""
    wanted = "".join(normalize(answer).split())
    text = re.sub(r"```\w*|</?answer>", " ", answer_part(reply))
    text = normalize(re.sub(r"\\boxed\{(.*)\}", r" answer: \1", text))
    if text.replace(" ", "") == wanted:
        return True
    text = re.sub(r"\*\*(?=\S)(.+?)\*\*", r"\1", text)
    if not any(quote in wanted for quote in _QUOTES):
        text = text.translate(dict.fromkeys(map(ord, _QUOTES)))
    *before, text = _ANNOUNCED.split(text)
    dress = "".join(mark for mark in _PUNCTUATION if mark not in wanted)
    runs = [
        (symbols, found.span())
        for found in re.finditer(r"[^\w\s](?:\s*[^\w\s])*", text)
        if (symbols := found[0].replace(" ", "").strip(dress)) and not set(symbols).isdisjoint(wanted)
    ]
    if not runs:
        return False
    symbols, span = runs[0 if before else -1]
    is_one_of_two = len(runs) > 1 and re.search(r"[^\w\s] or [^\w\s]", text)
    return symbols == wanted and is_asserted(text, *span) and not is_one_of_two
