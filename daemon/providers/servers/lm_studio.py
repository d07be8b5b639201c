"""LM Studio. By default it unloads the last model that a request loaded, to load the next."""

from dataclasses import dataclass, replace

from soakd.daemon.providers.dialect import Count, Target, Wire
from soakd.daemon.providers.inspection import Facts, LoadedModel, fetch, listed_models
from soakd.daemon.providers.servers.base import NOT_CHAT, ChatModel, Claims, ServerKind


class _InstanceSettings(Wire):
    context_length: Count | None = None


class _Instance(Wire):
    id: str
    config: _InstanceSettings | None = None


class _StudioModel(Wire):
    key: str
    type: str | None = None
    size_bytes: Count | None = None
    loaded_instances: list[_Instance]


class _StudioModels(Wire):
    models: list[_StudioModel]


@dataclass(frozen=True)
class _Named:
    """A model, or a loaded instance of one, under a name that a request can use."""

    name: str
    is_loaded: bool
    window: int | None = None
    size_bytes: int | None = None


async def _chat_models(target: Target) -> list[_Named]:
    """Releases before 0.4 have only the second route."""
    if not (listing := await fetch(target, "/api/v1/models", _StudioModels)):
        older = await listed_models(target, "/api/v0/models")
        chatting = (model for model in older if model.state and model.type != "embeddings")
        return [_Named(model.id, model.state == "loaded", model.loaded_context_length) for model in chatting]
    found = []
    for model in (each for each in listing.models if each.type != "embedding"):
        found += [
            _Named(each.id, True, each.config.context_length if each.config else None, model.size_bytes)
            for each in model.loaded_instances
        ] or [_Named(model.key, False, None, model.size_bytes)]
    return found


class LmStudio(ServerKind):
    title = "LM Studio"
    watch_name = "lm-studio"
    program = watch_pattern = r"(?i:lm[- ]studio|llmster)"
    usual_port = 1234

    async def identify(self, target: Target) -> Facts | None:
        return Facts(self.title, most_residents=1) if await _chat_models(target) else None

    async def observe(self, target: Target, known: Facts) -> Facts:
        models = await _chat_models(target)
        if not (own := next((model for model in models if model.name == target.model), None)):
            return known
        return replace(
            known,
            residents={m.name: LoadedModel(m.name, 0, False, m.window) for m in models if m.is_loaded},
            own_name=own.name,
            loaded=own.is_loaded,
            context_tokens=own.window,
            model_bytes=own.size_bytes,
        )

    async def claims(self, target: Target) -> Claims:
        listing = await fetch(target, "/api/v1/models", _StudioModels)
        doubled = (
            model.key for model in (listing.models if listing else ()) if len(model.loaded_instances) > 1
        )
        return Claims(doubled_model=next(doubled, None))

    async def chat_models(self, target: Target) -> list[ChatModel] | None:
        return [
            ChatModel(m.name, m.size_bytes, m.is_loaded)
            for m in await _chat_models(target)
            if not NOT_CHAT.search(m.name)
        ] or None
