"""The default grader, which reads a reply according to the kind of answer that is expected."""

import re
from collections.abc import Sequence

from soakd.daemon.workloads.grading.choices import as_letter, choices_in, chosen
from soakd.daemon.workloads.grading.numbers import as_quantity, gives
from soakd.daemon.workloads.grading.phrases import gives_phrase
from soakd.daemon.workloads.grading.stance import is_asserted
from soakd.daemon.workloads.grading.text import answer_part, folded, normalize
from soakd.daemon.workloads.grading.yes_no import VERDICTS, verdict_of

_ANNOUNCED = re.compile(r"\banswer(?: is\b|:)[: ]*")
_PUNCTUATION, _QUOTES = ".,;:!?", "`\"'$\u201c\u201d"


def gives_answer(reply: str, answer: str, question: str = "", choices: Sequence[str] = ()) -> bool:
    if letter := as_letter(answer):
        return chosen(reply, choices or choices_in(question), question) == letter
    if (verdict := VERDICTS.get(folded(answer).rstrip(".!"))) is not None:
        return verdict_of(reply, question) == verdict
    if quantity := as_quantity(answer):
        return gives(reply, quantity, question)
    if is_symbols(answer):
        return gives_symbols(reply, answer)
    return gives_phrase(reply, answer, question)


def is_symbols(answer: str) -> bool:
    """An answer with no letter or digit, such as `] )` or `>=`, must match whole."""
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
