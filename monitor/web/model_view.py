"""The tables of a model's page: its groups, signals, measures and steps."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from monitor.config.durations import format_duration
from monitor.config.model import Model
from monitor.config.records import Measure
from monitor.counting.counts import NO_GROUP
from monitor.export import numbers
from monitor.export.alerts import Level, expectation, headline, level_of, signal_name
from monitor.export.document import Badge
from monitor.export.status import BandedValue, readings_of, reason_of, verdicts_by_group
from monitor.incidents.incident import Incident
from monitor.signals.incidents import Scope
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
    Alert,
    ModelReport,
    Sight,
    State,
    Verdict,
)
from monitor.signals.table import Topic, signal_named
from monitor.signals.windows import Windows
from monitor.stats.rates import ratio
from monitor.web.standings import OF_GAPS, doubts_among

Levels = dict[tuple[str, ...], Level]
"""By attribute, group and quantity."""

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
_ABSENT = BandedValue()


class GroupRow(NamedTuple):
    key: tuple[str, str]
    """Its attribute and its name."""
    badges: list[Badge]
    note: str
    di: float | None
    expected: str
    rate: float | None
    n: float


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


def start_of(window: float, end: float) -> float:
    """A long window moves by whole hours."""
    return float(Windows.all_ending(end, [window]).starts[0])


def firing_levels(report: ModelReport, incidents: Sequence[Incident]) -> Levels:
    """A table shows these figures, since its own window may well be in band."""
    levels: Levels = {}
    for incident in incidents:
        for alert in incident.alerts:
            signal, scope = signal_named(alert.signal), Scope.of(alert)
            if signal.has_level and signal.guards_groups and not (alert.end or scope.stratum):
                level = level_of(incident, alert, report.present.get(alert.id))
                levels.setdefault(scope[:3], level)
    return levels


def _note(level: Level) -> str:
    return f"{level.stretch}, against {level.evidence.reference}."


def group_rows(model: Model, report: ModelReport, window: float, levels: Levels) -> list[GroupRow]:
    """Groups with an alert first, then by DI, and last those with too few decisions for one."""
    length, verdicts = format_duration(window), verdicts_by_group(report)
    ratios = readings_of(report, DISPARATE_IMPACT, length)
    sizes = readings_of(report, GROUP_DECISIONS, length)
    favorable = readings_of(report, GROUP_FAVORABLE, length)
    attributes = {grouping.name for grouping in model.groupings}  # a stratum has a state too
    rows = []
    for key in dict.fromkeys([*sizes, *(key for key in verdicts if key[0] in attributes)]):
        n, granted = sizes.get(key, _ABSENT).value or 0, favorable.get(key, _ABSENT).value
        di, its_verdicts = ratios.get(key, _ABSENT), verdicts.get(key, [])
        value, expected = di.value, numbers.interval(di.band, 2) if di.band else ""
        alerts = _alerts_touching(report, key, its_verdicts)
        note = f"{headline(next(iter(alerts.values())))}." if alerts else ""
        if level := levels.get((*key, DI)):
            value, expected = level.evidence.value, expectation(level.evidence)
            note = f"Its DI is {_note(level)}"
        state, reason = _state_of(report, key, its_verdicts, bool(alerts))
        badges, note = [*alerts, state] if state else [*alerts], f"{note} {reason}".strip()
        rows.append(GroupRow(key, badges, note, value, expected, ratio(granted, n), n))
    paging = {(alert.attribute, alert.group) for alert in report.firing if alert.severity == "page"}

    def rank(row: GroupRow) -> tuple[bool, bool, float, float]:
        di = math.inf if row.di is None or row.n < model.min_sample else row.di
        return row.key not in paging, row.badges[0].tone != "bad", di, -row.n

    return sorted(rows, key=rank)


def _alerts_touching(
    report: ModelReport, key: tuple[str, str], verdicts: Sequence[Verdict]
) -> dict[Badge, Alert]:
    """By badge: the group's own, its reference's if they move its figure, and everybody's."""
    out_of_band = {verdict.signal for verdict in verdicts if verdict.state is State.OUT_OF_BAND}
    reference = key[0], report.references.get(key[0])
    own: dict[Badge, Alert] = {}
    others: dict[Badge, Alert] = {}
    for alert in sorted(report.firing, key=lambda alert: alert.severity != "page"):
        about = alert.attribute, alert.group
        if about == key:
            own.setdefault(Badge(signal_name(alert.signal), "bad"), alert)
        elif about == reference and alert.evidence.reference and alert.signal in out_of_band:
            others.setdefault(Badge("Its reference moved", "bad"), alert)
        elif signal_named(alert.signal).topic is Topic.RATE:
            others.setdefault(Badge("All groups moved", "warn"), alert)
    return own | others


def _state_of(
    report: ModelReport, key: tuple[str, str], verdicts: Sequence[Verdict], has_alerts: bool
) -> tuple[Badge | None, str]:
    """The group's state and the reason for it, unless the badges of its alerts say it all."""
    attribute, group = key
    of_gaps = [each for each in verdicts if each.signal in OF_GAPS]
    # An open verdict on a release is about that version, and stands in the table of versions.
    doubts = doubts_among(
        each for each in verdicts if signal_named(each.signal).topic is not Topic.RELEASE
    )
    doubts = [each for each in doubts if not (has_alerts and each.state is State.OUT_OF_BAND)]
    doubts += [each for each in of_gaps if each.state is State.RECOVERED]
    is_reference = report.references.get(attribute) == group
    if is_reference and not any(doubt.state is State.INCONCLUSIVE for doubt in doubts):
        return Badge("Reference"), ""
    if doubts:
        first = doubts[0]
        return _badge(first), f"{signal_name(first.signal)}: {reason_of(first)}"
    if group in NO_GROUP:
        return Badge("No group"), "These decisions are counted, and not judged."
    if has_alerts:
        return None, ""
    return _BADGES[State.OK] if of_gaps else Badge("Not judged"), ""


def _badge(verdict: Verdict) -> Badge:
    return Badge("Accepted") if verdict.reason == ACCEPTED else _BADGES[verdict.state]


def signal_states(report: ModelReport) -> dict[str, dict[tuple[Badge, str], list[str]]]:
    """For each signal, its groups by state and reason, the gravest first."""
    signals: dict[str, dict[tuple[Badge, str], list[str]]] = {
        verdict.signal: {} for verdict in report.verdicts
    }
    for verdict in sorted(report.verdicts, key=lambda verdict: verdict.state.rank):
        groups = signals[verdict.signal].setdefault((_badge(verdict), reason_of(verdict)), [])
        groups.append(verdict.group or "the whole model")
    return signals


def detail_tables(
    model: Model, report: ModelReport, window: float, levels: Levels
) -> list[DetailTable]:
    """A table for each measure, and one for the steps of an ordered outcome."""
    length = format_duration(window)
    tables = [_measure_table(measure, report, length, levels) for measure in model.measures]
    steps = _steps_table(model, report, length, levels)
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
    measure: Measure, report: ModelReport, window: str, levels: Levels
) -> DetailTable:
    name, ranked = measure.field, []
    means = readings_of(report, MEASURE_MEAN, window)
    gaps, standardized = (readings_of(report, one, window) for one in (MEASURE_GAP, MEASURE_SMD))
    for key in (key for key in means if key[2] == name):
        attribute, group, _ = key
        if level := levels.get((attribute, group, name)):
            fires, smd, note = level.evidence, None, f"These are {_note(level)}"
            mean, other, reference = fires.mean, fires.reference_mean, fires.reference
            gap, expected = fires.value, expectation(fires)
        else:
            reference, note = report.references.get(attribute, ""), ""
            mean, other = means[key].value, means.get((attribute, reference, name), _ABSENT).value
            gap, smd = gaps.get(key, _ABSENT).value, standardized.get(key, _ABSENT).value
            expected = " to ".join(map(numbers.figure, gaps.get(key, _ABSENT).band or ())) or "-"
        if gap is not None:
            both = ["-", "-"] if mean is None or other is None else numbers.told_apart(mean, other)
            cells = [both[0], f"{both[1]} ({reference})", numbers.figure(gap), expected]
            row = DetailRow(attribute, group, [*cells, numbers.ratio(smd, 2)], note)
            ranked.append((not note, -gap if measure.better == "lower" else gap, row))
    return DetailTable(
        title=f"The gap in {name}",
        headings=["Its mean", "Reference's mean", "Gap", "Expected gap", "In standard deviations"],
        rows=[row for *_, row in sorted(ranked)],
        note=f"The gap is the group's mean {name} minus the reference's, and"
        f" {measure.better} is better. Groups with too few decisions for one are left out.",
    )


def _steps_table(model: Model, report: ModelReport, window: str, levels: Levels) -> DetailTable:
    ratios, order = readings_of(report, STEP_IMPACT, window), model.outcome and model.outcome.order
    keys = [*ratios, *(key for key in levels if order and key[2] in order)]
    steps, ranked = list(dict.fromkeys(step for _, _, step in keys)), []
    for attribute, group in dict.fromkeys(key[:2] for key in keys):
        cells, notes, lowest = [], [], math.inf
        for step in steps:
            di = ratios.get((attribute, group, step), _ABSENT)
            value, expected = di.value, di.band and numbers.interval(di.band, 2)
            if level := levels.get((attribute, group, step)):
                value, expected = level.evidence.value, expectation(level.evidence)
                notes.append(f"{step}: {_note(level)}")
            cells.append(numbers.ratio(value, 2) + (f" (expected {expected})" if expected else ""))
            lowest = lowest if value is None else min(value, lowest)
        ranked.append((not notes, lowest, DetailRow(attribute, group, cells, " ".join(notes))))
    return DetailTable(
        title="DI at each step of the outcome",
        headings=[f"{step} or better" for step in steps],
        rows=[row for *_, row in sorted(ranked)],
        note="Each is the DI of reaching at least that step, with its expected band.",
    )
