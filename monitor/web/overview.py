"""What `/` shows: every model, ranked by its need of attention."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from monitor.config.durations import DAY, format_duration
from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.export.rendering.numbers import plural
from monitor.export.reports.status import BandedValue, nearest_window, readings_of
from monitor.incidents.incident import Incident
from monitor.incidents.sharing import by_cause
from monitor.signals.report import DISPARATE_IMPACT, GROUP_DECISIONS, ModelReport
from monitor.web.standing import Standing, standing_of

_CARDS = 5
_TONES = ("bad", "warn", "", "good")
"""The gravest first."""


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
