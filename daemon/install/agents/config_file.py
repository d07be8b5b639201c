"""Another program's config, in YAML, JSON5 or as a .env file, and where each URL stands in it."""

import json
import re
import warnings
from dataclasses import dataclass
from pathlib import Path

from ruamel.yaml import YAML

from soakd.common.errors import SoakdError
from soakd.common.units import MIB
from soakd.daemon.support.fields import read_text

# Each URL is tagged with its offset before the text is parsed, since no parser tells where a value stood.
_SCHEME = re.compile(r"https?://", re.IGNORECASE)
_TAG = re.compile(r"soakd-at-(\d+)-")
_LONGEST_LEAD = 60
_ASSIGNMENT = re.compile(r"""^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*["']?([^\s"']*)""", re.MULTILINE)
_JSON5_TOKEN = re.compile(
    r"""(?P<comment>//[^\n]*|/\*.*?(?:\*/|\Z))
    |(?P<quote>["'])(?P<text>(?:\\.|(?!(?P=quote))[^\\])*+)(?P=quote)?
    |(?P<word>[\w$.+-]+)|[^\s]""",
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True)
class StatedUrl:
    url: str  # may hold a key
    place: str  # a file and a line, or a variable
    lead: str = ""  # its key, as it is typed
    closing: str = ""


class ConfigFile:
    def __init__(self, path: Path) -> None:
        """The error never quotes the file, which may hold keys."""
        self.path, self._text = path, read_text(path, MIB)
        tagged = _SCHEME.sub(lambda found: f"soakd-at-{found.start()}-{found[0]}", self._text)
        try:
            self.content = _parse(path, tagged)
        except Exception:  # a YAML tag can raise errors of any kind, and they quote its value
            raise SoakdError(f"{path} has a syntax error, or a form that soakd does not read.") from None

    def url(self, key: str, value: str) -> StatedUrl | None:
        """For a value in `content`."""
        if not (tag := _TAG.match(value)) or int(tag[1]) >= len(self._text):
            return None
        before = self._text[: int(tag[1])]
        line = before.count("\n") + 1
        lead = re.search(rf"""["']?{re.escape(key)}["']?[ \t]*[:=][ \t]*(["']?)\Z""", before[-_LONGEST_LEAD:])
        return StatedUrl(
            _TAG.sub("", value).strip(),
            f"line {line} of {self.path}",
            *((lead[0], lead[1]) if lead else ()),
        )


def _parse(path: Path, text: str) -> object:
    if path.name == ".env":
        return dict(_ASSIGNMENT.findall(text))
    if path.suffix != ".yaml":
        return json.loads(_as_json(text) or "{}")
    reader = YAML(typ="safe", pure=True)
    reader.allow_duplicate_keys = True
    with warnings.catch_warnings(action="ignore"):  # they quote the file
        return reader.load(text)


def _as_json(json5: str) -> str:
    """Only its strings and its shape matter, so numbers and other bare words become strings too."""
    tokens: list[str] = []
    for token in _JSON5_TOKEN.finditer(json5):
        if token["quote"] or token["word"]:
            tokens.append(json.dumps(token["word"] or re.sub(r"\\([/'\"\\])", r"\1", token["text"])))
        elif token[0] in ("}", "]") and tokens[-1:] == [","]:
            tokens[-1] = token[0]
        elif not token["comment"]:
            tokens.append(token[0])
    return "".join(tokens)
