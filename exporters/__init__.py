"""Shows: metrics, backfill and reports."""
