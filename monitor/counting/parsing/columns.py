"""Moved."""

from monitor.counting.parsing.values import Columns

__all__ = ["Columns"]
