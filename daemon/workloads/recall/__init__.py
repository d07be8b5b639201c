"""Retrieval decay: facts are told as the days pass, and asked about later."""
