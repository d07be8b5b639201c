"""Runs one gateway. Its one argument is its `GatewaySettings`, as JSON."""

import asyncio
import json
import sys

from soakd.common.errors import SoakdError
from soakd.common.terminal import printable
from soakd.daemon.gateway.process import serve
from soakd.daemon.gateway.settings import GatewaySettings

try:
    asyncio.run(serve(GatewaySettings(**json.loads(sys.argv[1]))))
except SoakdError as error:
    sys.exit(f"soakd: {printable(str(error))}")
