"""Studies: a file of arms, run to the end now instead of on a timer."""
