"""Moved."""

from monitor.counting.totals import Tally, Totals, count_all

__all__ = ["Tally", "Totals", "count_all"]
