"""Incidents and unknowns: the one account of health that status, the page, metrics and alerts all read.

Nothing here loads NumPy, since the daemon keeps it.
"""
