"""A planned change: which alerts it holds back, and until when."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from monitor.config.durations import DAY, HOUR
from monitor.signals.report import Alert, Plan

if TYPE_CHECKING:  # a backtest has no store
    from monitor.store.record import Entry

LONGEST_PLAN = 31 * DAY


def holds_back(plan: Plan, alert: Alert, time: float) -> bool:
    entry = plan.entry
    is_covered = entry.signal in (None, alert.signal) and (
        entry.group is None or (entry.attribute, entry.group) in alert.parts
    )
    # It needs time to recover too.
    until = min(plan.end + max(alert.evidence.window, HOUR), plan.limit)
    return is_covered and plan.start <= time < until and alert.since < plan.end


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
