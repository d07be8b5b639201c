"""Judges of what a median over days hides: a slow tail, slow hours, decay with uptime, a past slowdown."""
