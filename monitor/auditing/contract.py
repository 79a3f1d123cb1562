"""What an audit took as given: everything that someone would need to repeat it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from monitor.auditing.sample import Sample
from monitor.config.model import Outcome
from monitor.counting.counter import Rows
from monitor.counting.counts import Facet
from monitor.counting.thresholds import FOLLOWS, Scale
from monitor.stats.intervals import DRAWS
from monitor.stats.rates import whole


@dataclass(frozen=True)
class Reference:
    group: str | None
    why: str


@dataclass(frozen=True)
class Contract:
    model: str
    owner: str
    versions: dict[str, float]
    """The decisions of each."""
    data: str
    start: datetime | None
    end: datetime | None
    rows: Rows
    decisions: float
    favorable: str
    threshold: str | None
    """As the settings state it, or as the decisions follow it."""
    references: dict[str, Reference]
    strata: list[str]
    merited: str | None
    floor: float
    min_sample: int
    seed: int
    draws: int = DRAWS


def contract_of(
    sample: Sample, references: Mapping[str, tuple[str | None, str]], scale: Scale | None, seed: int
) -> Contract:
    model, versions = sample.model, {}
    if model.fields.version:
        own = sample.breakdown(Facet.VERSION)
        versions = dict(zip(own.levels, map(whole, own.everyone.n), strict=True))
    start, end = [datetime.fromtimestamp(int(own), UTC) for own in sample.span or ()] or (
        None,
        None,
    )
    threshold = None
    if scale and scale.live is not None and scale.agreement >= FOLLOWS:
        threshold = f"{model.score_field} {scale.rule(scale.live)}"
    counted = model.outcome.favorable_count
    return Contract(
        model.name,
        model.owner,
        versions,
        sample.source,
        start,
        end,
        sample.rows,
        whole(sample.breakdown(Facet.TOTAL).n.sum()),
        f"counted in {counted}" if counted else in_words(model.outcome),
        threshold,
        {name: Reference(*own) for name, own in references.items()},
        list(model.strata),
        in_words(model.truth) if model.truth else None,
        model.floor,
        model.min_sample,
        seed,
    )


def in_words(outcome: Outcome) -> str:
    if outcome.threshold is None:
        return f"{outcome.field} is {' or '.join(outcome.favorable)}"
    return f"{outcome.field} is {outcome.favorable_if.replace('_', ' ')} {outcome.threshold:g}"
