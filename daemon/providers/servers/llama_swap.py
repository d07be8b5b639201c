"""llama-swap, a proxy that starts and stops other servers.

The servers behind it are never asked anything: any request would load a model, or keep it loaded.
"""

from dataclasses import replace

from soakd.daemon.providers.dialect import Target, Wire
from soakd.daemon.providers.inspection import Facts, LoadedModel, Version, fetch, listed_models, own_model
from soakd.daemon.providers.servers.base import ChatModel, ServerKind


class _RunningModel(Wire):
    model: str
    state: str | None = None


class _RunningModels(Wire):
    running: list[_RunningModel]


async def _running(target: Target) -> dict[str, bool] | None:
    """Whether each is ready."""
    listing = await fetch(target, "/running", _RunningModels)
    return {each.model: each.state == "ready" for each in listing.running} if listing else None


class LlamaSwap(ServerKind):
    title = watch_name = "llama-swap"
    program = r"llama-swap\S*( |$)"
    watch_pattern = r"(^|/)llama-swap\S*( |$)"
    usual_port = 8080
    address_flags = ("--listen", "-listen")
    busy_by_cpu = dual_stack = saves_idle_slots = True

    async def identify(self, target: Target) -> Facts | None:
        if not any(model.owned_by == self.title for model in await listed_models(target)):
            return None
        version = await fetch(target, "/api/version", Version)
        # Its groups can keep more loaded, but it does not say which.
        return Facts(self.title, version.version if version else None, most_residents=1)

    async def observe(self, target: Target, known: Facts) -> Facts:
        if (running := await _running(target)) is None:
            return known
        name = target.model
        if running and name not in running:  # it may be an alias
            own = own_model(await listed_models(target), target)
            if not own or own.load_state == "loaded":
                return known
        residents = {each: LoadedModel(each, 0, on_gpu=False) for each in running}
        return replace(known, residents=residents, own_name=name, loaded=running.get(name, False))

    async def chat_models(self, target: Target) -> list[ChatModel] | None:
        running, listed = await _running(target) or {}, await super().chat_models(target)
        return listed and [replace(model, loaded=model.name in running) for model in listed]
