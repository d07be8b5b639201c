"""Templates in which every value stays text."""

import re

import jinja2
from markupsafe import Markup

from soakd.common.terminal import printable

# An underscore inside a word is not emphasis, and names such as rate_limited should stay readable.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|~&]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]|(?<=^\d)[.)](?= )|:(?=//)")
# A command or a setting in backticks. These characters mean nothing in a code span or a table.
_COMMAND = re.compile(r"(?<!`)`([\w-][\w .=:/-]{0,100})`(?!`)")


def _html_text(value: object) -> object:
    return printable(value) if type(value) is str else value


def _markdown_text(value: object) -> str:
    """Every value is escaped, so that a name or a note cannot add a link, a table cell or a heading."""
    pieces = _COMMAND.split(printable(" ".join(str(value).split())))
    return "".join(
        f"`{piece}`" if number % 2 else _MARKDOWN.sub(lambda found: f"\\{found[0]}", piece)
        for number, piece in enumerate(pieces)
    )


def _with_code(text: str) -> Markup:
    pieces = _COMMAND.split(printable(text))
    return Markup("").join(Markup("<code>{}</code>").format(x) if n % 2 else x for n, x in enumerate(pieces))


def environment(*packages: str, is_html: bool) -> jinja2.Environment:
    """The packages' own templates, and the report's style sheet and table."""
    templates = jinja2.Environment(
        loader=jinja2.ChoiceLoader(
            [jinja2.PackageLoader(name) for name in (*packages, "soakd.exporters.report")]
        ),
        autoescape=is_html,
        finalize=_html_text if is_html else _markdown_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["with_code"] = _with_code
    return templates
