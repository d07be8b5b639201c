"""What an embedded tier's `model` can name, and where models are kept."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from soakd.daemon.support.paths import expanded

DEFAULT_MODELS = {
    "small": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "medium": "ibm-granite/granite-4.0-350m",
}
_HUB_NAME = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:[/:](?P<file>\w[\w./-]*))?")
_HUB_PREFIX = re.compile(r"^(https?://)?(huggingface\.co|hf\.co)/", re.IGNORECASE)


def models_dir() -> Path:
    return Path(os.environ.get("SOAKD_MODELS") or platformdirs.user_cache_path("soakd") / "models")


@dataclass(frozen=True)
class HubModel:
    repo: str
    file: str | None  # a GGUF's name, or a part of it such as Q4_K_M

    @property
    def path(self) -> Path:
        name = "--".join(filter(None, [self.repo, self.file])).replace("/", "--")
        return models_dir() / f"{name.removesuffix('.gguf')}.gguf"


def locate(model: str, folder: Path) -> Path | HubModel:
    """A GGUF file, `owner/repo`, `owner/repo/file.gguf` or `owner/repo:quantization`."""
    path = expanded(Path(model), folder)
    if path.is_file():
        return path
    name = re.sub(r"/(blob|resolve|tree)/main", "", _HUB_PREFIX.sub("", model)).rstrip("/")
    match = _HUB_NAME.fullmatch(name)
    # `models/old/m.gguf` reads like a hub name too, but not where there is a folder `models`.
    local = name.lower().endswith(".gguf") and (folder / model.partition("/")[0]).is_dir()
    if not match or match["repo"].lower().endswith(".gguf") or local:
        raise ValueError(f"there is no file {path}. Name a GGUF file, or a hub repo as owner/name")
    return HubModel(match["repo"], match["file"])
