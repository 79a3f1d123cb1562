"""DI is below the floor with statistical confidence, whatever history says."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from monitor.config.durations import DAY, HOUR, WEEK
from monitor.signals.check import BandCheck
from monitor.signals.kinds.di_drift import IMPACT, compared, to_ratio
from monitor.signals.rates import at_lengths
from monitor.signals.report import Evidence, State
from monitor.signals.timeline import Key, references_of
from monitor.signals.view import Signal, View
from monitor.signals.windows import Windows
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
        z = self.comparison.deviation[0][-1, -1]
        unsettled = ((z < Z) & (self.values((-1, -1)) < self.floor)).tolist()
        return [
            State.TOO_FEW if state is State.OK and is_unsettled else state
            for state, is_unsettled in zip(super().states(), unsettled, strict=True)
        ]


class Floor(Signal):
    name = "di_floor"
    gauges = (IMPACT,)
    accepts = False

    def checks(self, view: View) -> list[BandCheck]:
        model, (line, seen, _) = view.model, view.look(IMPACT)
        keys = compared(view)
        windows = Windows.at(view.times, _WINDOWS, seen.lag)
        sides = [line.of_keys(own) for own in (keys, references_of(keys, view.references))]
        n, x, other_n, other_x = windows.sum(line.times, np.concatenate(sides))
        floor, one = np.full(1, model.floor), np.ones(1)
        comparison = Comparison(x, n, floor, *_noise(view, keys), other_x, other_n, one)
        enough = np.minimum(n, other_n) >= model.min_sample
        counts, at = np.unique(np.maximum(enough[:, -1].sum(1), 1), return_inverse=True)
        pages = model.false_pages_per_year / counts
        fall = np.array([_limits(own, view.every) for own in pages.tolist()])[at]
        limits = Limits(fall, np.full(1, np.inf), np.full((len(_WINDOWS), 1), _HOLD))
        check = _FloorCheck(IMPACT.name, keys, windows, comparison, limits, n, to_ratio(comparison))
        check.may_start, check.min_sample = enough & (other_x > 0), model.min_sample
        check.floor, check.references, check.patience = model.floor, view.references, 0.5
        return [check]


def _noise(view: View, keys: list[Key]) -> tuple[Floats, Floats]:
    """A group's dispersion and wander, where history has shown them."""
    dispersion, wander = np.ones(len(keys)), np.zeros((len(_WINDOWS), len(keys)))
    if baseline := view.baselines.get(IMPACT.name):
        span = baseline.end - min(own.start for own in baseline.header.series)
        known = at_lengths(baseline.fitted["wander"], np.minimum(_WINDOWS, span) / HOUR)
        places = {key: place for place, key in enumerate(baseline.keys)}
        own = [place for place, key in enumerate(keys) if key in places]
        theirs = [places[keys[place]] for place in own]
        dispersion[own], wander[:, own] = baseline.fitted["dispersion"][theirs], known[:, theirs]
    return dispersion, wander


@lru_cache(maxsize=1024)
def _limits(pages: float, every: float) -> Floats:
    windows = np.array(_WINDOWS, float)
    coin_flips = Spread(1 / windows[:, None], 0 * _WEIGHTS, np.full(_WEIGHTS.shape, _DOUBT))
    return limits_for(pages, 1, windows, every, coin_flips, _WEIGHTS).fall


SIGNAL = Floor()
