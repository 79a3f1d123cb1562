"""What an audit looks at: one model's counts over a period, from whichever source."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from monitor.config.model import Model, intersect
from monitor.counting.breakdown import Breakdown
from monitor.counting.count_rows import CountRows, over_time
from monitor.counting.counter import Rows
from monitor.counting.counts import OVERFLOW, UNKNOWN, Counts, Facet
from monitor.counting.ledger import facets_of
from monitor.counting.parsing.values import Categories
from monitor.counting.reasons import MEANINGS
from monitor.errors import InputError
from monitor.stats.arrays import Bools, Floats, compact

STORE = "the store"
SCORE_TRUTH = "score_truth"
"""The counts by score bin and true outcome together, as in `0.5 1`. Only rows give them."""
ABOVE_MEDIAN, BELOW_MEDIAN = "above_median", "below_median"
"""The totals, with `favorable` meaning a score on that side of the median."""
_FACETS = {
    Facet.TOTAL, Facet.OUTCOME, Facet.VERSION, Facet.SHADOW, Facet.STRATUM, Facet.SCORE,
    Facet.TRUTH, Facet.OVERLAP,
}  # fmt: skip
_NO_COUNTS = over_time([])

Column = Categories | Floats
"""A control, stratum or feature. A missing number is NaN."""


class ControlledRows(NamedTuple):
    """What a regression is fitted to. Each row stands for `n` decisions of one group.

    There may be millions, so codes and whole numbers are kept in narrow types.
    """

    groups: Categories
    n: Floats
    favorable: Mapping[str | None, Floats]
    """By step of an ordered outcome, or else under None."""
    controls: Mapping[str, Column]
    measures: Mapping[str, Floats] = {}
    strata: Mapping[str, Column] = {}
    """They are kept only for the measures."""


@dataclass(frozen=True)
class Sample:
    """One model's decisions, counted in every way that the analyses need."""

    model: Model
    source: str
    rows: Rows
    span: tuple[float, float] | None
    """The times of the first and the last decision."""
    counts: Mapping[str, CountRows]
    """By facet, and under the names above and those of `strata_at` and `sum_of`."""
    by_version: Mapping[Facet, Counts]
    """Where versions are compared, the counts of `version_facets` in buckets of time."""
    outcome_values: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The values that were taken as `favorable`, `unfavorable`, `missing` and `unexpected`."""
    features: Sequence[str] = ()
    """The columns that are counted under `Facet.feature`, with numbers rounded."""
    median_score: float | None = None
    controlled: Mapping[str, ControlledRows] = field(default_factory=dict)
    """By attribute, where there are controls."""
    strata_bins: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """The cuts of each stratum that is a number with many values."""
    spellings: Mapping[str, Mapping[str, Sequence[str]]] = field(default_factory=dict)
    """By attribute and group, the different values that were read as that one group."""
    undecided: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """By attribute and a group's key, the rows that were left out for having no outcome."""
    notes: Sequence[str] = ()
    _breakdowns: dict[tuple[str, str], Breakdown] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def breakdown(self, facet: str, attribute: str | None = None) -> Breakdown:
        """By default under the first attribute, which like any other holds every decision."""
        name = self.model.attributes[0].field if attribute is None else attribute
        if (facet, name) not in self._breakdowns:
            rows = self.counts.get(facet, _NO_COUNTS)
            self._breakdowns[facet, name] = Breakdown.of_rows(rows, name)
        return self._breakdowns[facet, name]

    @property
    def controls(self) -> dict[str, Literal["number", "category"]]:
        return {
            name: "category" if isinstance(column, Categories) else "number"
            for rows in self.controlled.values()
            for name, column in rows.controls.items()
        }


class Gathered(NamedTuple):
    """A sample for each model, and what became of the rows that were read for them all."""

    rows: Rows
    samples: list[Sample]
    examples: Mapping[str, str] = {}
    """By reason for rejecting a record, a value that was at fault."""

    def require_decisions(self) -> None:
        """Raise, with the reasons, if no row was counted."""
        if self.rows.counted:
            return
        lines = [f"{self.samples[0].source} holds no decision to audit: {self.rows}"]
        for reason in self.rows.rejected:
            if reason in MEANINGS:
                example = f" One is {self.examples[reason]!r}." if reason in self.examples else ""
                lines.append(f"  {reason}: {MEANINGS[reason]}{example}")
        raise InputError("\n".join(lines))


def as_categories(column: Column) -> Categories:
    if isinstance(column, Categories):
        return column
    values, codes = np.unique(column, return_inverse=True)
    return Categories(codes, [UNKNOWN if math.isnan(v) else f"{v:.12g}" for v in values.tolist()])


def among(values: Categories, labels: Sequence[str]) -> Bools:
    return np.array([label in labels for label in values.labels], bool).take(values.codes)


def combined(parts: Sequence[Categories]) -> Categories:
    """Named as the counter names strata, but without its limit on their number."""
    shape = [len(part.labels) for part in parts]
    cell = np.ravel_multi_index([part.codes for part in parts], shape)
    codes, cells = compact(cell, math.prod(shape))
    labels = []
    for levels in zip(*np.unravel_index(cells, shape), strict=True):
        names = [part.labels[level] for part, level in zip(parts, levels, strict=True)]
        special = [name for name in (UNKNOWN, OVERFLOW) if name in names]
        labels.append(special[0] if special else intersect(*names))
    return Categories(codes, labels)


def favorable_step(model: Model) -> str | None:
    """Of an ordered outcome, the worst value that the settings count as favourable."""
    outcome = model.outcome
    return outcome.order[-len(outcome.favorable)] if outcome and outcome.order else None


def strata_at(model: Model, step: str | None) -> str:
    """A sample's name for the counts by stratum, with that step or better as favourable."""
    return Facet.STRATUM if step == favorable_step(model) else f"{Facet.STRATUM} {step}"


def sum_of(feature: str) -> str:
    """A sample's name for the counts that hold a numeric feature's exact sum in `n`."""
    return f"sum of {feature}"


def version_facets(model: Model) -> list[Facet]:
    return [facet for facet in facets_of(model) if facet.kind in (Facet.VERSION, Facet.SHADOW)]


def audited_facets(model: Model) -> list[Facet]:
    return [facet for facet in facets_of(model) if facet in _FACETS or facet.kind == "measure"]
