"""Moved."""

from monitor.counting.counter import Screened

__all__ = ["Screened"]
