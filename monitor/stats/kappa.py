"""Agreement on categories beyond chance: Cohen's (1960, 1968) kappa and Fleiss' (1971)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from monitor.stats.anova import Design
from monitor.stats.arrays import Bools, Codes, Floats
from monitor.stats.icc import reading
from monitor.stats.intervals import TAIL, Z

_CELLS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Kappa:
    """Cohen's (1960, 1968) or Fleiss' (1971). Whatever is undefined is None.

    Standard errors do not assume that kappa is zero. Cohen's is that of Fleiss, Cohen and Everitt
    (1969). Fleiss' is Gwet's (2008) linearisation, which lets the number of raters vary by subject.
    """

    method: str
    value: float | None
    ci: tuple[float, float] | None = None
    standard_error: float | None = None
    observed: float | None = None
    expected: float | None = None
    """The agreement that chance would give."""
    reading: str | None = None
    bootstrap_ci: tuple[float, float] | None = None


def credit_by_distance(positions: Floats, power: int) -> Floats:
    """How far each pair of ordered categories counts as agreement: 1 if equal, 0 if farthest."""
    distance = np.abs(positions[:, None] - positions) / np.ptp(positions)
    return np.asarray(1 - distance**power)


def cohen(table: Floats, credit: Floats | None = None) -> Kappa:
    """`table` counts each pair of categories, with the first rater's in rows."""
    credit = np.eye(len(table)) if credit is None else credit
    size = float(table.sum())
    if not size:
        return Kappa("Cohen", None)
    shares = table / size
    by_row, by_column = credit @ shares.sum(axis=0), shares.sum(axis=1) @ credit
    observed, expected = float((shares * credit).sum()), float(shares.sum(axis=1) @ by_row)

    def spread(value: float) -> float:
        influence = credit - (by_row[:, None] + by_column) * (1 - value)
        influence -= (shares * influence).sum()
        return float(np.sqrt((shares * influence**2).sum() / size))

    return _kappa("Cohen", observed, expected, size, spread)


def fleiss(design: Design, categories: Codes, credits: Sequence[Floats]) -> list[Kappa]:
    """One kappa for each table of credit. A subject with one rating informs only chance."""
    sizes, kinds = design.per_subject, len(credits[0])
    shares = np.bincount(categories, (1 / sizes).repeat(sizes), kinds) / design.subjects
    agreeing, by_chance = np.empty((2, len(credits), design.subjects))
    step = _CELLS_AT_ONCE // kinds
    for start in range(0, design.subjects, step):
        part = slice(start, min(start + step, design.subjects))
        votes = _votes(design, categories, kinds, part)
        for index, credit in enumerate(credits):
            agreeing[index, part] = np.einsum("ij,ij->i", votes @ credit, votes)
            by_chance[index, part] = votes @ (credit @ shares)
    paired = sizes > 1
    agreeing = (agreeing - sizes) / np.maximum(sizes * (sizes - 1), 1)
    return [_fleiss(agreeing[at], by_chance[at] / sizes, paired) for at in range(len(credits))]


def _votes(design: Design, categories: Codes, kinds: int, subjects: slice) -> Floats:
    """For each of these subjects, how many raters chose each category."""
    sizes = design.per_subject[subjects]
    chosen = categories[design.bounds[subjects.start] : design.bounds[subjects.stop]]
    cells = np.arange(len(sizes)).repeat(sizes) * kinds + chosen
    return np.bincount(cells, minlength=len(sizes) * kinds).reshape(-1, kinds).astype(float)


def _fleiss(agreeing: Floats, by_chance: Floats, paired: Bools) -> Kappa:
    size, pairs = len(paired), int(paired.sum())
    if pairs < 2:
        return Kappa("Fleiss", None)
    observed, expected = float(agreeing.sum()) / pairs, float(by_chance.mean())

    def spread(value: float) -> float:
        influence = (agreeing - observed * paired) * (size / pairs) - 2 * (1 - value) * by_chance
        return float(influence.std(ddof=1) / np.sqrt(size))

    return _kappa("Fleiss", observed, expected, pairs, spread)


def _kappa(
    method: str, observed: float, expected: float, subjects: float, spread: Callable[[float], float]
) -> Kappa:
    """`spread` gives a kappa's standard error, times the agreement that chance leaves open."""
    if not expected < 1 - 1e-12:
        return Kappa(method, None, observed=observed, expected=expected)
    value = (observed - expected) / (1 - expected)
    error = spread(value) / (1 - expected)
    margin = Z * error
    if error < 1e-9:
        # Subjects that all behave alike do not prove that all would: allow for the largest
        # share of others that so few could have missed.
        margin = (1 - TAIL ** (1 / subjects)) / (1 - expected)
    ci = (max(value - margin, min(value, -1.0)), min(value + margin, 1.0))
    return Kappa(method, value, ci, error, observed, expected, reading(value))
