"""Code that a model writes, run in the sandbox against tests that it has not seen."""
