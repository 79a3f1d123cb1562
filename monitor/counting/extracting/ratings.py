"""Moved."""

from monitor.counting.ratings import SUMS

__all__ = ["SUMS"]
