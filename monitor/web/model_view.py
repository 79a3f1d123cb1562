"""What a model's page shows of its groups, measures and signals."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from monitor.config.durations import format_duration
from monitor.config.model import Model
from monitor.counting.counts import NO_GROUP
from monitor.export.rendering import numbers
from monitor.export.reports.alerts import signal_name
from monitor.export.reports.status import OF_GAPS, BandedValue, doubts_among, readings_of, reason_of
from monitor.signals.report import (
    DISPARATE_IMPACT,
    GROUP_DECISIONS,
    GROUP_FAVORABLE,
    SMALLEST_SHOWN,
    ModelReport,
    State,
    Verdict,
)

Flag = tuple[str, str]
"""A badge's text and tone."""

_FLAGS: dict[State, Flag] = {
    State.OUT_OF_BAND: ("Firing", "bad"),
    State.INCONCLUSIVE: ("Inconclusive", "warn"),
    State.STALE: ("Stale", "warn"),
    State.UNDEFINED: ("Undefined", "warn"),
    State.TOO_FEW: ("Too few", ""),
    State.LEARNING: ("Learning", ""),
    State.RECOVERED: ("Recovered", ""),
    State.OK: ("OK", "good"),
}
"""The gravest first."""
_GRAVITY = {state: place for place, state in enumerate(_FLAGS)}
_NAMED_GROUPS = 3


class GroupRow(NamedTuple):
    attribute: str
    group: str
    di: BandedValue
    rate: float | None
    n: float
    flags: list[Flag]
    reason: str


class DetailTable(NamedTuple):
    title: str
    headings: list[str]
    rows: list[tuple[str, str, list[str]]]
    """An attribute, a group and its cells."""
    note: str


class SignalState(NamedTuple):
    flag: Flag
    groups: str
    reason: str


def group_rows(model: Model, report: ModelReport, window: float) -> list[GroupRow]:
    """Those with an alert first, then by DI, and last those that have too few decisions for one."""
    verdicts: dict[tuple[str, ...], list[Verdict]] = {}
    for verdict in report.verdicts:
        if verdict.attribute and verdict.group:
            verdicts.setdefault((verdict.attribute, verdict.group), []).append(verdict)
    ratios, sizes, favorable = (
        {
            labels[:2]: reading
            for labels, reading in readings_of(report, metric, format_duration(window)).items()
        }
        for metric in (DISPARATE_IMPACT, GROUP_DECISIONS, GROUP_FAVORABLE)
    )
    rows, absent = [], BandedValue()
    for key in dict.fromkeys([*sizes, *verdicts]):
        attribute, group = key
        n, granted = sizes.get(key, absent).value or 0, favorable.get(key, absent).value
        rate = granted / n if granted is not None and n >= SMALLEST_SHOWN else None
        is_reference = report.references.get(attribute) == group
        flags, reason = _flags(group, is_reference, verdicts.get(key, []))
        rows.append(GroupRow(attribute, group, ratios.get(key, absent), rate, n, flags, reason))
    paging = {(alert.attribute, alert.group) for alert in report.firing if alert.severity == "page"}

    def rank(row: GroupRow) -> tuple[bool, bool, float, float]:
        known = row.di.value is not None and row.n >= model.min_sample
        di = row.di.value if known and row.di.value is not None else math.inf
        return row[:2] not in paging, row.flags[0][1] != "bad", di, -row.n

    return sorted(rows, key=rank)


def _flags(group: str, is_reference: bool, verdicts: Sequence[Verdict]) -> tuple[list[Flag], str]:
    """What fires for a group, and why it is in doubt or not judged."""
    flags = [
        (signal_name(each.signal), "bad") for each in verdicts if each.state is State.OUT_OF_BAND
    ]
    doubts = [each for each in doubts_among(verdicts) if each.state is not State.OUT_OF_BAND]
    doubts += [
        each for each in verdicts if each.state is State.RECOVERED and each.signal in OF_GAPS
    ]
    compared = any(verdict.signal in OF_GAPS for verdict in verdicts)
    if is_reference and not any(doubt.state is State.INCONCLUSIVE for doubt in doubts):
        return [*flags, ("Reference", "")], ""
    if group in NO_GROUP and not doubts:
        return [*flags, ("No group", "")], "These decisions are counted, and not judged."
    if doubts:
        told = f"{signal_name(doubts[0].signal)}: {reason_of(doubts[0])}"
        return [*flags, _FLAGS[doubts[0].state]], told
    return flags or [_FLAGS[State.OK] if compared else ("Not judged", "")], ""


def signal_states(report: ModelReport) -> dict[str, list[SignalState]]:
    """For each signal, its groups by state and reason, the gravest first."""
    groups: dict[str, dict[tuple[State, str], list[str]]] = {}
    for verdict in report.verdicts:
        states = groups.setdefault(verdict.signal, {})
        states.setdefault((verdict.state, reason_of(verdict)), []).append(verdict.group)
    return {
        signal: [
            SignalState(_FLAGS[state], _named(states[state, reason]), reason)
            for state, reason in sorted(states, key=lambda key: _GRAVITY[key[0]])
        ]
        for signal, states in groups.items()
    }


def _named(groups: Sequence[str]) -> str:
    names = [group or "the whole model" for group in groups]
    if len(names) <= _NAMED_GROUPS:
        return ", ".join(names)
    return f"{', '.join(names[: _NAMED_GROUPS - 1])} and {len(names) - _NAMED_GROUPS + 1} more"


def detail_tables(model: Model, report: ModelReport, window: float) -> list[DetailTable]:
    """A table for each measure, and one for the steps of an ordered outcome."""
    metrics = {metric.name: metric for metric in report.readings}
    gaps, standardized, steps = (
        readings_of(report, metrics[name], format_duration(window)) if name in metrics else {}
        for name in ("measure_gap", "measure_smd", "disparate_impact_at_step")
    )
    tables = []
    for measure in model.measures:
        sign = -1 if measure.better == "lower" else 1
        found = [
            labels
            for labels in gaps
            if labels[3] == measure.field and gaps[labels].value is not None
        ]
        rows = [
            (
                labels[0],
                labels[1],
                [
                    numbers.figure(gaps[labels].value),
                    " to ".join(map(numbers.figure, gaps[labels].band or [None])),
                    numbers.ratio(standardized.get(labels, BandedValue()).value, 2),
                ],
            )
            for labels in sorted(found, key=lambda labels: sign * (gaps[labels].value or 0))
        ]
        note = (
            f"The gap is the group's mean {measure.field} minus the reference's, and"
            f" {measure.better} is better. Groups with too few decisions for one are left out."
        )
        headings = ["Gap", "Expected", "In standard deviations"]
        tables.append(DetailTable(f"The gap in {measure.field}", headings, rows, note))
    if steps:
        names = list(dict.fromkeys(labels[3] for labels in steps))
        by_group: dict[tuple[str, str], dict[str, BandedValue]] = {}
        for (attribute, group, _, step), reading in steps.items():
            by_group.setdefault((attribute, group), {})[step] = reading
        rows = [
            (*key, [_in_band(readings.get(step, BandedValue())) for step in names])
            for key, readings in by_group.items()
        ]
        note = "Each is the DI of reaching at least that step, with its expected band."
        headings = [f"{step} or better" for step in names]
        tables.append(DetailTable("DI at each step of the outcome", headings, rows, note))
    return tables


def _in_band(reading: BandedValue) -> str:
    value = numbers.ratio(reading.value, 2)
    return (
        f"{value} ({numbers.interval((reading.lower, reading.upper), 2)})"
        if reading.band
        else value
    )
