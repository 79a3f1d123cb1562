"""Moved."""

from monitor.store.store import shown_names

__all__ = ["shown_names"]
