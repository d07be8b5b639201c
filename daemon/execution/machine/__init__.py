"""A computer that work holds one lease at a time on: the queue, the pace, and what is measured meanwhile."""
