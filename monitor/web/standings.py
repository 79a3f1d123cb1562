"""Each model's state in a few words, and all models ranked by their need of attention."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from monitor.config.durations import DAY, format_duration
from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.counting.counts import NO_GROUP
from monitor.export import numbers
from monitor.export.alerts import headline, signal_name
from monitor.export.numbers import plural
from monitor.export.status import (
    JUDGED,
    OF_CHANGE,
    BandedValue,
    is_judged,
    nearest_window,
    readings_of,
    reason_of,
)
from monitor.incidents.incident import Incident, by_cause
from monitor.signals.last_look import ACCEPTED
from monitor.signals.report import DISPARATE_IMPACT, GROUP_DECISIONS, ModelReport, State, Verdict
from monitor.signals.table import SIGNALS, signal_named

OF_GAPS = [signal.name for signal in SIGNALS if signal.sees_gaps or signal.is_standing]
"""The signals that compare groups. Nothing is green unless they are judged."""

_CARDS = 5
_TONES = ("bad", "warn", "", "good")
"""The gravest first."""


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


class ModelRow(NamedTuple):
    model: Model
    report: ModelReport
    standing: Standing
    lowest: tuple[BandedValue, str] | None
    """The DI of the group that its state names, or else the lowest, and that group."""
    incident: Incident | None
    """Its most urgent one, whose own figure is shown in the place of `lowest`."""
    decisions: float | None


class Overview(NamedTuple):
    title: str
    tone: str
    cards: Sequence[Incident]
    """The most urgent incidents, which are shown in full."""
    listed: Sequence[Incident]
    alike: dict[str, list[Incident]]
    """By id, the incidents of other models that one of those stands for."""
    rows: list[ModelRow]
    window: float


def overview_of(
    settings: Settings,
    reports: Sequence[ModelReport],
    incidents: Sequence[Incident],
    troubled: bool,
    empty: bool,
) -> Overview:
    """`troubled` says that the monitor has a problem, and `empty` that nothing is counted."""
    window = nearest_window(settings.windows, DAY)
    of_model: dict[str, list[Incident]] = {}
    for incident in incidents:
        of_model.setdefault(incident.leader.model, []).append(incident)
    rows = [
        _row(model, report, of_model.get(model.name, []), format_duration(window))
        for model, report in zip(settings.models, reports, strict=True)
    ]
    rows.sort(key=_rank)
    causes = by_cause(incidents)
    firsts = [first for first, *_ in causes]
    cards = [one for one in firsts if one.pages][:_CARDS] or firsts[:1]
    alike = {first.leader.id: others for first, *others in causes}
    title, tone = ("No decisions yet", "") if empty else _headline(rows, incidents, troubled)
    return Overview(title, tone, cards, firsts[len(cards) :], alike, rows, window)


def _rank(row: ModelRow) -> tuple[int, bool, float]:
    """A model that cannot be judged comes before those that have only tickets."""
    lowest = row.lowest[0].value or 0 if row.lowest else math.inf
    return _TONES.index(row.standing.tone), row.standing.judged, lowest


def _row(model: Model, report: ModelReport, incidents: Sequence[Incident], window: str) -> ModelRow:
    standing, readings = (
        standing_of(report, incidents),
        readings_of(report, GROUP_DECISIONS, window),
    )
    sizes = {key: size.value or 0 for key, size in readings.items()}
    ratios = [
        (di, " = ".join(key))
        for key, di in readings_of(report, DISPARATE_IMPACT, window).items()
        if standing.judged and standing.about in (None, key)
        if di.value is not None and sizes.get(key, 0) >= model.min_sample
    ]
    lowest = min(ratios, key=lambda one: one[0].value or 0, default=None)
    # Every attribute divides the same decisions, so one of them gives the total.
    first = model.groupings[0].name
    decisions = sum(size for key, size in sizes.items() if key[0] == first) if sizes else None
    return ModelRow(model, report, standing, lowest, next(iter(incidents), None), decisions)


def _headline(
    rows: Sequence[ModelRow], incidents: Sequence[Incident], troubled: bool
) -> tuple[str, str]:
    """The page's title and its tone: the gravest thing that is true."""
    pages = [incident for incident in incidents if incident.pages]
    unseen = sum(not incident.acknowledgement for incident in pages)
    failed = sum(bool(row.report.failure) for row in rows)
    unjudged = sum(not row.standing.judged for row in rows)
    tickets = sum(not incident.planned for incident in incidents)
    if unseen:
        return f"{plural(unseen, 'incident')} {'needs' if unseen == 1 else 'need'} attention", "bad"
    if failed:
        return f"{plural(failed, 'model')} cannot be evaluated", "bad"
    if pages:
        return f"{plural(len(pages), 'incident')} acknowledged, and still firing", "bad"
    if troubled or unjudged == len(rows):
        return "Cannot tell", "warn"
    if tickets:
        return f"Nothing pages; {plural(tickets, 'ticket')} open", "warn"
    if unjudged:
        return f"Nothing is firing, but {plural(unjudged, 'model')} cannot be judged", "warn"
    if incidents:
        return "Only a planned change is firing", ""
    if all(row.standing.tone == "good" for row in rows):
        is_plain = not any(row.standing.reason for row in rows)
        return "Every group is in its band" if is_plain else "Nothing is firing any more", "good"
    if any(row.standing.tone == "warn" for row in rows):
        return "Nothing is firing, but some groups are in doubt", ""
    return "Nothing is firing, but some groups cannot be judged", ""
