"""A model's state in a few words. Only one whose groups are all judged and in band is green."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from monitor.counting.counts import NO_GROUP
from monitor.export.rendering import numbers
from monitor.export.reports.alerts import headline, signal_name
from monitor.export.reports.status import JUDGED, OF_CHANGE, is_judged, reason_of
from monitor.incidents.incident import Incident
from monitor.signals.report import ModelReport, State, Verdict
from monitor.signals.table import SIGNALS, Topic, signal_named

OF_GAPS = [signal.name for signal in SIGNALS if signal.sees_gaps or signal.is_standing]
"""The signals that compare groups. Nothing is green unless they are judged."""


class Standing(NamedTuple):
    label: str
    tone: str
    reason: str = ""
    judged: bool = True


def standing_of(report: ModelReport, incidents: Sequence[Incident]) -> Standing:
    """`incidents` are the model's open ones, the most urgent first."""
    if report.failure:
        return Standing("Failed", "bad", report.failure, judged=False)
    judged, doubts = is_judged(report), doubts_among(report.verdicts)
    reason = _why_in_doubt(report, doubts, judged)
    if incidents and judged:
        reason = f"{headline(incidents[0].foremost)}."
    elif incidents and signal_named(incidents[0].foremost.signal).guards_groups:
        reason = f"{headline(incidents[0].foremost)}. Drift is not judged: {reason}"
    if incidents and incidents[0].planned:
        return Standing("Planned change", "", reason, judged)
    if incidents and incidents[0].severity == "page":
        return Standing("Paging", "bad", reason, judged)
    if incidents:
        return Standing("Ticket open", "warn", reason, judged)
    if not judged:
        return Standing("Cannot tell", "warn", reason, judged=False)
    if not doubts:
        return Standing("OK", "good")
    if doubts[0].state in JUDGED:
        return Standing("Inconclusive", "warn", reason)
    return Standing("Partly judged", "warn" if doubts[0].group in NO_GROUP else "", reason)


def doubts_among(verdicts: Iterable[Verdict]) -> list[Verdict]:
    """What stands in the way of green: unnamed values, a signal past its limit, an unjudged gap."""
    doubts = [
        verdict
        for verdict in verdicts
        if verdict.state in (State.INCONCLUSIVE, State.OUT_OF_BAND)
        or (verdict.state not in JUDGED and verdict.signal in OF_GAPS)
    ]

    def rank(doubt: Verdict) -> tuple[bool, bool, bool]:
        return doubt.group not in NO_GROUP, doubt.state not in JUDGED, doubt.signal not in OF_CHANGE

    return sorted(doubts, key=rank)


def _why_in_doubt(report: ModelReport, doubts: Sequence[Verdict], judged: bool) -> str:
    for alert in report.firing:
        if signal_named(alert.signal).topic is Topic.OUTAGE:
            return f"Decisions stopped at {numbers.moment(alert.onset)}."
    if not judged:
        reasons = Counter(reason_of(doubt) for doubt in doubts if doubt.signal in OF_CHANGE)
        return max(reasons, key=reasons.__getitem__, default="No group can be compared yet.")
    explained = [doubt for doubt in doubts if reason_of(doubt)]
    if not explained:
        return ""
    first = explained[0]
    whom = f"{first.attribute} = {first.group}" if first.attribute else first.group or "the model"
    told = f"{signal_name(first.signal)} of {whom}: {reason_of(first)}"
    others = len({(doubt.attribute, doubt.group) for doubt in explained}) - 1
    return f"{told} {numbers.plural(others, 'more group')} in doubt." if others else told
