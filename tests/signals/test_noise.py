"""The fitted noise against that of a known process."""

import numpy as np
import pytest
from scipy.linalg import toeplitz
from scipy.signal import lfilter

from monitor.stats.contrasts import Hours
from monitor.stats.noise import KNOTS, fit_noise

HOURS, SERIES, N, RATE, WANDER = 8 * 168, 150, 2000, 0.4, 0.03


def true_variance(window, kept):
    """Of a later window's log rate about the mean of history."""

    def of_mean(hours):
        return WANDER**2 * toeplitz(kept ** np.arange(hours)).mean() + (1 - RATE) / (
            N * RATE * hours
        )

    return of_mean(window) + of_mean(HOURS)


@pytest.mark.parametrize("memory", [3, 24, 120])
@pytest.mark.parametrize("window", [1, 16, 256])
def test_a_windows_spread_is_found_whatever_the_pace_of_wander(memory, window):
    rng, kept = np.random.default_rng(memory), np.exp(-1 / memory)
    shocks = rng.normal(0, WANDER * np.sqrt(1 - kept**2), (2 * HOURS, SERIES))
    n = np.full((HOURS, SERIES), float(N))
    x = rng.binomial(N, RATE * np.exp(lfilter([1], [1, -kept], shocks, axis=0)[HOURS:]))
    with np.errstate(all="ignore"):
        noise = fit_noise(Hours(x.astype(float), n, n * x.mean(0) / N), None)
    counting = noise.dispersion * (1 - RATE) / (N * RATE * window)
    fitted = counting + noise.wander[KNOTS.searchsorted(window)]
    assert np.median(np.sqrt(fitted / true_variance(window, kept))) == pytest.approx(1, abs=0.15)
