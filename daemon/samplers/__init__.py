"""Readings of the host, of process trees and of folders. They block, so they run in threads."""
