"""What an audit took as given: everything that someone would need to repeat it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from monitor.auditing.question import Choices
from monitor.auditing.sample import Sample, favorable_step
from monitor.counting.counter import Rows
from monitor.counting.counts import Facet
from monitor.counting.references import Reference
from monitor.counting.thresholds import FOLLOWS, Scale
from monitor.stats.intervals import DRAWS
from monitor.stats.rates import whole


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
