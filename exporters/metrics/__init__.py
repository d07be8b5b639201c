"""The database as Prometheus metrics: one fold over its records, served live or replayed as a backfill."""

from soakd.exporters.metrics.live import CONTENT_TYPE, LiveMetrics

__all__ = ["CONTENT_TYPE", "LiveMetrics"]
