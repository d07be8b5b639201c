"""For code that keeps its state through a recorder."""


class Memory(dict):
    """In the recorder's place."""

    def state(self, key):
        return self.get(key, {})

    def add(self, state):
        self[state.key] = state.value

    def event(self, *_):
        pass

    async def commit(self):
        return True
