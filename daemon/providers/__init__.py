"""Talking to model servers. A new API is one `Dialect`, and one line in `table.py`."""
