"""A child that downloads a hub model and converts it if need be. It reports progress as JSON lines."""

import fcntl
import io
import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, list_repo_files
from tqdm import tqdm

from soakd.common.errors import SoakdError
from soakd.daemon.engine.convert import check_convertible, convert
from soakd.daemon.engine.models import HubModel
from soakd.daemon.support.children import exit_with_parent

_SMALL_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
_PREFERRED_QUANTIZATIONS = ("q4_k_m", "q8_0", "")


def _report(step: str, done: float | None = None, total: float | None = None) -> None:
    print(json.dumps({"step": step, "done": done, "total": total}), flush=True)


class _Progress(tqdm):  # type: ignore[type-arg]
    def __init__(self, *arguments: Any, **options: Any) -> None:
        options.pop("name", None)
        options.update(file=io.StringIO(), disable=False, mininterval=0.2)
        super().__init__(*arguments, **options)

    def display(self, *_: Any, **__: Any) -> None:
        _report("downloading", self.n, self.total)


def choose_gguf(files: list[str], wanted: str | None) -> str | None:
    whole = sorted(f for f in files if f.lower().endswith(".gguf") and not re.search(r"mmproj|-of-\d+\.", f))
    for part in [wanted.lower()] if wanted else _PREFERRED_QUANTIZATIONS:
        if matches := [file for file in whole if part in file.lower()]:
            return min(matches, key=len)
    if wanted:
        raise SoakdError(f"It has no GGUF like {wanted}. It has: {', '.join(whole) or 'none'}.")
    return None


def _obtain(model: HubModel, scratch: Path) -> Path:
    files = list_repo_files(model.repo)
    if name := choose_gguf(files, model.file):
        return Path(hf_hub_download(model.repo, name, local_dir=scratch, tqdm_class=_Progress))
    shards = [file for file in files if re.fullmatch(r"model[\w-]*\.safetensors", file)]
    if not shards or "tokenizer.json" not in files:
        raise SoakdError("It has neither a GGUF, nor safetensors weights with a tokenizer.json.")
    for name in set(_SMALL_FILES) & set(files):
        hf_hub_download(model.repo, name, local_dir=scratch)
    check_convertible(scratch)
    for name in shards:
        hf_hub_download(model.repo, name, local_dir=scratch, tqdm_class=_Progress)
    _report("converting")
    tempfile.tempdir = str(scratch)  # /tmp may be RAM
    convert(scratch, scratch / "converted.gguf")
    return scratch / "converted.gguf"


def fetch(model: HubModel) -> None:
    """The model's file appears whole, or not at all."""
    scratch = model.path.with_suffix(".partial")
    scratch.mkdir(parents=True, exist_ok=True)
    with model.path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # another soakd may be fetching the same model
        if not model.path.exists():
            obtained = _obtain(model, scratch)
            with obtained.open("rb") as file:
                os.fsync(file.fileno())
            obtained.replace(model.path)
        shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    exit_with_parent()
    os.nice(10)
    try:
        fetch(HubModel(sys.argv[1], sys.argv[2] or None))
    except Exception as error:  # the hub's client raises many kinds, and the parent shows one line
        sys.exit(" ".join(str(error).split()) or type(error).__name__)
