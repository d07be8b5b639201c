"""Runs `soakd` commands in this process, which costs a hundredth of a new one."""

import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest import mock

from soakd.daemon.cli import main


@dataclass
class Ran:
    out: str
    err: str
    failure: object  # the message or status that it exited with; falsy on success


def soakd(*arguments):
    out, err, failure = io.StringIO(), io.StringIO(), None
    with (
        mock.patch.object(sys, "argv", ["soakd", *map(str, arguments)]),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as ending:
            failure = ending.code
    return Ran(out.getvalue(), err.getvalue(), failure)
