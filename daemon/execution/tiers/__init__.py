"""A tier while soakd runs, and the state of its server."""
