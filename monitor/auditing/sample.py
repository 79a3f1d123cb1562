"""What an audit looks at: one model's counts over a period, from whichever source."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from monitor.config.model import Model, ReferenceRule
from monitor.counting.breakdown import Breakdown
from monitor.counting.counter import Rows
from monitor.counting.counts import SCHEMA, Counts, Facet
from monitor.counting.ledger import facets_of
from monitor.counting.parsing.values import Categories
from monitor.stats.arrays import Bools, Floats

SCORE_TRUTH = "score_truth"
"""The counts by score bin and true outcome together, which only files and frames give."""
VERSION_BY_TIME = "version_by_time"
"""The counts of live and shadow decisions by version, in buckets of time."""
_FACETS = {
    Facet.TOTAL, Facet.OUTCOME, Facet.VERSION, Facet.SHADOW, Facet.STRATUM, Facet.SCORE,
    Facet.TRUTH, Facet.OVERLAP,
}  # fmt: skip

Column = Categories | Floats


@dataclass(frozen=True, kw_only=True)
class Choices:
    """What is asked of one audit, beside the model's settings."""

    reference: ReferenceRule | None = None
    """The rule to use, whatever the settings name."""
    features: Sequence[str] | None = None
    """The columns to compare. By default, every other column of a small input."""
    controls: Sequence[str] = ()
    categorical: Sequence[str] = ()
    """Controls, strata and features whose numbers are only codes."""
    versions: tuple[str, str] | None = None
    """The old and the new."""
    exclude_small: bool = False
    """From Local Law 144's ratios, the categories under 2%."""
    seed: int = 0


class Feature(NamedTuple):
    """The counts by a column's values."""

    counts: Counts
    sums: Counts | None = None
    """For a number, its sum in `n`. The levels of `counts` are then rounded values."""


class MedianSplit(NamedTuple):
    """The counts with `favorable` meaning a score on the better side of the median."""

    median: float
    higher: Counts
    lower: Counts


class Records(NamedTuple):
    """What a regression is fitted to. Each row stands for `n` decisions of one group."""

    groups: Categories
    n: Floats
    favorable: Floats
    controls: Mapping[str, Column]
    measures: Mapping[str, Floats]

    def take(self, rows: Bools) -> "Records":
        if rows.all():
            return self
        controls: dict[str, Column] = {
            name: column.take(rows) if isinstance(column, Categories) else column[rows]
            for name, column in self.controls.items()
        }
        measures = {name: numbers[rows] for name, numbers in self.measures.items()}
        return Records(
            self.groups.take(rows), self.n[rows], self.favorable[rows], controls, measures
        )


@dataclass(frozen=True)
class Sample:
    model: Model
    source: str
    rows: Rows
    span: tuple[float, float] | None
    """The times of the first and the last decision."""
    counts: Mapping[str, Counts]
    outcome_values: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The values that were taken as `favorable`, `unfavorable`, `missing` and `unexpected`."""
    features: Mapping[str, Feature] = field(default_factory=dict)
    median_split: MedianSplit | None = None
    records: Mapping[str, Records] = field(default_factory=dict)
    """By attribute, where there are controls."""
    strata_bins: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """The cuts of each stratum that is a number with many values."""
    notes: Sequence[str] = ()

    def breakdown(self, facet: str, attribute: str | None = None) -> Breakdown:
        """By default under the first attribute, which like any other holds every decision."""
        counts = self.counts.get(facet, SCHEMA.empty_table())
        name = self.model.attributes[0].field if attribute is None else attribute
        return Breakdown.of(counts, name)

    @property
    def controls(self) -> dict[str, Literal["number", "category"]]:
        return {
            name: "category" if isinstance(column, Categories) else "number"
            for records in self.records.values()
            for name, column in records.controls.items()
        }


class Gathered(NamedTuple):
    rows: Rows
    samples: list[Sample]
    examples: Mapping[str, str] = {}
    """By reason for rejecting a record, a value that was at fault."""


def audited_facets(model: Model) -> list[Facet]:
    return [facet for facet in facets_of(model) if facet in _FACETS or facet.kind == "measure"]
