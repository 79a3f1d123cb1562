"""What an audit looks at: one model's counts over a period, and what was taken as given."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal, NamedTuple

import numpy as np

from monitor.auditing.question import Choices
from monitor.config.model import Model, intersect
from monitor.counting.breakdown import FOLLOWS, Breakdown, Reference, Scale
from monitor.counting.checks import MEANINGS
from monitor.counting.counter import Rows
from monitor.counting.counts import OVERFLOW, UNKNOWN, CountRows, Counts, Facet, over_time
from monitor.counting.ledger import facets_of
from monitor.counting.values import Categories
from monitor.errors import InputError
from monitor.stats.arrays import Bools, Floats, compact
from monitor.stats.rates import DRAWS, whole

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


@dataclass(frozen=True)
class Contract:
    model: str
    owner: str
    versions: dict[str, float]
    """By version, how many decisions it made."""
    data: str
    start: datetime | None
    end: datetime | None
    rows: Rows
    decisions: float
    favorable: str | None
    """None where there are only measures."""
    outcome_values: dict[str, list[str]]
    """The values that were taken as `favorable`, `unfavorable`, `missing` and `unexpected`."""
    order: list[str]
    step: str | None
    """Of an ordered outcome, the worst that is favourable."""
    measures: dict[str, str]
    """By field, whether `lower` or `higher` is better."""
    threshold: str | None
    """The rule on the score that the settings state, or that the decisions follow."""
    references: dict[str, Reference]
    strata: list[str]
    strata_bins: dict[str, list[float]]
    controls: dict[str, Literal["number", "category"]]
    missing: list[str]
    """Beside the usual marks, the values that mean "not recorded"."""
    spellings: Mapping[str, Mapping[str, Sequence[str]]]
    """By attribute and group, the different values that were read as that one group."""
    latest_per: str | None
    merited: str | None
    floor: float
    min_sample: int
    seed: int
    draws: int = DRAWS


def contract_of(
    sample: Sample, references: dict[str, Reference], scale: Scale | None, choices: Choices
) -> Contract:
    model, versions = sample.model, {}
    if model.fields.version:
        counts = sample.breakdown(Facet.VERSION)
        versions = dict(zip(counts.levels, map(whole, counts.everyone.n), strict=True))
    start, end = None, None
    if sample.span:
        start, end = (datetime.fromtimestamp(int(time), UTC) for time in sample.span)
    threshold = None
    if scale and scale.live is not None and scale.agreement >= FOLLOWS:
        threshold = f"{model.score_field} {scale.rule(scale.live)}"
    outcome = model.outcome
    return Contract(
        model=model.name,
        owner=model.owner,
        versions=versions,
        data=sample.source,
        start=start,
        end=end,
        rows=sample.rows,
        decisions=whole(sample.breakdown(Facet.TOTAL).n.sum()),
        favorable=outcome.in_words if outcome else None,
        outcome_values={
            kind: sorted(sample.outcome_values.get(kind, ()))
            for kind in ("favorable", "unfavorable", "missing", "unexpected")
        },
        order=list(outcome.order if outcome else ()),
        step=favorable_step(model),
        measures={measure.field: measure.better for measure in model.measures},
        threshold=threshold,
        references=references,
        strata=list(model.strata),
        strata_bins={field: list(cuts) for field, cuts in sample.strata_bins.items()},
        controls=sample.controls,
        missing=list(model.missing),
        spellings=sample.spellings,
        latest_per=choices.latest_per,
        merited=model.truth.in_words if model.truth else None,
        floor=model.floor,
        min_sample=model.min_sample,
        seed=choices.seed,
    )
