"""A clock that a test shares with a daemon process, and can wind forward, set, or put to sleep.

Work takes its real time, and only waiting is skipped. So an hour passes in a second or two, and a loaded
machine cannot make a deadline expire early, as it would on a clock that simply ran fast.
"""

import ctypes
import mmap
import os
import threading
import time
from contextlib import contextmanager
from unittest import mock

_monotonic, _time, _sleep = time.monotonic, time.time, time.sleep
_POLL_S = 0.001


@contextmanager
def stopped_at(ts):
    """This process's wall clock, in UTC."""
    try:
        with mock.patch.dict(os.environ, TZ="UTC"), mock.patch.object(time, "time", lambda: ts):
            time.tzset()
            yield
    finally:
        time.tzset()


class _Shared(ctypes.Structure):
    """Only the daemon writes `skipped_s` while it runs, and only the test writes the rest."""

    _fields_ = [
        (name, ctypes.c_double)
        for name in ("skipped_s", "stepped_s", "asleep_s", "wind_until", "sleepers", "first_waking")
    ]


class Clock:
    def __init__(self, path=None):
        self._shared, self._wakings, self._lock = _Shared(), [], threading.Lock()
        if path:
            self.share(path)

    def share(self, path):
        self.path = path
        if not path.exists():
            path.write_bytes(bytes(ctypes.sizeof(_Shared)))
        with path.open("r+b") as file:
            self._shared = _Shared.from_buffer(mmap.mmap(file.fileno(), 0))

    def monotonic(self):
        return _monotonic() + self._shared.skipped_s

    def since_boot(self):
        return self.monotonic() + self._shared.asleep_s

    def time(self):
        return _time() + self._shared.skipped_s + self._shared.asleep_s + self._shared.stepped_s

    def step(self, seconds):
        """Sets the wall clock, as NTP or a person would."""
        self._shared.stepped_s += seconds

    def set(self, moment):
        self.step(moment.timestamp() - self.time())

    def suspend(self, seconds):
        self._shared.asleep_s += seconds

    def skip(self, seconds):
        self._shared.skipped_s += seconds

    def wind(self, seconds):
        """Lets the daemon skip that much waiting. Returns the monotonic time at which it ends."""
        self._shared.wind_until = self.monotonic() + seconds
        return self._shared.wind_until

    def sleep(self, seconds):
        """For a server: the daemon may skip this much of its wait for one request."""
        waking = self.monotonic() + seconds
        self._change_wakings(self._wakings.append, waking)
        while self.monotonic() < waking:
            _sleep(_POLL_S)
        self._change_wakings(self._wakings.remove, waking)

    def _change_wakings(self, change, waking):
        with self._lock:
            change(waking)
            self._shared.first_waking = min(self._wakings, default=0)
            self._shared.sleepers = len(self._wakings)

    def skippable_s(self, jobs):
        """For a daemon that waits for that many requests, threads and children."""
        shared = self._shared
        if jobs > shared.sleepers:
            return 0
        until = shared.first_waking if shared.sleepers else shared.wind_until
        return max(0, until - self.monotonic())
