"""Moved."""

from monitor.counting.parsing.values import Vocabulary

__all__ = ["Vocabulary"]
