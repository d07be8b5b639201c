"""Retrieval decay on the agent's own notes. The questions are made from them, and they are only read."""
