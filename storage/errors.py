"""Failures that are the user's to fix."""


class SoakdError(Exception):
    """Shown as one message, with no traceback."""


class DatabaseBusyError(SoakdError):
    """Another process is the database's writer."""
