"""Samples from the store."""

import math
from collections.abc import Sequence

import numpy as np

from monitor.auditing.sample import (
    VERSION_BY_TIME,
    Choices,
    Column,
    Gathered,
    Records,
    Sample,
    audited_facets,
)
from monitor.config.durations import HOUR
from monitor.config.model import Model, intersect
from monitor.config.periods import Period
from monitor.counting.breakdown import Breakdown
from monitor.counting.counter import Rows
from monitor.counting.counts import UNKNOWN, Counts, Facet, add, text_of
from monitor.counting.parsing.numbers import to_numbers
from monitor.counting.parsing.values import Categories
from monitor.errors import InputError
from monitor.store.store import Store

_BUCKETS = (
    "The store keeps minutes for two days, then hours. All but the totals are kept by the day once"
    " they are some weeks old. A bucket counts if it starts in the period."
)
_COARSE_CONTROL = (
    "The store keeps {} in bins, and each decision stands at its bin's mean. For exact adjusted"
    " figures, audit the decisions' file."
)


def from_store(store: Store, models: Sequence[Model], period: Period, choices: Choices) -> Gathered:
    samples = [_sample(store, model, period, choices) for model in models]
    return Gathered(sum((sample.rows for sample in samples), Rows()), samples)


def _sample(store: Store, model: Model, period: Period, choices: Choices) -> Sample:
    start, end = (time if math.isfinite(time) else None for time in period.bounds(model.timezone))
    facets = audited_facets(model)
    counts: dict[str, Counts] = {facet: store.read(model, facet, start, end) for facet in facets}
    if choices.versions:
        counts[VERSION_BY_TIME] = add(
            counts[f] for f in (Facet.VERSION, Facet.SHADOW) if f in counts
        )
    totals, times = counts[Facet.TOTAL], counts[Facet.TOTAL]["time"].to_numpy()
    counted = round(max(Breakdown.of(totals, part.field).n.sum() for part in model.attributes))
    reasons = Breakdown.of(store.read(model, Facet.REJECTED, start, end), "")
    rejected = {
        level: round(n) for level, n in zip(reasons.levels, reasons.everyone.n, strict=True)
    }
    detailed = set(facets) - {Facet.TOTAL, Facet.OUTCOME}
    notes = [_BUCKETS] if any(time and (time % HOUR or detailed) for time in (start, end)) else []
    records = {}
    if choices.controls:
        name, facet = _control_facet(model, choices.controls)
        by_control = counts[facet] if facet in counts else store.read(model, facet, start, end)
        as_numbers = facet.has_moments and name not in choices.categorical
        records = {
            grouping.name: _records(Breakdown.of(by_control, grouping.name), name, as_numbers)
            for grouping in model.groupings
            if not grouping.estimated
        }
        if facet.has_moments and np.any(by_control["sum"].to_numpy()):
            notes.append(_COARSE_CONTROL.format(name))
    return Sample(
        model,
        "the store",
        Rows(counted + sum(rejected.values()), counted, rejected),
        (float(times.min()), float(times.max())) if len(times) else None,
        counts,
        outcome_values=_outcome_values(model, counts.get(Facet.OUTCOME)),
        records=records,
        notes=notes,
    )


def _outcome_values(model: Model, counts: Counts | None) -> dict[str, list[str]]:
    if counts is None or model.outcome is None:
        return {}
    values = Breakdown.of(counts, model.attributes[0].field if model.outcome.order else "")
    granted = dict(zip(values.levels, values.everyone.favorable > 0, strict=True))
    return {
        "unfavorable": [value for value in granted if not granted[value]],
        "favorable": [value for value in granted if granted[value]],
    }


def _control_facet(model: Model, controls: Sequence[str]) -> tuple[str, Facet]:
    if len(controls) == 1 and controls[0] in model.features:
        return controls[0], Facet.feature(controls[0])
    if set(controls) == set(model.strata):
        return intersect(*model.strata), Facet.STRATUM
    raise InputError(
        f"--control: the store counts {model.name}'s decisions by one of its `features` at a time,"
        " or by all of its `strata` together. For other controls, audit a file of the decisions"
    )


def _records(counts: Breakdown, control: str, as_numbers: bool) -> Records:
    """A row for each group and level."""
    group, level = np.nonzero(counts.n > 0)
    n = counts.n[group, level]
    levels = Categories(level, counts.levels)
    column: Column = levels
    is_number = np.isfinite(to_numbers(text_of(tuple(counts.levels))))[level]
    if as_numbers and n[is_number].sum() > n[~is_number & ~levels.equals(UNKNOWN)].sum():
        column = np.where(is_number, counts.sum[group, level] / n, np.nan)
    return Records(
        Categories(group, counts.groups), n, counts.favorable[group, level], {control: column}, {}
    )
