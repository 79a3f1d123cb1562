"""Bootstrap intervals from counts, at a cost that does not depend on the number of rows.

Resampling rows gives an interval of no width at 0 of n and n of n. This is the Bayesian bootstrap
(Rubin 1981), whose random weights sum to a gamma draw for each outcome, with one imagined decision
added. Most of it leans towards the limit that is being found, and the outcomes share the rest.
With no leaning this is the Jeffreys interval, which covers too seldom in small groups; with all of
it leaning, Clopper and Pearson's, which is wider than it needs to be.
"""

import numpy as np
from numpy.typing import NDArray

from monitor.stats.rates import Rate

DRAWS = 2000
TAIL = 0.025
Z = 1.959963984540054
"""The normal quantile that leaves `TAIL` above it."""
_LEANING = 0.75

Interval = tuple[float, float]
Draws = NDArray[np.float64]
"""Two rows of plausible rates: leaning low, and leaning high."""


def draw_rates(rate: Rate, rng: np.random.Generator, draws: int = DRAWS) -> Draws:
    shared = (1 - _LEANING) / 2
    favorable = rng.standard_gamma(rate.favorable + shared, draws)
    unfavorable = rng.standard_gamma(rate.unfavorable + shared, draws)
    leaning = rng.standard_gamma(_LEANING, draws)
    rates = np.stack([favorable, favorable + leaning]) / (favorable + unfavorable + leaning)
    # A rate of none cannot be lower, nor a rate of all higher.
    if not rate.favorable:
        rates[0] = 0
    if not rate.unfavorable:
        rates[1] = 1
    return rates


def ratio_interval(group: Draws, reference: Draws) -> Interval:
    """The reference must have a favourable decision."""
    return _limits(group / reference[::-1])


def difference_interval(group: Draws, reference: Draws) -> Interval:
    return _limits(group - reference[::-1])


def _limits(draws: Draws) -> Interval:
    size = draws.shape[1]
    rank = max(int(TAIL * (size + 1)) - 1, 0)
    ordered = np.sort(draws)
    return float(ordered[0, rank]), float(ordered[1, size - 1 - rank])
