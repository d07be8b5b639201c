"""Talking to systemd."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from soakd.common.errors import SoakdError
from soakd.daemon.install.service.layout import UNIT

JOURNAL_LINES = 12


def run(*command: object) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise SoakdError(f"`{' '.join(words)}` failed: {(done.stderr or done.stdout).strip()[-2000:]}")
    return done.stdout.strip()


@dataclass(frozen=True)
class Manager:
    user: bool

    def require(self) -> None:
        if not Path("/run/systemd/system").is_dir():
            raise SoakdError(
                "This machine does not run systemd. Use `soakd run`, or --root DIR to get the files."
            )
        self.systemctl("show", "--property=Version")

    def systemctl(self, *arguments: str) -> str:
        return run("systemctl", *(["--user"] if self.user else []), *arguments)

    def is_running(self) -> bool:
        return self.systemctl("show", "--property=MainPID", "--value", UNIT) != "0"

    def start(self) -> None:
        """Returns once the daemon has said that it is ready."""
        self.systemctl("daemon-reload")
        self.systemctl("enable", UNIT)
        try:
            self.systemctl("restart", UNIT)
        except SoakdError:
            unit = f"--user-unit={UNIT}" if self.user else f"--unit={UNIT}"
            log = run("journalctl", unit, f"--lines={JOURNAL_LINES}", "--output=cat", "--no-pager")
            raise SoakdError(
                f"The service is installed, but did not start. systemd keeps trying.\n{log}"
            ) from None
