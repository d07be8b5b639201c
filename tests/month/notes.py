"""A folder of notes that grows, and the agent's own search of it."""

import asyncio
import itertools
import os
import re
import time
from collections import Counter, defaultdict

from soakd.common.units import DAY, HOUR
from soakd.daemon.sandbox.commands import Finished

_RESULTS, _INDEXED_AFTER_S = 10, 5 * 60
_SYLLABLES = ["".join(pair) for pair in itertools.product("bdfgklmnprstvz", "aeiou")]


class Notes:
    def __init__(self, folder, now, chance):
        self.folder, self._now, self._chance = folder, now, chance
        self._words = ["".join(chance.choices(_SYLLABLES, k=chance.randint(2, 4))) for _ in range(6000)]
        self._passages, self._by_word, self._files = [], defaultdict(list), 0
        folder.mkdir(parents=True)
        for age in range(60, 0, -1):
            self._write(time.time() - age * DAY)

    def _write(self, ts):
        lines = [f"The {' '.join(self._chance.choices(self._words, k=11))}." for _ in range(3)]
        self._files += 1
        (path := self.folder / f"{self._files}.md").write_text("\n\n".join(lines) + "\n")
        os.utime(path, (ts, ts))
        for line in lines:
            for word in set(line.rstrip(".").split()[1:]):
                self._by_word[word].append(len(self._passages))
            self._passages.append((line, self._now.clock.now - (time.time() - ts), self._chance.random()))

    async def run(self):
        while True:
            await asyncio.sleep(self._chance.uniform(4, 12) * HOUR)
            for _ in range(1 + round(self._now.note_flood / 3)):
                self._write(time.time())

    async def search(self, query, timeout_s):
        now = self._now
        flooded = now.note_flood * now.days
        took_s = (0.4 + 0.0002 * self._files + 0.04 * flooded) * self._chance.lognormvariate(0, 0.1)
        await asyncio.sleep(min(took_s, timeout_s))
        if took_s > timeout_s:
            return Finished()
        if now.is_search_broken:
            return Finished(status=1, errors="database is locked")
        indexed_until = now.changed_at if now.is_index_stopped else now.clock.now - _INDEXED_AFTER_S
        hits = Counter(
            place for word in re.findall(r"\w+", query.lower()) for place in self._by_word.get(word, ())
        )
        found = (self._passages[place] for place, _ in hits.most_common())
        kept = (line for line, at, luck in found if at <= indexed_until and luck >= now.dropped_share)
        return Finished(status=0, output="\n".join(itertools.islice(kept, _RESULTS)))
