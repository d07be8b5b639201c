"""Fingerprints of `recall` options. Stored series and store folders go by them, so they must never change."""

from collections.abc import Sequence

from pydantic_core import to_json

from soakd.daemon.workloads.base import fingerprint
from soakd.daemon.workloads.recall.options import RecallOptions
from soakd.storage.records import Json

# A fingerprint has always held these keys at this place, whichever the store.
_STORE_KEYS = {"shard_size": 100, "window": 40, "embedder": None, "remember": None, "search": None}
_STORE_KEYS_FOLLOW = "background"
_IDENTITY_KEYS = ("seed", "store", "note_size", "background", "shard_size", "embedder", "namespace")


def every_option(options: RecallOptions) -> Json:
    stated, ordered = options.model_dump(mode="json"), {}
    for key, value in stated.items():
        ordered[key] = value
        if key == _STORE_KEYS_FOLLOW:
            ordered |= _STORE_KEYS
    return ordered


def store_folder_name(options: RecallOptions, own_facts: Sequence[str] = ()) -> str:
    """Options that change what is stored start a new store, in a folder of its own."""
    every = every_option(options)
    if options.notes:  # what one search once found says nothing about another
        return fingerprint(to_json(every | {"copy_of": None}).decode())
    identity = {key: every[key] for key in (*_IDENTITY_KEYS, *options.identity_keys)}
    return fingerprint(to_json(identity | ({"facts": own_facts} if own_facts else {})).decode())
