"""DI is below the floor with statistical confidence, whatever history says."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from monitor.config.durations import DAY, HOUR, WEEK
from monitor.signals.gauges.rates import at_lengths
from monitor.signals.judging.check import BandCheck
from monitor.signals.judging.signal import Signal
from monitor.signals.judging.view import View
from monitor.signals.kinds.di_drift import IMPACT, compared, to_ratio
from monitor.signals.report import Evidence, State
from monitor.signals.series.keys import Keys, select
from monitor.stats.arrays import Floats
from monitor.stats.budget import Limits, Spread, limits_for
from monitor.stats.deviation import Comparison
from monitor.stats.intervals import Z

_WINDOWS = (HOUR, DAY, WEEK, 4 * WEEK)
_WEIGHTS = np.array([[0.3], [1], [2], [4]])
_DOUBT = 0.02
_HOLD = 0.45


@dataclass
class _FloorCheck(BandCheck):
    floor: float = 0

    def evidence(self, time: int, window: int, series: int) -> Evidence:
        return super().evidence(time, window, series)._replace(lower=self.floor, upper=None)

    def states(self) -> list[State]:
        """A DI under the floor that could be chance is not yet fine."""
        states, z = super().states(), self.comparison.deviation[0][-1, -1]
        for place in np.flatnonzero((z < Z) & (self.values[-1, -1] < self.floor)):
            if states[place] is State.OK:
                states[place] = State.TOO_FEW
        return states


class Floor(Signal):
    name = "di_floor"
    gauges = (IMPACT,)
    accepts = False

    def checks(self, view: View) -> list[BandCheck]:
        model, look, keys = view.model, view.look(IMPACT, lengths=_WINDOWS), compared(view)
        n, x, other_n, other_x = view.beside_references(look, keys)
        floor, one = np.full(1, model.floor), np.ones(1)
        comparison = Comparison(x, n, floor, *_noise(view, keys), other_x, other_n, one)
        enough = np.minimum(n, other_n) >= model.min_sample
        counts, at = np.unique(np.maximum(enough[:, -1].sum(1), 1), return_inverse=True)
        pages = model.false_pages_per_year / counts
        fall = np.array([_limits(own, view.every) for own in pages.tolist()])[at]
        limits = Limits(fall, np.full(1, np.inf), np.full((len(_WINDOWS), 1), _HOLD))
        check = _FloorCheck(
            IMPACT.name, keys, look.windows, comparison, limits, n, to_ratio(comparison)
        )
        check.may_start, check.min_sample = enough & (other_x > 0), model.min_sample
        check.floor, check.references, check.patience = model.floor, view.references, 0.5
        return [check]


def _noise(view: View, keys: Keys) -> tuple[Floats, Floats]:
    """A group's dispersion and wander, where history has shown them."""
    if not (baseline := view.baselines.get(IMPACT.name)):
        return np.ones(1), np.zeros(1)

    def work() -> tuple[Floats, Floats]:
        span = baseline.end - min(own.start for own in baseline.header.series)
        wander = at_lengths(baseline.fitted["wander"], np.minimum(_WINDOWS, span) / HOUR)
        dispersion = select(baseline.fitted["dispersion"], baseline.keys, keys, absent=1)
        return dispersion, select(wander, baseline.keys, keys)

    return view.lasting.get("floor", work, (baseline, keys))


@lru_cache(maxsize=1024)
def _limits(pages: float, every: float) -> Floats:
    windows = np.array(_WINDOWS, float)
    coin_flips = Spread(1 / windows[:, None], 0 * _WEIGHTS, np.full(_WEIGHTS.shape, _DOUBT))
    return limits_for(pages, 1, windows, every, coin_flips, _WEIGHTS).fall


SIGNAL = Floor()
