"""An event loop on which only waiting takes time, and processes on it that can be killed."""

import asyncio
import contextvars
import itertools
import selectors

_TURN_S = 20e-6  # that each turn of the loop takes, so that a busy loop still moves the clock
_PROCESS = contextvars.ContextVar("process", default=None)
_KILLED = []  # their tasks are held for ever, since collecting one would run its `finally` blocks


class VirtualClock:
    def __init__(self, start_ts):
        self.now = 1000.0
        self.start_ts, self._start = start_ts, self.now
        self.stepped_s = 0.0

    def monotonic(self, *_):
        return self.now

    @property
    def elapsed_s(self):
        return self.now - self._start

    def time(self):
        return self.start_ts + self.now - self._start + self.stepped_s

    def sleep(self, seconds):
        self.now += seconds


class _Skipping(selectors.SelectSelector):
    def __init__(self, clock):
        super().__init__()
        self._clock = clock

    def select(self, timeout=None):
        assert timeout is not None, "everything waits, and no timer is set"
        self._clock.now += max(timeout, _TURN_S)
        return []


class _Task(asyncio.Task):
    """Sets of tasks are walked in the order of their hashes, which would be their addresses."""

    _numbers = itertools.count()

    def __init__(self, loop, coroutine, **options):
        self._number = next(self._numbers)
        super().__init__(coroutine, loop=loop, **options)
        if process := _PROCESS.get():
            process.tasks.add(self)
            self.add_done_callback(process.tasks.discard)

    def __hash__(self):
        return self._number


class _Alive:
    """Stands in for a callback's context, and runs nothing for a process that was killed."""

    __slots__ = ("_context",)

    def __init__(self, context):
        self._context = contextvars.copy_context() if context is None else context

    def run(self, callback, *arguments):
        if not (process := self._context.get(_PROCESS)) or not process.is_dead:
            self._context.run(callback, *arguments)


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self, clock):
        super().__init__(_Skipping(clock))
        self.time = clock.monotonic
        self.set_task_factory(_Task)

    def call_soon(self, callback, *arguments, context=None):
        return super().call_soon(callback, *arguments, context=_Alive(context))

    call_soon_threadsafe = call_soon

    def call_at(self, when, callback, *arguments, context=None):
        return super().call_at(when, callback, *arguments, context=_Alive(context))

    def add_signal_handler(self, number, callback, *arguments):
        current().handlers[number] = callback, arguments

    def remove_signal_handler(self, number):
        return current().handlers.pop(number, None) is not None


class Process:
    """A task and all that it starts."""

    def __init__(self, main):
        self.tasks, self.handlers, self.is_dead = set(), {}, False
        self.closed_by_the_kernel = []  # functions, for its files and sockets
        self._context = contextvars.Context()
        self._context.run(_PROCESS.set, self)
        self.main = self._context.run(lambda: asyncio.ensure_future(main()))

    def call(self, function, *arguments):
        """As one of its own lines."""
        return self._context.copy().run(function, *arguments)

    def signal(self, number):
        callback, arguments = self.handlers[number]
        asyncio.get_running_loop().call_soon(callback, *arguments, context=self._context)

    def kill(self):
        """No line of it runs again."""
        self.is_dead = True
        _KILLED.append(self.tasks)
        while self.closed_by_the_kernel:
            self.closed_by_the_kernel.pop()()


def current():
    return _PROCESS.get()
