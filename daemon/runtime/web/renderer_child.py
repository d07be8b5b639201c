"""Answers requests for the page, which come as lines of JSON: `python -m … DATABASE`."""

import json
import select
import signal
import sys
from pathlib import Path

from soakd.common.units import MINUTE
from soakd.daemon.support.children import give_way

IDLE_S = 5 * MINUTE


def main(database: Path) -> None:
    give_way()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the daemon's to handle
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    from soakd.exporters.page.exchange import PageRequest
    from soakd.exporters.page.routes import respond  # once it has given way, since importing takes a while

    while select.select([sys.stdin], [], [], IDLE_S)[0] and (line := sys.stdin.buffer.readline()):
        response = respond(database, PageRequest(**json.loads(line)))
        head = json.dumps([response.status, response.headers, len(response.body)])
        sys.stdout.buffer.write(head.encode() + b"\n" + response.body)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
