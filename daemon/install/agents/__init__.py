"""The agents on this machine, and how to point them at a gateway. Their files are only read."""
