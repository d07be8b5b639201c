"""One task on one tier. `admission.py` says when it may run, `tasks/` runs it, `recorder.py` stores it."""
