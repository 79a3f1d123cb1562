"""Samples from the store."""

from collections.abc import Callable, Sequence

import numpy as np

from monitor.auditing.question import Choices
from monitor.auditing.sample import (
    STORE,
    Column,
    ControlledRows,
    Gathered,
    Sample,
    audited_facets,
    favorable_step,
    version_facets,
)
from monitor.config.durations import HOUR, Period
from monitor.config.model import Model, intersect
from monitor.counting.breakdown import Breakdown
from monitor.counting.counter import Rows
from monitor.counting.counts import OVERFLOW, RARE, UNKNOWN, CountRows, Facet, over_time, text_of
from monitor.counting.values import Categories, to_numbers
from monitor.errors import InputError
from monitor.sources.tables import folded
from monitor.stats.arrays import defined
from monitor.store.store import Store

_BUCKETS = (
    "The store keeps minutes for two days, then hours. All but the totals are kept by the day once"
    " they are some weeks old. A bucket counts if it starts in the period."
)
_COARSE_CONTROL = (
    "The store keeps {} in bins, and each decision stands at its bin's mean. For exact adjusted"
    " figures, audit the decisions' file."
)


_Naming = Callable[[Facet, CountRows], CountRows]


def _as_in_files(facet: Facet, rows: CountRows) -> CountRows:
    """An audit has one name for all the values that a field had no place for."""
    groups = [OVERFLOW if name == RARE else name for name in rows.groups]
    levels = [OVERFLOW if name == RARE else name for name in rows.levels]
    return rows._replace(groups=groups, levels=levels)


def from_store(
    store: Store,
    models: Sequence[Model],
    period: Period,
    choices: Choices,
    named: _Naming = _as_in_files,
) -> Gathered:
    samples = [_sample(store, model, period, choices, named) for model in models]
    return Gathered(sum((sample.rows for sample in samples), Rows()), samples)


def _sample(store: Store, model: Model, period: Period, choices: Choices, named: _Naming) -> Sample:
    start, end = map(defined, period.bounds(model.timezone))

    def read(facet: Facet) -> CountRows:
        if facet is Facet.SCORE:  # its many rows need never be held together
            return named(facet, over_time(store.read_parts(model, facet, start, end)))
        return named(facet, CountRows.of(store.read_packed(model, facet, start, end)))

    facets = audited_facets(model)
    counts: dict[str, CountRows] = {facet: read(facet) for facet in facets}
    by_version = version_facets(model) if choices.versions else []
    has_details = bool(set(facets) - {Facet.TOTAL, Facet.OUTCOME})
    may_cut_a_bucket = any(has_details or time % HOUR for time in (start, end) if time)
    notes = [_BUCKETS] if may_cut_a_bucket else []
    controlled = {}
    if choices.control:
        name, facet = _control_facet(model, choices.control)
        by_control = counts[facet] if facet in counts else read(facet)
        as_numbers = facet.has_moments and not choices.is_categorical(name)
        for attribute in [one.name for one in model.groupings if not one.estimated]:
            by_group = Breakdown.of_rows(by_control, attribute)
            controlled[attribute] = _controlled(model, by_group, name, as_numbers)
        if facet.has_moments and by_control.sum.any():
            notes.append(_COARSE_CONTROL.format(name))
    times = counts[Facet.TOTAL].time
    return Sample(
        model=model,
        source=STORE,
        rows=_rows(model, counts[Facet.TOTAL], read(Facet.REJECTED)),
        span=(float(times.min()), float(times.max())) if len(times) else None,
        counts=counts,
        by_version={facet: read(facet).as_counts() for facet in by_version},
        outcome_values=_outcome_values(model, counts.get(Facet.OUTCOME)),
        controlled=controlled,
        notes=notes,
    )


def _rows(model: Model, totals: CountRows, rejections: CountRows) -> Rows:
    # An attribute that was added to the settings later has only the decisions since then.
    counted = round(max(Breakdown.of_rows(totals, part.field).n.sum() for part in model.attributes))
    reasons = Breakdown.of_rows(rejections, "")
    rejected = dict(zip(reasons.levels, map(round, reasons.everyone.n), strict=True))
    return Rows(counted + sum(rejected.values()), counted, rejected)


def _outcome_values(model: Model, counts: CountRows | None) -> dict[str, list[str]]:
    if counts is None or model.outcome is None:
        return {}
    values = Breakdown.of_rows(counts, model.attributes[0].field if model.outcome.order else "")
    granted = dict(zip(values.levels, values.everyone.favorable > 0, strict=True))
    return {
        "unfavorable": [value for value in granted if not granted[value]],
        "favorable": [value for value in granted if granted[value]],
    }


def _control_facet(model: Model, controls: Sequence[str]) -> tuple[str, Facet]:
    """The name of the controls together, and the facet that is counted by them."""
    asked = set(map(folded, controls))
    for feature in model.features:
        if asked == {folded(feature)}:
            return feature, Facet.feature(feature)
    if asked == set(map(folded, model.strata)):
        return intersect(*model.strata), Facet.STRATUM
    raise InputError(
        f"--control: the store counts {model.name}'s decisions by one of its `features` at a time,"
        " or by all of its `strata` together. For other controls, audit a file of the decisions"
    )


def _controlled(model: Model, counts: Breakdown, control: str, as_numbers: bool) -> ControlledRows:
    """A row for each group and level."""
    group, level = np.nonzero(counts.n > 0)
    n = counts.n[group, level]
    levels = Categories(level, counts.levels)
    column: Column = levels
    is_number = np.isfinite(to_numbers(text_of(tuple(counts.levels))))[level]
    if as_numbers and n[is_number].sum() > n[~is_number & ~levels.equals(UNKNOWN)].sum():
        column = np.where(is_number, counts.sum[group, level] / n, np.nan)
    favorable = {favorable_step(model): counts.favorable[group, level]}
    return ControlledRows(Categories(group, counts.groups), n, favorable, {control: column})
