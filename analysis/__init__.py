"""Judges: functions of arrays and rows, with no I/O of their own."""
