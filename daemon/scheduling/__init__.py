"""When work runs: lanes, turns and pace."""
