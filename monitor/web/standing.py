"""A model's state in a few words. Only one whose groups are all judged and in band is green."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from monitor.counting.counts import NO_GROUP
from monitor.export.rendering import numbers
from monitor.export.reports.alerts import headline, signal_name
from monitor.export.reports.status import JUDGED, OF_CHANGE, is_judged, reason_of
from monitor.incidents.incident import Incident
from monitor.signals.last_look import ACCEPTED
from monitor.signals.report import ModelReport, State, Verdict
from monitor.signals.table import SIGNALS, signal_named

OF_GAPS = [signal.name for signal in SIGNALS if signal.sees_gaps or signal.is_standing]
"""The signals that compare groups. Nothing is green unless they are judged."""


class Standing(NamedTuple):
    label: str
    tone: str
    reason: str = ""
    judged: bool = True
    about: tuple[str, str] | None = None
    """The attribute and group that its reason names, if no incident does."""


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
        return _in_band(report.verdicts)
    about = next((doubt[1:3] for doubt in doubts if reason_of(doubt)), None)
    if doubts[0].state in JUDGED:
        return Standing("Inconclusive", "warn", reason, about=about)
    tone = "warn" if doubts[0].group in NO_GROUP else ""
    return Standing("Partly judged", tone, reason, about=about)


def _in_band(verdicts: Iterable[Verdict]) -> Standing:
    for verdict in verdicts:
        if verdict.state is State.RECOVERED and verdict.signal in OF_GAPS:
            label = "Accepted" if verdict.reason == ACCEPTED else "Recovered"
            return Standing(label, "good", _told(verdict), about=verdict[1:3])
    return Standing("OK", "good")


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
    if report.stopped:
        return report.stopped
    if not judged:
        reasons = Counter(reason_of(doubt) for doubt in doubts if doubt.signal in OF_CHANGE)
        return max(reasons, key=reasons.__getitem__, default="No group can be compared yet.")
    explained = [doubt for doubt in doubts if reason_of(doubt)]
    if not explained:
        return ""
    told, others = _told(explained[0]), len({doubt[1:3] for doubt in explained}) - 1
    return f"{told} {numbers.plural(others, 'more group')} in doubt." if others else told


def _told(verdict: Verdict) -> str:
    attribute, group = verdict.attribute, verdict.group
    whom = f"{attribute} = {group}" if attribute else group or "the model"
    return f"{signal_name(verdict.signal)} of {whom}: {reason_of(verdict)}"
