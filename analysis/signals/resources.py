"""The machine's resources: memory, processes, folders and disks."""

from soakd.analysis.observations.memory import REST_OF_TREE
from soakd.analysis.signals import folders, gpu, handles, host, liveness, memory
from soakd.analysis.signals.finding import Finding
from soakd.analysis.signals.like_for_like import TierHistory, baseline_start
from soakd.storage.history import History


def findings(history: History, tiers: list[TierHistory]) -> list[Finding]:
    video = gpu.findings(history)
    gpu_wall = next((found.wall for found in video if found.state == "degrading"), None)
    found = [*memory.findings(history, tiers, gpu_wall), *host.pressure(history), *video]
    with_servers = {each.subject for each in found if each.series == REST_OF_TREE}
    for name, every in history.trees.by("name"):
        tree = every.between(baseline_start(history, name))
        running = liveness.running(history, name, tree, has_server=name in with_servers)
        found += filter(None, [running, liveness.restarts(history, name, tree)])
        found += handles.findings(history, name, tree)
    return [*found, *folders.findings(history)]
