"""What each measured quantity is called, and its unit."""

from dataclasses import dataclass

from soakd.analysis.curves import Curve, Quantity
from soakd.analysis.observations.memory import REST_OF_TREE
from soakd.common.formatting import Unit, capitalised, format_size, percent, seconds, speed, whole


@dataclass(frozen=True, slots=True)
class QuantityWording:
    noun: str
    unit: Unit
    title_suffix: str = ""
    preposition: str = "on"

    @property
    def is_share(self) -> bool:
        return self.unit is percent

    def where(self, series: str | None) -> str:
        article = "the " if series == REST_OF_TREE else ""
        return f" {self.preposition} {article}{series}" if series else ""

    def name(self, series: str | None) -> str:
        return self.noun + self.where(series)


QUANTITIES: dict[Quantity, QuantityWording] = {
    "ttft": QuantityWording("first token", seconds),
    "decode": QuantityWording("decoding", speed),
    "prefill": QuantityWording("reading the prompt", speed),
    "agent_finishes": QuantityWording("the share of runs without a crash", percent),
    "store_answers": QuantityWording("the share of rounds without a store error", percent),
    "duration": QuantityWording("a whole task", seconds),
    "call_duration": QuantityWording("a whole call", seconds),
    "pass_rate": QuantityWording("pass rate", percent),
    "availability": QuantityWording("the share of tasks answered", percent),
    "cache_reuse": QuantityWording("cache reuse", percent),
    "cold_calls": QuantityWording("calls that waited for a load", percent),
    "gpu_share": QuantityWording("share of the model on the GPU", percent),
    "recall": QuantityWording("retrieval", percent, ", all ages together"),
    "fresh_recall": QuantityWording("retrieval of facts under an hour old", percent),
    "search_time": QuantityWording("memory search", seconds),
    "miss_time": QuantityWording("a search that finds nothing", seconds),
    "cpu_probe": QuantityWording("the fixed CPU probe", seconds),
    "memory_probe": QuantityWording("the fixed memory probe", seconds),
    "gpu_memory": QuantityWording("GPU memory", format_size),
    "descriptors": QuantityWording("the number of open files", whole),
    "threads": QuantityWording("the number of threads", whole),
    "processes": QuantityWording("the number of processes", whole),
    "folder_bytes": QuantityWording("the folder's size", format_size),
    "folder_files": QuantityWording("the number of files", whole),
    "folder_scan": QuantityWording("a scan of the folder", seconds),
    "disk_free": QuantityWording("free disk space", format_size),
    "available_memory": QuantityWording("available memory", format_size),
    "process_memory": QuantityWording("memory", format_size, ", anonymous plus swapped", "of"),
    "calls_finished": QuantityWording("the share of calls that finish", percent),
    "prompt_size": QuantityWording("tokens in a prompt", whole),
}


def curve_title(curve: Curve) -> str:
    quantity = QUANTITIES[curve.quantity]
    return capitalised(quantity.name(curve.series)) + quantity.title_suffix
