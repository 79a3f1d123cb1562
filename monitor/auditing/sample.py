"""What an audit looks at: one model's counts over a period, from whichever source."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from monitor.config.model import Model
from monitor.counting.breakdown import Breakdown
from monitor.counting.counter import Rows
from monitor.counting.counts import SCHEMA, Counts, Facet

FACETS = frozenset(
    {Facet.TOTAL, Facet.VERSION, Facet.STRATUM, Facet.SCORE, Facet.TRUTH, Facet.OVERLAP}
)
SCORE_TRUTH = "score_truth"
"""The counts by score bin and true outcome together, which only files and frames give."""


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


@dataclass(frozen=True)
class Sample:
    model: Model
    source: str
    rows: Rows
    span: tuple[float, float] | None
    """The times of the first and the last decision."""
    counts: Mapping[str, Counts]
    features: Mapping[str, Feature] = field(default_factory=dict)
    median_split: MedianSplit | None = None
    references: Mapping[str, str] = field(default_factory=dict)
    """The groups that the daemon has pinned, by attribute."""
    notes: Sequence[str] = ()

    def breakdown(self, facet: str, attribute: str | None = None) -> Breakdown:
        """By default under the first attribute, which like any other holds every decision."""
        counts = self.counts.get(facet, SCHEMA.empty_table())
        name = self.model.attributes[0].field if attribute is None else attribute
        return Breakdown.of(counts, name)


class Gathered(NamedTuple):
    rows: Rows
    samples: list[Sample]
