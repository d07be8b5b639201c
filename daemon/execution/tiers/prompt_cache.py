"""Keeps soakd's prompts from piling up in a server that saves each old one."""

from dataclasses import replace
from os.path import commonprefix

from soakd.daemon.providers.chat import Request

_FIXED_NONCE = 583_920_471  # as long as any other, so that a prompt keeps its token count
_REUSED_SHARE = 0.6  # a server saves an old prompt only when under half of it stays


def with_fixed_nonce(request: Request) -> Request:
    """For a server that can be told to read a prompt afresh."""
    if request.nonce is None:
        return request
    first, *rest = request.messages
    content = first.content.replace(str(request.nonce), str(_FIXED_NONCE), 1)
    return replace(request, messages=[replace(first, content=content), *rest])


def goes_on_from(earlier: Request, request: Request) -> bool:
    old, new = ("\n".join(message.as_text() for message in each.messages) for each in (earlier, request))
    return len(commonprefix([old, new])) >= _REUSED_SHARE * len(old)  # noqa: RUF071 - of text
