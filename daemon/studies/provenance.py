"""What it takes to repeat a run."""

import hashlib
import os
import platform
from importlib.metadata import version

import psutil

from soakd.common.formatting import format_size
from soakd.daemon.config import Config
from soakd.daemon.studies.runner import StudyRunner
from soakd.daemon.workloads.base import fingerprint


def provenance(runner: StudyRunner, config: Config, command: str) -> dict[str, str]:
    request = runner.request
    memory = format_size(psutil.virtual_memory().total)
    lines = {
        "command": command,
        "soakd": version("soakd"),
        "machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} CPUs, {memory}",
        "study file (SHA-256)": hashlib.sha256(request.path.read_bytes()).hexdigest(),
        "inputs": fingerprint([arm.workload.input_hash() for arm in request.arms]),
        "run": runner.run,
    }
    for tier in request.tiers:
        seen = runner.server(tier).get("seen", {})
        known = [
            f"{key.replace('_', ' ')} {seen[key]}" for key in ("digest", "server_version") if seen.get(key)
        ]
        lines[f"tier {tier}"] = ", ".join([config.tiers[tier].model, *known])
    return lines
