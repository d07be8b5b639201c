"""The report: conclusions first and receipts last, as Markdown, JSON or one HTML page."""
