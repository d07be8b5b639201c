"""One call through soakd's own client, to a scripted server."""

from soakd.daemon.providers.call import Deadlines, StreamedCall
from soakd.daemon.providers.chat import Message, Request
from soakd.daemon.providers.dialect import Target
from soakd.daemon.providers.table import APIS

ONE_OF_EACH_API = ("ollama", "llama-server", "anthropic")
QUESTION = Request([Message("system", "Be brief."), Message("user", "What is 8 + 9?")], max_tokens=100)


def target(server, model="tiny", **settings):
    return Target(APIS[server.api].base_url(server.url), model, **settings)


def prepared(server, request=QUESTION, *, first_token_s=60, stall_s=60, total_s=60, **settings):
    deadlines = Deadlines(first_token_s, stall_s, total_s)
    return StreamedCall(APIS[server.api].dialect, target(server, **settings), request, deadlines)


async def call(server, request=QUESTION, **settings):
    return await prepared(server, request, **settings).run()
