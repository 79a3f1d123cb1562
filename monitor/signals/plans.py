"""A planned change: which alerts it holds back, and until when."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from monitor.config.durations import DAY, HOUR

if TYPE_CHECKING:  # a backtest has no store
    from monitor.signals.report import Alert
    from monitor.store.record import Entry

LONGEST_PLAN = 31 * DAY


class Plan(NamedTuple):
    entry: "Entry"
    start: float
    end: float
    """Alerts that begin before this are held back,"""
    limit: float
    """and none is held back after this."""

    def holds_back(self, alert: "Alert", time: float) -> bool:
        entry = self.entry
        is_covered = entry.signal in (None, alert.signal) and (
            entry.group is None or (entry.attribute, entry.group) in alert.parts
        )
        # It needs time to recover too.
        until = min(self.end + max(alert.evidence.window, HOUR), self.limit)
        return is_covered and self.start <= time < until and alert.since < self.end


def plans_among(entries: Sequence["Entry"]) -> tuple[Plan, ...]:
    """One that was recorded for longer than a plan may last is cut short."""
    cancelled = {entry.plan: entry.time for entry in reversed(entries) if entry.action == "cancel"}
    plans = []
    for entry in entries:
        if entry.action == "plan":
            start = entry.start or 0
            limit = min(start + LONGEST_PLAN, cancelled.get(entry.id, float("inf")))
            plans.append(Plan(entry, start, min(entry.end or limit, limit), limit))
    return tuple(plans)
