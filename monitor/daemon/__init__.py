"""Wiring, threads and shutdown."""

from monitor.daemon.daemon import Daemon

__all__ = ["Daemon"]
