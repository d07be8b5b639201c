"""The workloads that a schedule can name."""

from typing import Any

from soakd.daemon.workloads.base import Workload
from soakd.daemon.workloads.canary import Canary
from soakd.daemon.workloads.prompts import Prompts

WORKLOADS: dict[str, type[Workload[Any]]] = {
    "canary": Canary,
    "prompts": Prompts,
}
