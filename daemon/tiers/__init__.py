"""A tier at work: its settings, its server, its health, its budget, and one task on it."""
