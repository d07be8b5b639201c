"""The files that a promptfoo config refers to."""

import glob
from pathlib import Path
from typing import Any

from soakd.common.errors import SoakdError
from soakd.common.units import MIB
from soakd.daemon.support.fields import read_text
from soakd.daemon.workloads.task_files.documents import parse_json, parse_yaml
from soakd.daemon.workloads.task_files.left_out import LeftOut

FILE = "file://"
MAX_FILE_BYTES = 16 * MIB
_TEXT_SUFFIXES = (".txt", ".md", ".j2", ".json", ".jsonl", ".yaml", ".yml", ".csv", ".tsv", ".html", ".xml")


class Sources:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.texts: dict[Path, str] = {}

    def paths(self, reference: str) -> list[Path]:
        name = reference.removeprefix(FILE)
        if "://" in name:
            raise LeftOut(f"soakd does not fetch {name.partition('://')[0]}:// sources. Save it as a file")
        if (folder := self._folder / name).is_dir():
            return sorted(path for path in folder.iterdir() if path.suffix.lower() in _TEXT_SUFFIXES)
        if name.startswith(("exec:", "package:")) or not name.lower().endswith(_TEXT_SUFFIXES):
            raise LeftOut(f"{Path(name).name} is code, or not text. Save what it gives as a text file")
        matches = sorted(glob.glob(name, root_dir=self._folder, recursive=True))  # noqa: PTH207 - it may be absolute
        return [self._folder / each for each in matches or [name]]

    def text(self, path: Path) -> str:
        if path not in self.texts:
            self.texts[path] = read_text(path, MAX_FILE_BYTES).replace("\r\n", "\n")
            if sum(map(len, self.texts.values())) > MAX_FILE_BYTES:
                raise SoakdError(f"{path}: with it, the config's files are over the limit of 16 MiB.")
        return self.texts[path]

    def content(self, path: Path) -> Any:
        text, suffix = self.text(path), path.suffix.lower()
        if suffix in (".yaml", ".yml"):
            return parse_yaml(text, path)
        return parse_json(text, path) if suffix == ".json" else text.strip()

    def resolved(self, value: Any) -> Any:
        is_reference = isinstance(value, str) and value.startswith((FILE, "package:"))
        return next(map(self.content, self.paths(value)), None) if is_reference else value
