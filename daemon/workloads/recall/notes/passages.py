"""Cuts a note into passages, and makes a question from one. tests/benchmarks/locomo.py scores those."""

import hashlib
import random
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

_LONGEST_PASSAGE, _LONGEST_WORD, _MOST_OWN_WORDS = 600, 14, 32
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0981-\u0dff"  # which `\w` leaves out
_TOKEN = re.compile(rf"(?:[^\W_]|[{_MARKS}])+")
_WORD = re.compile(rf"[{_UNSPACED}]{{2}}|(?:[^\W_{_UNSPACED}]|[{_MARKS}])+")
_PAIRS = re.compile(rf"(?=([{_UNSPACED}]{{2}}))")
_ADDRESS = re.compile(r"\b[a-z]{2,9}://\S+|\]\([^\s)\]]+")
_NO_LETTERS = re.compile(r"[^\w|]+|_")
_NUMBER = re.compile(r"\d+")
_HEADING = re.compile(r"\s*#+\s")
_BREAK = re.compile(r".*(?:[.!?] |[\u3002\uff01\uff1f])|.* ", re.DOTALL)
_WRAPPED_AT = 60  # a shorter line was ended on purpose
_FILLERS = frozenset(
    """about after again all also and any are because been before being but can could did does don for from
    had has have her here him his how into its just more most not now off one only other our out over she
    some such than that the their them then there these they this those too very was were what when where
    which while who why will with would you your""".split()
)


@dataclass(frozen=True)
class NotePassage:
    text: str
    first_line: int
    last_line: int
    before: str  # the passage above it


def split(body: str) -> Iterator[NotePassage]:
    """An item of a list, a line of a log or a paragraph. What is appended to a note changes none above it."""
    before = ""
    for lines, first in _paragraphs(body):
        for text in _pieces(" ".join(" ".join(lines).split())):
            if _TOKEN.search(text):
                yield NotePassage(text, first, first + len(lines) - 1, before)
                before = text


def _paragraphs(body: str) -> Iterator[tuple[list[str], int]]:
    lines: list[str] = []
    first = size = 0
    for number, line in enumerate(body.split("\n"), 1):
        if lines and not (size + len(line) <= _LONGEST_PASSAGE and _goes_on(lines[-1].rstrip(), line)):
            yield lines, first
            lines = []
        if line.strip():
            first, size = (first, size + len(line) + 1) if lines else (number, len(line))
            lines.append(line)
    if lines:
        yield lines, first


def _goes_on(above: str, line: str) -> bool:
    is_wrapped = len(above) >= _WRAPPED_AT and not above.endswith((".", "!", "?"))
    return is_wrapped and line.lstrip()[:1].islower() and not _HEADING.match(above)


def _pieces(text: str) -> Iterator[str]:
    """Shorter where each character is a token, so that they fit an embedder."""
    start, longest = 0, _LONGEST_PASSAGE // (2 if _PAIRS.search(text) else 1)
    while len(text) - start > longest:
        found = _BREAK.match(text, start + longest // 2, start + longest)
        end = found.end() if found else start + longest
        yield text[start:end].strip()
        start = end
    yield text[start:]


def letters(text: str) -> str:
    """What is left however a search wraps, marks or cases a text. Bars keep 1 from being found in 12."""
    plain = unicodedata.normalize("NFKC", text).casefold().replace("|", " ")
    return _NO_LETTERS.sub("", _NUMBER.sub(r"|\g<0>|", plain))


def digest(*parts: object) -> int:
    """63 bits, which SQLite holds as an integer."""
    joined = "/".join(map(str, parts)).encode(errors="surrogateescape")
    return int.from_bytes(hashlib.blake2b(joined, digest_size=8).digest()) >> 1


def cue_words(text: str) -> list[str]:
    """Those that a person might ask by: no numbers, addresses or hashes, which would be found for ever."""
    words: dict[str, str] = {}
    for word in () if _HEADING.match(text) else _WORD.findall(_ADDRESS.sub(" ", text)):
        is_plain = len(word) > 2 and word.isalpha() if word.isascii() else len(word) > 1
        if is_plain and len(word) <= _LONGEST_WORD and word.lower() not in _FILLERS:
            words.setdefault(word.lower(), word)
    return list(words.values())


def cue(seed: int, passage: NotePassage) -> str:
    """Its subject and a word or two of its own. Like a person's question, most have words that it lacks."""
    chance = random.Random(digest(seed, letters(passage.text)))
    subject, *rest = own = cue_words(passage.text)
    telling = sorted(rest, key=lambda word: (-len(word), chance.random()))[: chance.choice((1, 1, 1, 2))]
    known = {word.lower() for word in own}
    near = [word for word in cue_words(passage.before)[1:] if word.lower() not in known]
    strays = chance.sample(near, min(len(near), chance.choice((0, 3, 3, 3))))
    return " ".join([subject, *(word for word in rest if word in telling), *strays])


def own_words(text: str) -> str:
    """A query that any index which holds the passage should answer. No word can pass for a flag.

    The first word goes last, or a search that echoes its query would seem to have returned the passage.
    """
    first, *rest = _TOKEN.findall(text)[:_MOST_OWN_WORDS]
    return " ".join([*rest, first])


def for_an_index(text: str) -> str:
    """Where a script has no spaces, a second line has each pair of characters as a word."""
    words = [*_PAIRS.findall(text)]
    if words:
        words += (word for word in _WORD.findall(text) if word.isascii())
    return f"{text}\n{' '.join(words)}" if words else text
