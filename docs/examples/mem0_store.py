import os

from mem0 import Memory
from my_agent import MEM0_CONFIG  # the one that your agent uses


class Store:
    def __init__(self, namespace):
        folder, vectors = os.environ["SOAKD_FOLDER"], MEM0_CONFIG.get("vector_store", {})
        settings = vectors.get("config", {})
        if vectors.get("provider", "qdrant") == "qdrant" and not settings.keys() & {"host", "url"}:
            # A local Qdrant would lie in /tmp, or be locked by your agent.
            vectors = vectors | {"config": settings | {"path": f"{folder}/qdrant", "on_disk": True}}
        own = {"vector_store": vectors, "history_db_path": f"{folder}/history.db"}
        self.memory, self.user = Memory.from_config(MEM0_CONFIG | own), namespace

    def remember(self, texts):
        self.memory.add([{"role": "user", "content": text} for text in texts], user_id=self.user, infer=False)

    def search(self, query, limit):
        return self.memory.search(query, filters={"user_id": self.user}, top_k=limit)
