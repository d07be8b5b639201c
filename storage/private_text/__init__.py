"""What keeps the owner's text out of the record, and soakd's own traces out of what is shared.

Each part lists what may pass, since no list of what must not could be whole.
"""
