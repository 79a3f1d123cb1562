"""What `agreement` finds. Whatever is undefined is None."""

from dataclasses import asdict, dataclass
from typing import Any

from monitor.rating.ratings import Gaps
from monitor.stats.icc import Icc
from monitor.stats.kappa import Kappa


@dataclass(frozen=True)
class AnovaRow:
    source: str
    sum_of_squares: float
    df: float
    mean_square: float | None
    f: float | None = None
    p_value: float | None = None
    variance: float | None = None
    """This source's variance component. An estimate may be negative."""


@dataclass(frozen=True)
class Rater:
    name: str
    ratings: int
    mean: float | None = None
    offset: float | None = None
    """How much higher than the average rater this one rates the same subjects."""
    offset_from_first: float | None = None


@dataclass(frozen=True)
class Agreement:
    quote: str
    """The coefficient that suits these ratings: a form of the ICC, `kappa` or `quadratic`."""
    icc: dict[str, Icc] | None
    """By form, such as `ICC(2,1)`. None for categories."""
    kappa: Kappa | None
    """Cohen's for two raters, Fleiss' for more. None for ratings on a fine scale."""
    weighted_kappa: dict[str, Kappa] | None
    """`linear` and `quadratic`, where the categories have an order."""
    anova: list[AnovaRow] | None
    subjects: int
    ratings: int
    ratings_per_subject: float
    """The k of the ICC of a mean rating."""
    raters: list[Rater]
    categories: dict[str, int] | None
    """How often each was chosen."""
    missing: Gaps
    bootstrap: int
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
