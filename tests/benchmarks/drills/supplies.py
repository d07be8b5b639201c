"""The servers and models that the drills need. Each is fetched or made once."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from soakd.daemon.engine.fetch import fetch
from soakd.daemon.engine.models import DEFAULT_MODELS, HubModel

LARGER_OF_THE_SAME_FAMILY = "HuggingFaceTB/SmolLM2-360M-Instruct"  # so that only the weights change
GRANITE = "ibm-granite/granite-4.0-350m"  # the smallest that calls tools
# IBM's chat template for it (Apache-2.0), put into Go's language for Ollama.
GRANITE_TEMPLATE = Path(__file__).with_name("granite.gotmpl").read_text()
PACKAGES = {  # a prefix each, as in the Makefile
    "ollama": "ollama=*=cpu*",
    "llama.cpp": "llama.cpp=*=cpu*",
    "llama.cpp-7327": "llama.cpp=7327=cpu*",
}


@dataclass(frozen=True)
class Supplies:
    ollama: Path
    llama_server: Path
    older_llama_server: Path
    model: Path
    coarser_model: Path
    larger_model: Path


def granite() -> Path:
    fetch(model := HubModel(GRANITE, None))
    return model.path


def gather(prefixes: Path) -> Supplies:
    for name, package in PACKAGES.items():
        if not (prefixes / name / "bin").exists():
            create = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge"]
            subprocess.run([*create, "--prefix", prefixes / name, package], check=True)
    small, larger = HubModel(DEFAULT_MODELS["small"], None), HubModel(LARGER_OF_THE_SAME_FAMILY, None)
    fetch(small)
    fetch(larger)
    if not (coarser := prefixes / "coarser-Q4_0.gguf").exists():
        partial = coarser.with_suffix(f".{os.getpid()}")
        quantize = [prefixes / "llama.cpp/bin/llama-quantize", "--allow-requantize"]
        subprocess.run([*quantize, small.path, partial, "Q4_0", "1"], check=True, capture_output=True)
        partial.replace(coarser)
    return Supplies(
        prefixes / "ollama/bin/ollama",
        prefixes / "llama.cpp/bin/llama-server",
        prefixes / "llama.cpp-7327/bin/llama-server",
        small.path,
        coarser,
        larger.path,
    )
