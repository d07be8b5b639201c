"""A fork server for one of soakd's commands, on the real clock: `command_launcher.py COMMAND`."""

import runpy
import sys
from pathlib import Path

from soakd.daemon.cli import build_app, main

if __name__ == "__main__":
    build_app(sys.argv[1:])
    runpy.run_path(str(Path(__file__).with_name("fork_server.py")))["serve"]()
    main()
