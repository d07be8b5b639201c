"""A study's report: the conclusion first, and the receipts last."""

from soakd.exporters.study.report import StudyReport, read_baseline

__all__ = ["StudyReport", "read_baseline"]
