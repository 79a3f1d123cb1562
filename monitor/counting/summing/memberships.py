"""Moved."""

from monitor.counting.totals import compact, count

__all__ = ["compact", "count"]
