"""The six intraclass correlations of Shrout and Fleiss (1979), with F tests and 95% intervals."""

import math
from dataclasses import dataclass, replace

from scipy.special import fdtrc, fdtri

from monitor.stats.anova import Anova, Term
from monitor.stats.intervals import TAIL

FORMS = ("ICC(1,1)", "ICC(2,1)", "ICC(3,1)", "ICC(1,k)", "ICC(2,k)", "ICC(3,k)")
READINGS = ((0.75, "excellent"), (0.6, "good"), (0.4, "fair"), (-math.inf, "poor"))


@dataclass(frozen=True)
class Icc:
    """Whatever is undefined is None."""

    value: float | None
    ci: tuple[float | None, float | None] | None = None
    f: float | None = None
    """Tests that the correlation is zero. None too where the residual is zero."""
    df: tuple[float, float] | None = None
    p_value: float | None = None
    reading: str | None = None
    bootstrap_ci: tuple[float, float] | None = None


def reading(value: float | None) -> str | None:
    """Cicchetti's (1994) words for an ICC or a kappa."""
    if value is None:
        return None
    return next(word for least, word in READINGS if round(value, 12) >= least)


def f_test(term: Term, error: Term) -> tuple[float | None, float | None]:
    """F and its p-value."""
    if error.df <= 0 or term.df <= 0 or not (term.sum_of_squares or error.sum_of_squares):
        return None, None
    if not error.sum_of_squares:
        return None, 0.0
    f = term.mean_square / error.mean_square
    return f, float(fdtrc(term.df, error.df, f))


def correlations(anova: Anova) -> dict[str, Icc]:
    """The six forms of Shrout and Fleiss (1979).

    In a full table the intervals of forms 1 and 3 are exact, and form 2 uses Satterthwaite's
    degrees of freedom, as in that paper. With empty cells the same formulas take the effective
    numbers of replicates, and all intervals are approximate.
    """
    single = [
        _single(anova.between, anova.within),
        _single(anova.subjects, anova.residual, anova.raters),
        _single(anova.subjects, anova.residual),
    ]
    averaged = [_of_mean(icc, anova.ratings_per_subject) for icc in single]
    return dict(zip(FORMS, single + averaged, strict=True))


def _single(subjects: Term, error: Term, raters: Term | None = None) -> Icc:
    """The ICC of a single rating. If `raters` is given, their variance counts as disagreement."""
    if error.df <= 0 or subjects.df <= 0:
        return Icc(None)
    noise = error.mean_square
    if raters:
        noise += (raters.mean_square - error.mean_square) / raters.replicates

    def correlation(quantile: float) -> float | None:
        """The estimate at 1, and a limit at a quantile of F."""
        signal = (subjects.mean_square / quantile - error.mean_square) / subjects.replicates
        return _ratio(signal, signal + noise)

    value = correlation(1)
    if value is None:
        return Icc(None)
    df = _satterthwaite(value, subjects, error, raters) if raters else error.df
    low, high = (correlation(float(fdtri(subjects.df, df, p))) for p in (1 - TAIL, TAIL))
    f, p_value = f_test(subjects, error)
    return Icc(value, (low, high), f, (subjects.df, error.df), p_value, reading(value))


def _satterthwaite(value: float, subjects: Term, error: Term, raters: Term) -> float:
    weight = subjects.replicates * value / raters.replicates
    of_raters = weight * raters.mean_square
    of_error = (1 - value + weight * (raters.replicates - 1)) * error.mean_square
    spread = of_raters**2 / raters.df + of_error**2 / error.df
    return _ratio((of_raters + of_error) ** 2, spread) or error.df


def _of_mean(single: Icc, ratings: float) -> Icc:
    """Spearman and Brown's step from one rating to the mean of several."""

    def stepped(value: float | None) -> float | None:
        if value is None:
            return None
        scale = 1 + (ratings - 1) * value
        return ratings * value / scale if scale >= 1e-12 else None

    value = stepped(single.value)
    ci = None if value is None or not single.ci else (stepped(single.ci[0]), stepped(single.ci[1]))
    return replace(single, value=value, ci=ci, reading=reading(value))


def _ratio(above: float, below: float) -> float | None:
    return above / below if 0 < below < math.inf else None
