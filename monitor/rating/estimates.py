"""The coefficients that suit a set of ratings, and their bootstrap over subjects."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from monitor.rating.ratings import RatingSet
from monitor.stats.anova import Design, fit
from monitor.stats.arrays import Codes, Floats
from monitor.stats.icc import Icc, correlations
from monitor.stats.intervals import TAIL
from monitor.stats.kappa import Kappa, cohen, credit_by_distance, fleiss

MAX_POINTS = 21
"""A numeric scale of more points than this has no kappa: exact matches would be luck."""
UNWEIGHTED = "unweighted"

_Coefficient = TypeVar("_Coefficient", Icc, Kappa)


class RatingScale(NamedTuple):
    """Ratings as categories."""

    codes: Codes
    names: list[str]
    credits: dict[str, Floats]
    """By kind of weights, how far each pair of categories counts as agreement."""
    raters_known: bool


def scale_of(ratings: RatingSet, ordered: bool) -> RatingScale | None:
    """None for numbers on a scale that is too fine for a kappa."""
    if ratings.categories is not None:
        codes, names = ratings.values.astype(np.intp), ratings.categories
        positions = np.arange(len(names), dtype=float) if ordered else None
    else:
        # Half points are whole when doubled, and a glance at the start spares most of the work.
        if (ratings.values[:1000] * 2 % 1).any():
            return None
        codes, positions = pd.factorize(ratings.values, sort=True)
        if len(positions) > MAX_POINTS or (positions * 2 % 1).any():
            return None
        names = [f"{position:z.15g}" for position in positions]
    credits = {UNWEIGHTED: np.eye(len(names))}
    if positions is not None and len(names) > 2:
        credits["linear"] = credit_by_distance(positions, 1)
        credits["quadratic"] = credit_by_distance(positions, 2)
    return RatingScale(codes, names, credits, bool(ratings.raters))


def iccs_of(design: Design, values: Floats) -> dict[str, Icc]:
    return correlations(fit(design, values)[0])


def kappas_of(scale: RatingScale, design: Design, codes: Codes) -> dict[str, Kappa]:
    if design.raters > 2 or not scale.raters_known:
        found = fleiss(design, codes, list(scale.credits.values()))
    else:
        kinds = len(scale.names)
        first = design.bounds[:-1][design.per_subject == 2]
        pairs = codes[first] * kinds + codes[first + 1]
        table = np.bincount(pairs, minlength=kinds**2).reshape(kinds, kinds).astype(float)
        found = [cohen(table, credit) for credit in scale.credits.values()]
    return dict(zip(scale.credits, found, strict=True))


def bootstrapped(
    found: dict[str, _Coefficient],
    estimate: Callable[[Design, NDArray[Any]], dict[str, _Coefficient]],
    design: Design,
    ratings: NDArray[Any],
    draws: int,
    seed: int,
) -> dict[str, _Coefficient]:
    """Adds the intervals that `estimate` gives on resampled subjects."""
    if not draws:
        return found
    rng, drawn = np.random.default_rng(seed), []
    for _ in range(draws):
        resampled, places = design.take(rng.integers(design.subjects, size=design.subjects))
        drawn.append([one.value for one in estimate(resampled, ratings[places]).values()])
    return {
        name: replace(coefficient, bootstrap_ci=_percentiles(values))
        for (name, coefficient), values in zip(found.items(), np.array(drawn, float).T, strict=True)
    }


def _percentiles(values: Floats) -> tuple[float, float] | None:
    """No interval where so many draws are undefined that they could fill a tail."""
    if np.isnan(values).mean() > TAIL:
        return None
    low, high = np.nanquantile(values, [TAIL, 1 - TAIL]).tolist()
    return low, high
