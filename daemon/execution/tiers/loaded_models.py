"""Whose the models loaded in one server are, and how to call one without reloading it or evicting another."""

import hashlib
import time
from dataclasses import dataclass, field, replace

from soakd.daemon.providers.dialect import Target
from soakd.daemon.providers.inspection import Facts, LoadedModel

_USUAL_CAPACITY = 3  # OLLAMA_MAX_LOADED_MODELS, which cannot be read
_LOADED_SIZE = 1.2  # of the file, with its context
_SHORTEST_LOAD_S = 0.1
_MOST_REMEMBERED = 20


def was_replaced(before: Facts, after: Facts, load_s: float | None) -> bool:
    """Whether a model that was loaded has surely been loaded again."""
    old, new = before.own_resident, after.own_resident
    if not old or not new or (load_s is not None and load_s < _SHORTEST_LOAD_S):
        return False
    windows = before.context_tokens, after.context_tokens
    same_models = (before.residents or {}).keys() == (after.residents or {}).keys()
    return (
        old.digest != new.digest
        or (None not in windows and windows[0] != windows[1])
        or (load_s is not None and old.is_pinned and not new.is_pinned)
        or (same_models and bool(after.runners) and bool(before.runners - after.runners))
    )


@dataclass(frozen=True)
class _AsLeft:
    """A model as its owner left it."""

    model: LoadedModel
    is_seen_in_use: bool  # else soakd only found it loaded


@dataclass
class LoadedModels:
    """A loaded model is the owner's, unless only soakd's calls keep it loaded."""

    ours: dict[str, int | None] = field(default_factory=dict)  # each with its window
    evicts: list[list[str]] = field(default_factory=list)  # a model, and one that loading it pushed out
    reloads: list[str] = field(default_factory=list)  # the settings under which a call reloaded the owner's

    def __post_init__(self) -> None:
        self._left: dict[str, _AsLeft] = {}
        self._has_looked = False
        self.owners_models: list[LoadedModel] = []  # as last listed, which a hung server no longer does

    def see(self, facts: Facts, used_by_owner: set[str]) -> None:
        if (residents := facts.residents) is None:
            self._left.clear()  # the server may come back with another default window
            return
        self._left = {name: x for name, x in self._left.items() if name in residents or x.is_seen_in_use}
        if not self._has_looked:  # the owner may have pinned one while soakd was stopped
            used_by_owner = used_by_owner | {
                name for name in self.ours if name in residents and residents[name].is_pinned
            }
        was_ours, self.ours, self._has_looked = self.ours, {}, True
        for name, model in residents.items():
            if name in was_ours and was_ours[name] == model.window and name not in used_by_owner:
                self.ours[name] = model.window
            elif name in used_by_owner or name not in self._left:
                self._left[name] = _AsLeft(model, is_seen_in_use=name in used_by_owner)
            elif 0 < self._left[name].model.expires < time.time() < model.expires:
                self.ours[name] = model.window
        self.owners_models = [model for name, model in residents.items() if name not in self.ours]

    def is_owners(self, facts: Facts) -> bool:
        return bool(facts.own_resident) and facts.own_name not in self.ours

    def as_found(self, target: Target, facts: Facts) -> Target:
        """Any other window reloads a model, and any keep-alive replaces its owner's."""
        if self.is_owners(facts):
            return replace(target, context=facts.context_tokens or target.context, keep_alive=None)
        left = self._left.get(facts.own_name or "")
        is_same = left and left.model.digest == facts.digest
        return replace(target, context=target.context or (left.model.window if left and is_same else None))

    def note_load(self, after: Facts) -> None:
        if after.own_name and (model := after.own_resident):
            self.ours[after.own_name] = model.window

    def note_evictions(self, before: Facts, after: Facts) -> list[str]:
        """Returns the owner's models that soakd's load pushed out."""
        if before.loaded is not False or after.residents is None or not after.own_name:
            return []
        gone = {
            name: model
            for name, model in (before.residents or {}).items()
            if name not in after.residents and (not model.expires or model.expires > time.time())
        }
        pairs = [[after.own_name, name] for name in gone]
        self.evicts = [*(pair for pair in self.evicts if pair not in pairs), *pairs][-_MOST_REMEMBERED:]
        return [model.name for name, model in gone.items() if name not in self.ours]

    def note_reload(self, target: Target, before: Facts) -> None:
        self.reloads = [*self.reloads, _settings(target, before)][-_MOST_REMEMBERED:]

    def would_reload(self, target: Target, facts: Facts) -> bool:
        return self.is_owners(facts) and _settings(target, facts) in self.reloads

    def at_risk(self, facts: Facts, free_ram: float | None, free_vram: float | None) -> str | None:
        """The owner's model that loading this one would probably evict. Unknown room counts as none."""
        if facts.loaded is not False or not facts.residents:
            return None
        needed = (facts.model_bytes or 0) * _LOADED_SIZE
        is_full = len(facts.residents) >= (facts.most_residents or _USUAL_CAPACITY)
        for name, resident in facts.residents.items():
            room = free_vram if resident.on_gpu else free_ram
            crowded = is_full or room is None or needed > room
            if name not in self.ours and (crowded or [facts.own_name, name] in self.evicts):
                return resident.name
        return None


def _settings(target: Target, facts: Facts) -> str:
    """After a change to any of these, a call is worth another try."""
    settings = (facts.own_name, facts.version, facts.digest, facts.context_tokens, target.extra_body)
    return hashlib.sha256(repr(settings).encode()).hexdigest()[:12]
