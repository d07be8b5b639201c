"""All that a workload or a store from another package imports. These names stay from release to release."""

from soakd.common.errors import SoakdError
from soakd.daemon.providers.chat import Message, Reply, Request
from soakd.daemon.support.fields import Duration, LocalPath, Section, Size
from soakd.daemon.workloads.base import Agent, Grade, Item, Load, Place, Round, Ungraded, Workload
from soakd.daemon.workloads.recall.options import RecallOptions
from soakd.daemon.workloads.recall.stores.base import Memories, Store, StoreError
from soakd.storage.traits import Traits

__all__ = [
    "Agent",
    "Duration",
    "Grade",
    "Item",
    "Load",
    "LocalPath",
    "Memories",
    "Message",
    "Place",
    "RecallOptions",
    "Reply",
    "Request",
    "Round",
    "Section",
    "Size",
    "SoakdError",
    "Store",
    "StoreError",
    "Traits",
    "Ungraded",
    "Workload",
]
