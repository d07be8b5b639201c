"""Whether a reply gives a word or a phrase."""

import re

from soakd.daemon.workloads.grading.numbers import as_number, numbers_in
from soakd.daemon.workloads.grading.stance import final_answer, is_asserted, is_denied
from soakd.daemon.workloads.grading.text import folded, normalize
from soakd.daemon.workloads.grading.yes_no import is_closed_question, stated_verdict

# Thai, Lao, Burmese, Khmer, Japanese and Chinese have no spaces, and Korean joins its endings on.
_LETTER = r"[^\W_\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af]"
_JOINED_BEFORE = re.compile(rf"(?:{_LETTER}|\d[.,:](?=\d))")
_JOINED_AFTER = re.compile(rf"{_LETTER}|(?<=\d)[.,]\d|(?<=[a-z])(?:\+\+|#)")
_OFFERED_BEFORE = re.compile(r"\b(?:or|than) (?:an? |the )?[\"']?$")
_OFFERED_AFTER = re.compile(r"[\"']?,? or ")
# A plain "x or y" may be two names for one thing. With a doubt, or a third name, they are guesses.
_NAME = r"[\w'-]{1,40}+(?: (?!or )[\w'-]{1,40}+){0,2}"
_GUESSES = re.compile(
    rf"\b(?:(?:either|maybe|perhaps|possibly|(?:could|might|may) be) {_NAME}"
    rf"|{_NAME}(?:(?:,| or) (?!or ){_NAME}){{1,9}})"
    rf",? or {_NAME}"
)


def _key(phrase: str) -> str:
    text = folded(phrase).strip("⟦⟧")
    return re.sub(r"^(?:the|an?) (?=[a-z]{3})", "", text.rstrip(". !") or text)


def _as_words(text: str) -> str:
    """Of the same length, so that places in it are places in the text."""
    return re.sub(r"\n|(?<=[a-z])-(?=[a-z])", " ", text)


def spans_of(phrase: str, text: str) -> list[tuple[int, int]]:
    """Where folded text has it whole: "Paris" is not in "Parisian", nor "5 hens" in "2.5 hens"."""
    key, text, spans = _as_words(_key(phrase)), _as_words(text), []
    start = text.find(key) if key else -1
    while start >= 0:
        end = start + len(key)
        before = (_JOINED_BEFORE.match(text, at) for at in range(max(0, start - 2), start))
        starts_inside = re.match(_LETTER, key) and any(found and found.end() == start for found in before)
        if not starts_inside and not (re.match(_LETTER, key[-1]) and _JOINED_AFTER.match(text, end)):
            spans.append((start, end))
        start = text.find(key, end)
    return spans


def contains(reply: str, text: str) -> bool:
    """Anywhere, as it is written or once both are undressed."""
    return normalize(text) in normalize(reply) or (
        text.replace(" ", "").isalnum() and folded(text) in folded(reply)
    )


def mentions(text: str, answer: str) -> bool:
    """As a whole word, phrase or number: 17 is in "It is 17.0!", but not in "170", "-17" or "not 17"."""
    if (number := as_number(answer)) is not None:
        return number in numbers_in(text)
    text = folded(text)
    return any(is_asserted(text, *span) for span in spans_of(answer, text))


def asserted_spans(phrase: str, text: str, question: str) -> list[tuple[int, int]]:
    """One of the question's own alternatives is not chosen by "spam or not" or by "larger than a cat"."""
    guesses = [] if " or " in _key(phrase) else [found.span() for found in _GUESSES.finditer(text)]
    spans = [
        (start, end)
        for start, end in spans_of(phrase, text)
        if is_asserted(text, start, end, question) and not any(a < end and start < b for a, b in guesses)
    ]
    if not spans_of(phrase, question):
        return spans
    return [
        (start, end)
        for start, end in spans
        if not _OFFERED_BEFORE.search(text, max(0, start - 12), start) and not _OFFERED_AFTER.match(text, end)
    ]


def gives_phrase(reply: str, phrase: str, question: str = "") -> bool:
    text, question = folded(reply), folded(question)
    text = final_answer(text) or text
    label = re.sub(r"^(?:not |non[- ])", "", key := _key(phrase))
    is_negated = label != key
    is_about_it = is_closed_question(question) and spans_of(label, re.split(r"[?\n]", question)[0])
    if is_about_it and not spans_of(label, text) and (verdict := stated_verdict(text)) is not None:
        return verdict != is_negated  # "Is this spam?" "Yes."
    if is_negated and any(is_denied(text, *span) for span in spans_of(label, text)):
        return not re.search(rf"\b{re.escape(label)} or not\b", text) or bool(
            asserted_spans(key, text, question)
        )
    return bool(asserted_spans(phrase, text, question))
