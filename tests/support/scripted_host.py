"""A /proc and a /sys in a folder, for `host.root`."""

import shutil

from soakd.daemon.samplers.processes import ProcessTable


class Host:
    def __init__(self, root):
        self.root = root
        (root / "proc").mkdir(parents=True, exist_ok=True)

    @property
    def table(self):
        return ProcessTable(self.root)

    def write(self, files):
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(f"{content}\n")

    def run(self, pid, command, *, parent=1, anon=1024, swap=0, file=0, started=None, state="S", unit=None):
        """Adds or changes a process. Sizes are in KiB."""
        sizes = {"RssAnon": anon, "RssFile": file, "RssShmem": 0, "VmSwap": swap}
        status = "".join(f"{name}:\t{size:>8} kB\n" for name, size in sizes.items())
        files = {
            "cmdline": "\0".join(command.split()) + "\0",
            "stat": f"{pid} (a) (name) {state} {parent} {'0 ' * 17}{started or pid} 0 0",
            "status": f"PPid:\t{parent}\n{status}Threads:\t2",
            "cgroup": f"0::/system.slice/{unit or 'session-1.scope'}",
        }
        self.write({f"proc/{pid}/{name}": content for name, content in files.items()})

    def end(self, pid):
        shutil.rmtree(self.root / "proc" / str(pid))
