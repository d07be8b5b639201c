"""The workloads that a schedule can name."""

from typing import Any

from soakd.daemon.workloads.base import Workload
from soakd.daemon.workloads.blast import Blast
from soakd.daemon.workloads.canary import Canary
from soakd.daemon.workloads.coding.workload import Coding
from soakd.daemon.workloads.command import Command
from soakd.daemon.workloads.conversation.workload import Conversation
from soakd.daemon.workloads.prompts import Prompts
from soakd.daemon.workloads.recall.workload import Recalling
from soakd.daemon.workloads.tools.workload import Tools
from soakd.daemon.workloads.triage import Triage

WORKLOADS: dict[str, type[Workload[Any]]] = {
    "canary": Canary,
    "prompts": Prompts,
    "triage": Triage,
    "recall": Recalling,
    "conversation": Conversation,
    "tools": Tools,
    "coding": Coding,
    "command": Command,
    "blast": Blast,
}
