"""Runs programs that soakd did not write, and leaves nothing of them behind."""
