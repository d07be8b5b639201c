"""Staying out of the way of a server's owner."""
