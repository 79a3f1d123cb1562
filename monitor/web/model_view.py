"""The tables of a model's page: its groups, signals, measures and steps."""

import math
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from monitor.config.durations import format_duration
from monitor.config.model import Model
from monitor.config.outcomes import Measure
from monitor.counting.counts import NO_GROUP
from monitor.export.rendering import numbers
from monitor.export.rendering.document import Badge
from monitor.export.reports.alerts import headline, signal_name
from monitor.export.reports.status import BandedValue, readings_of, reason_of, verdicts_by_group
from monitor.incidents.incident import Incident
from monitor.signals.last_look import ACCEPTED
from monitor.signals.report import (
    DI,
    DISPARATE_IMPACT,
    GROUP_DECISIONS,
    GROUP_FAVORABLE,
    MEASURE_GAP,
    MEASURE_MEAN,
    MEASURE_SMD,
    STEP_IMPACT,
    Evidence,
    ModelReport,
    Sight,
    State,
    Verdict,
)
from monitor.signals.table import Topic, signal_named
from monitor.signals.windows import Windows
from monitor.stats.rates import ratio
from monitor.web.standing import OF_GAPS, doubts_among

_BADGES = {
    State.OUT_OF_BAND: Badge("Firing", "bad"),
    State.INCONCLUSIVE: Badge("Inconclusive", "warn"),
    State.STALE: Badge("Stale", "warn"),
    State.UNDEFINED: Badge("Undefined", "warn"),
    State.TOO_FEW: Badge("Too few"),
    State.LEARNING: Badge("Learning"),
    State.RECOVERED: Badge("Recovered"),
    State.OK: Badge("OK", "good"),
}
"""The gravest first."""
_GRAVITY = {state: place for place, state in enumerate(_BADGES)}
_ABSENT = BandedValue()


class GroupRow(NamedTuple):
    attribute: str
    group: str
    badges: list[Badge]
    reason: str = ""
    di: BandedValue = _ABSENT
    rate: float | None = None
    n: float = 0
    note: str = ""

    @property
    def key(self) -> tuple[str, str]:
        return self.attribute, self.group


class DetailRow(NamedTuple):
    attribute: str
    group: str
    cells: list[str]
    note: str = ""


class DetailTable(NamedTuple):
    title: str
    headings: list[str]
    rows: list[DetailRow]
    note: str


class SignalState(NamedTuple):
    badge: Badge
    groups: str
    reason: str


def start_of(window: float, end: float) -> float:
    """A long window moves by whole hours."""
    return float(Windows.all_ending(end, [window]).starts[0])


class _Firing(NamedTuple):
    """A table shows the figure that fires, since the table's own window may well be in band."""

    evidence: Evidence
    note: str

    @property
    def figure(self) -> BandedValue:
        return BandedValue(self.evidence.value, self.evidence.lower, self.evidence.upper)


def _firing(
    report: ModelReport, incidents: Sequence[Incident], measure: str
) -> dict[tuple[str, str, str | None], _Firing]:
    """By attribute, group, and step or field."""
    found = {}
    for incident in reversed(incidents):
        for alert in reversed(incident.alerts):
            is_banded = signal_named(alert.signal).has_level and not alert.evidence.stratum
            if is_banded and alert.evidence.measure == measure and not alert.end:
                present = report.present.get(alert.id)
                shown = present if present and present.is_outside else alert.evidence
                when = "the last" if shown is present else "the alert's first"
                note = f"over {when} {numbers.length(shown.window)}, against {shown.reference}."
                found[alert.attribute, alert.group, shown.detail] = _Firing(shown, note)
    return found


def group_rows(
    model: Model, report: ModelReport, window: float, incidents: Sequence[Incident]
) -> list[GroupRow]:
    """Groups with an alert first, then by DI, and last those with too few decisions for one."""
    length, firing = format_duration(window), _firing(report, incidents, DISPARATE_IMPACT.name)
    ratios = readings_of(report, DISPARATE_IMPACT, length)
    sizes = readings_of(report, GROUP_DECISIONS, length)
    favorable = readings_of(report, GROUP_FAVORABLE, length)
    verdicts = verdicts_by_group(report)
    counted = [(attribute, group) for attribute, group, _ in sizes]
    attributes = {grouping.name for grouping in model.groupings}  # a stratum has a state too
    judged = [(attribute, group) for attribute, group in verdicts if attribute in attributes]
    elsewhere = {
        (alert.attribute, group): f"{headline(alert)}."
        for side in (attrgetter("evidence.reference"), attrgetter("group"))
        for incident in reversed(incidents)
        for alert in reversed(incident.alerts)
        if (group := side(alert))
    }
    rows = []
    for attribute, group in dict.fromkeys([*counted, *judged]):
        labels = attribute, group, length
        n, granted = sizes.get(labels, _ABSENT).value or 0, favorable.get(labels, _ABSENT).value
        di, note = ratios.get(labels, _ABSENT), elsewhere.get((attribute, group), "")
        if fires := firing.get((attribute, group, None)):
            di, note = fires.figure, f"Its DI is {fires.note}"
        is_reference = report.references.get(attribute) == group
        badges, reason = _state_of(group, is_reference, verdicts.get((attribute, group), []))
        note = note if badges[0].tone == "bad" else ""
        rows.append(GroupRow(attribute, group, badges, reason, di, ratio(granted, n), n, note))
    paging = {(alert.attribute, alert.group) for alert in report.firing if alert.severity == "page"}

    def rank(row: GroupRow) -> tuple[bool, bool, float, float]:
        di = math.inf if row.di.value is None or row.n < model.min_sample else row.di.value
        return row.key not in paging, row.badges[0].tone != "bad", di, -row.n

    return sorted(rows, key=rank)


def _state_of(
    group: str, is_reference: bool, verdicts: Sequence[Verdict]
) -> tuple[list[Badge], str]:
    """A badge for each signal that fires and for the group's state, and the reason for that."""
    firing = [
        Badge(signal_name(each.signal), "bad")
        for each in verdicts
        if each.state is State.OUT_OF_BAND
    ]
    of_gaps = [each for each in verdicts if each.signal in OF_GAPS]
    # An open verdict on a release is about that version, and stands in the table of versions.
    doubts = doubts_among(
        each for each in verdicts if signal_named(each.signal).topic is not Topic.RELEASE
    )
    doubts = [each for each in doubts if each.state is not State.OUT_OF_BAND]
    doubts += [each for each in of_gaps if each.state is State.RECOVERED]
    if is_reference and not any(doubt.state is State.INCONCLUSIVE for doubt in doubts):
        return [*firing, Badge("Reference")], ""
    if doubts:
        first = doubts[0]
        badge = _badge(first.state, first.reason)
        return [*firing, badge], f"{signal_name(first.signal)}: {reason_of(first)}"
    if group in NO_GROUP:
        return [*firing, Badge("No group")], "These decisions are counted, and not judged."
    if firing:
        return firing, ""
    return [_BADGES[State.OK] if of_gaps else Badge("Not judged")], ""


def _badge(state: State, reason: str) -> Badge:
    return Badge("Accepted") if reason == ACCEPTED else _BADGES[state]


def signal_states(report: ModelReport) -> dict[str, list[SignalState]]:
    """For each signal, its groups by state and reason, the gravest first."""
    groups: dict[str, dict[tuple[State, str], list[str]]] = {}
    for verdict in report.verdicts:
        by_state = groups.setdefault(verdict.signal, {})
        name = verdict.group or "the whole model"
        by_state.setdefault((verdict.state, reason_of(verdict)), []).append(name)
    return {
        signal: [
            SignalState(
                _badge(state, reason), numbers.first_few(by_state[state, reason], 3), reason
            )
            for state, reason in sorted(by_state, key=lambda key: _GRAVITY[key[0]])
        ]
        for signal, by_state in groups.items()
    }


def detail_tables(
    model: Model, report: ModelReport, window: float, incidents: Sequence[Incident]
) -> list[DetailTable]:
    """A table for each measure, and one for the steps of an ordered outcome."""
    length = format_duration(window)
    tables = [_measure_table(measure, report, length, incidents) for measure in model.measures]
    steps = _steps_table(report, length, incidents)
    return [*tables, steps] if steps.rows else tables


def sight_table(report: ModelReport) -> DetailTable:
    """The groups in which most could hide come first."""
    by_group: dict[tuple[str, str], dict[str, Sight]] = {}
    for sight in sorted(report.sights, key=_blindness, reverse=True):
        by_group.setdefault(sight[:2], {})[sight.quantity] = sight
    quantities = {sight.quantity: sight.is_share for sight in report.sights}
    names = {
        one: "DI" if one == DI else f"{one} or better" if is_share else one
        for one, is_share in quantities.items()
    }
    return DetailTable(
        title="The smallest loss that would show",
        headings=[
            f"{name}, in a {period}" for name in names.values() for period in ("day", "week")
        ],
        rows=[
            DetailRow(*key, [loss for one in quantities for loss in _losses(sights.get(one))])
            for key, sights in by_group.items()
        ],
        note="At the last day's and week's volume, a loss of this size pages in that time about"
        " half of the time, and one of twice the size nearly always. A dash means that none would.",
    )


def sight_note(report: ModelReport) -> str:
    """What OK can vouch for, in the group in which most could hide."""
    first = [sight for sight in report.sights if sight.quantity == report.sights[0].quantity]
    if not first:
        return ""
    sight = max(first, key=_blindness)
    day, week = _losses(sight)
    what = "a fall in DI" if sight.is_share else f"a change of the gap in {sight.quantity}"
    whom = f"For {sight.attribute} = {sight.group}, the hardest group to judge,"
    if sight.week is None:
        return f"{whom} the decisions or their history are too few for {what} to show in a week."
    in_a_day = "and none would in a day" if sight.day is None else f"and {day} in a day"
    return f"{whom} it would take {what} of about {week} to show in a week, {in_a_day}."


def _blindness(sight: Sight) -> tuple[bool, float]:
    return sight.quantity == DI, math.inf if sight.week is None else sight.week


def _losses(sight: Sight | None) -> list[str]:
    if sight is None:
        return ["-", "-"]
    written = "{:.0%}".format if sight.is_share else numbers.figure
    return ["-" if loss is None else written(loss) for loss in (sight.day, sight.week)]


def _measure_table(
    measure: Measure, report: ModelReport, window: str, incidents: Sequence[Incident]
) -> DetailTable:
    name, firing = measure.field, _firing(report, incidents, MEASURE_GAP.name)
    gaps, standardized = (readings_of(report, one, window) for one in (MEASURE_GAP, MEASURE_SMD))
    means, ranked = readings_of(report, MEASURE_MEAN, window), []
    for labels in (labels for labels in means if labels[3] == name):
        attribute, group, *_ = labels
        reference = report.references.get(attribute, "")
        gap, smd, note = gaps.get(labels, _ABSENT), standardized.get(labels, _ABSENT).value, ""
        mean, other = (
            means[labels].value,
            means.get((attribute, reference, window, name), _ABSENT).value,
        )
        if fires := firing.get((attribute, group, name)):
            gap, smd, note = fires.figure, None, f"These are {fires.note}"
            mean, other = fires.evidence.mean, fires.evidence.reference_mean
            reference = fires.evidence.reference or ""
        if gap.value is not None:
            both = ["-", "-"] if mean is None or other is None else numbers.told_apart(mean, other)
            band = " to ".join(map(numbers.figure, gap.band)) if gap.band else "-"
            cells = [both[0], f"{both[1]} ({reference})", numbers.figure(gap.value), band]
            row = DetailRow(attribute, group, [*cells, numbers.ratio(smd, 2)], note)
            ranked.append((not note, -gap.value if measure.better == "lower" else gap.value, row))
    return DetailTable(
        title=f"The gap in {name}",
        headings=["Its mean", "Reference's mean", "Gap", "Expected gap", "In standard deviations"],
        rows=[row for *_, row in sorted(ranked)],
        note=f"The gap is the group's mean {name} minus the reference's, and"
        f" {measure.better} is better. Groups with too few decisions for one are left out.",
    )


def _steps_table(report: ModelReport, window: str, incidents: Sequence[Incident]) -> DetailTable:
    by_group: dict[tuple[str, str], dict[str, BandedValue]] = {}
    for (attribute, group, _, step), di in readings_of(report, STEP_IMPACT, window).items():
        by_group.setdefault((attribute, group), {})[step] = di
    notes: dict[tuple[str, str], str] = {}
    firing = _firing(report, incidents, DISPARATE_IMPACT.name)
    for (attribute, group, fired), fires in firing.items():
        if fired:
            by_group.setdefault((attribute, group), {})[fired] = fires.figure
            notes[attribute, group] = f"{notes.get((attribute, group), '')} {fired}: {fires.note}"
    steps = list(dict.fromkeys(step for by_step in by_group.values() for step in by_step))

    def rank(group: tuple[str, str]) -> tuple[bool, float]:
        values = [di.value for di in by_group[group].values() if di.value is not None]
        return group not in notes, min(values, default=math.inf)

    def row(group: tuple[str, str]) -> DetailRow:
        cells = [_in_band(by_group[group].get(step, _ABSENT)) for step in steps]
        return DetailRow(*group, cells, notes.get(group, ""))

    return DetailTable(
        title="DI at each step of the outcome",
        headings=[f"{step} or better" for step in steps],
        rows=list(map(row, sorted(by_group, key=rank))),
        note="Each is the DI of reaching at least that step, with its expected band.",
    )


def _in_band(di: BandedValue) -> str:
    value = numbers.ratio(di.value, 2)
    return f"{value} (expected {numbers.interval(di.band, 2)})" if di.band else value
