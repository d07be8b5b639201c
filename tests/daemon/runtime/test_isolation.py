import threading
from types import SimpleNamespace

import anyio

from soakd.daemon.runtime.schedules.isolation import Isolation


def test_samplers_share_a_thread_and_one_that_hangs_or_fails_sinks_no_other():
    said, threads, release = [], [], threading.Event()
    isolation = Isolation(SimpleNamespace(event=lambda _, __, message: said.append(message)))

    def read():
        threads.append(threading.current_thread())
        return 1

    works = {"a": read, "b": read, "hung": release.wait, "c": read, "broken": [].pop, "d": read}

    async def sample_twice():
        return [await isolation.each(works, limit_s=1) for _ in range(2)]

    try:
        assert anyio.run(sample_twice) == [dict.fromkeys("abcd", 1)] * 2
    finally:
        release.set()
    assert said == ["Cannot sample hung: it does not answer", "Cannot sample broken: pop from empty list"]
    assert len(threads) == 8 and threads[0] is threads[1] is not threads[2] and len(set(threads[4:])) == 1
