"""The stores that soakd searches itself, by the name that `store` takes."""

from collections.abc import Callable
from pathlib import Path

from soakd.daemon.workloads.recall.options import RecallOptions
from soakd.daemon.workloads.recall.stores.base import Store
from soakd.daemon.workloads.recall.stores.commands import Commands
from soakd.daemon.workloads.recall.stores.embeddings import Embeddings
from soakd.daemon.workloads.recall.stores.files import Files
from soakd.daemon.workloads.recall.stores.sqlite import FullText, Window

STORES: dict[str, Callable[[RecallOptions, Path], Store]] = {
    "fts5": lambda options, folder: FullText(folder),
    "files": lambda options, folder: Files(folder / "notes"),
    "sharded": lambda options, folder: Files(folder / "notes", options.shard_size),
    "window": lambda options, folder: Window(folder, options.window),
    "embeddings": Embeddings,
    "command": lambda options, folder: Commands(options),
}
