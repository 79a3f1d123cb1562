"""The function behind `fairmon agreement`, the coefficients that it chooses, and its result."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from monitor.config.base import check_seed, text, texts
from monitor.config.reading import FileOptions
from monitor.errors import InputError
from monitor.rating.layout import RatingsLayout, RatingsSource, load
from monitor.rating.ratings import Gaps, Missing, RatingSet, quoted, refuse_codes, treat_missing
from monitor.stats.arrays import Codes, Floats, defined
from monitor.stats.raters import (
    Anova,
    Design,
    Icc,
    Kappa,
    RaterEffects,
    Term,
    cohen,
    correlations,
    credit_by_distance,
    f_test,
    fit,
    fleiss,
)
from monitor.stats.rates import TAIL

MAX_POINTS = 21
"""A numeric scale of more points than this has no kappa: exact matches would be luck."""
UNWEIGHTED = "unweighted"

_Coefficient = TypeVar("_Coefficient", Icc, Kappa)

_LEAST_DRAWS, _MOST_DRAWS = 100, 100_000
MAX_RATING = 1e60
"""Intervals take ratings to the fourth power."""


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


def agreement(
    ratings: RatingsSource,
    *,
    subject: str | None = None,
    rater: str | None = None,
    score: str | None = None,
    raters: Sequence[str] = (),
    categories: bool = False,
    order: Sequence[str] = (),
    counts: bool = False,
    missing: Missing = "all",
    bootstrap: int = 0,
    seed: int = 0,
    files: FileOptions | None = None,
) -> Agreement:
    """How well raters agree: the ICC for numbers, and kappa for categories and short scales.

    `ratings` is a path, a data frame, a mapping of columns or an array, with a row for each
    subject and a column for each rater, or for each of `raters`. With `rater` and `score`, it has
    a row for each rating. `categories` reads numbers as names; `order` lists categories from
    lowest to highest. With `counts`, each column is a category and each cell a number of raters.
    `missing` uses `all` the ratings, only `complete` cases, or each rater's `mean` for what lacks.
    `bootstrap` is a number of draws. Bad input raises InputError.

    >>> result = agreement({"model": [1, 2, 3, 4], "reviewer": [3, 4, 5, 6]})
    >>> round(result.icc["ICC(2,1)"].value, 4), result.raters[1].offset_from_first
    (0.4545, 2.0)
    """
    if bootstrap and bootstrap not in range(_LEAST_DRAWS, _MOST_DRAWS + 1):
        raise InputError(f"--bootstrap takes from {_LEAST_DRAWS} to {_MOST_DRAWS:,} draws")
    check_seed(seed)
    layout = RatingsLayout(
        subject=text(subject),
        rater=text(rater),
        score=text(score),
        raters=tuple(texts(raters)),
        categories=categories,
        order=tuple(texts(order)),
        counts=counts,
    )
    given = load(ratings, layout, files or FileOptions())
    if not given.categories:
        refuse_codes(given.values)
    _check_comparable(given)
    used, gaps = treat_missing(given, missing)
    if gaps.dropped_subjects:
        _check_comparable(used)

    table, effects, iccs = None, None, None
    if used.categories is None:
        table, effects = fit(used.design, used.values)
        _check_subjects_differ(table)
        iccs = correlations(table)
        iccs = bootstrapped(iccs, iccs_of, used.design, used.values, bootstrap, seed)

    real = given if gaps.imputed_ratings else used  # a mean is no category
    kappas, chosen = {}, None
    scale = scale_of(real, ordered=bool(layout.order))
    if scale:
        estimate = partial(kappas_of, scale)
        kappas = estimate(real.design, scale.codes)
        kappas = bootstrapped(kappas, estimate, real.design, scale.codes, bootstrap, seed)
        tally = np.bincount(scale.codes, minlength=len(scale.names))
        chosen = dict(zip(scale.names, tally.tolist(), strict=True))

    return Agreement(
        quote=_to_quote(iccs, scale),
        icc=iccs,
        kappa=kappas.pop(UNWEIGHTED, None),
        weighted_kappa=kappas or None,
        anova=_anova_rows(table) if table else None,
        subjects=used.design.subjects,
        ratings=len(real.values),
        ratings_per_subject=used.design.ratings_per_subject,
        raters=_raters(real, effects),
        categories=chosen,
        missing=gaps,
        bootstrap=bootstrap,
        notes=[*given.notes, *_strangers(given), *_notes(gaps, table, effects)],
    )


def _check_comparable(ratings: RatingSet) -> None:
    design, values = ratings.design, ratings.values
    if not len(values):
        raise InputError("there are no ratings")
    if len(ratings.raters) == 1:
        raise InputError(
            f"there is only one rater, {quoted(ratings.raters[0])}: agreement needs at least two"
        )
    if np.count_nonzero(design.per_subject > 1) < 2:
        raise InputError("agreement needs at least two subjects that each have two or more ratings")
    lowest, highest = values.min(), values.max()
    if max(-lowest, highest) > MAX_RATING:
        raise InputError(f"a rating is infinite or beyond {MAX_RATING:g}: correct it")
    if lowest == highest:
        only = ratings.categories[int(lowest)] if ratings.categories else f"{lowest:.15g}"
        raise InputError(
            f"the ratings are constant, all {quoted(only)}: agreement is measured by how raters"
            " tell subjects apart, so it is undefined"
        )


def _to_quote(iccs: dict[str, Icc] | None, scale: RatingScale | None) -> str:
    """Of the ICCs, the one for a single rating in which a rater's offset is disagreement."""
    if scale and (iccs is None or len(scale.names) == 2):
        return "quadratic" if "quadratic" in scale.credits else "kappa"
    return "ICC(2,1)" if iccs and iccs["ICC(2,1)"].value is not None else "ICC(1,1)"


def _strangers(ratings: RatingSet) -> Iterator[str]:
    """Raters who write the categories in words of their own seem to disagree with everybody."""
    if not (ratings.categories and ratings.raters):
        return
    kinds = len(ratings.categories)
    pairs = pd.unique(ratings.design.rater * kinds + ratings.values.astype(np.intp))
    rater, category = np.divmod(pairs, kinds)
    users = np.bincount(category)
    used, shared = np.bincount(rater), np.bincount(rater, users[category] > 1)
    strangers = np.flatnonzero((shared == 0) & (used > 1))
    if len(strangers):
        cause = f"{quoted(ratings.raters[strangers[-1]])} shares no category with another rater"
        if not shared.any():
            raise InputError(f"{cause}: give all raters the same names for the categories")
        yield f"{cause}. If that is a matter of spelling, correct it: it counts as disagreement."


def _check_subjects_differ(table: Anova) -> None:
    if table.residual.df and not (table.subjects.sum_of_squares or table.residual.sum_of_squares):
        raise InputError(
            "each rater gives every subject the same rating: agreement is measured by how"
            " raters tell subjects apart, so it is undefined"
        )


def _anova_rows(table: Anova) -> list[AnovaRow]:
    def row(source: str, term: Term, error: Term | None = None) -> AnovaRow:
        f, p_value = f_test(term, error) if error else (None, None)
        variance = (term.mean_square - (error.mean_square if error else 0)) / term.replicates
        return AnovaRow(
            source=source,
            sum_of_squares=term.sum_of_squares,
            df=term.df,
            mean_square=defined(term.mean_square),
            f=f,
            p_value=p_value,
            variance=defined(variance),
        )

    return [
        row("subjects", table.subjects, table.residual),
        row("raters", table.raters, table.residual),
        row("residual", table.residual),
        row("within subjects", table.within),
    ]


def _raters(ratings: RatingSet, effects: RaterEffects | None) -> list[Rater]:
    if not ratings.raters:
        return []
    counts = ratings.design.per_rater.tolist()
    if effects is None:
        return list(map(Rater, ratings.raters, counts))
    means = ratings.design.rater_means(ratings.values).tolist()
    alone = np.bincount(effects.panel)[effects.panel] == 1
    offsets = np.where(alone, np.nan, effects.offsets)
    from_first = np.where(effects.panel == effects.panel[0], offsets - offsets[0], np.nan)
    return [
        Rater(name, counts[at], means[at], defined(offsets[at]), defined(from_first[at]))
        for at, name in enumerate(ratings.raters)
    ]


def _notes(gaps: Gaps, table: Anova | None, effects: RaterEffects | None) -> Iterator[str]:
    if gaps.ratings:
        lack = f"Missing ratings: {gaps.ratings:,}. Subjects affected: {gaps.subjects:,}."
        if gaps.dropped_subjects:
            yield f"{lack} Those subjects are left out."
        elif gaps.imputed_ratings:
            yield (
                f"{lack} For the ICC each is replaced by its rater's mean, which tends to"
                " understate agreement and to narrow the intervals."
            )
        elif table:
            yield (
                f"{lack} Variance components are estimated from all the ratings, and the"
                " intervals are approximate."
            )
        else:
            yield f"{lack} Every subject with two or more ratings is used."
    if table and table.residual.df <= 0:
        yield "Raters share too few subjects to tell their offsets from error: only ICC(1) applies."
    elif effects and effects.panel.any():
        panels = effects.panel.max() + 1
        yield f"The raters form {panels:,} panels that share no subject; offsets are within each."
