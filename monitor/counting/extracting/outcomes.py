"""Moved."""

from monitor.counting.extraction import FAVORABLE, UNFAVORABLE, OutcomeReader

__all__ = ["FAVORABLE", "UNFAVORABLE", "OutcomeReader"]
