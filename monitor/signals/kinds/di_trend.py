"""DI moves steadily one way over weeks. A step is not a trend: `di_drift` tells of those."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from monitor.config.durations import DAY, HOUR, WEEK, YEAR
from monitor.config.model import Model
from monitor.signals.gauges.rates import at_lengths
from monitor.signals.judging.baseline import Baseline
from monitor.signals.judging.check import Alert, Course, number
from monitor.signals.judging.signal import Signal
from monitor.signals.judging.view import View
from monitor.signals.kinds.di_drift import IMPACT
from monitor.signals.report import Evidence, State
from monitor.signals.series.history import Extent
from monitor.signals.series.keys import Keys, references_of
from monitor.signals.series.timeline import TOTALS, Timeline
from monitor.signals.series.windows import Windows
from monitor.stats.arrays import Bools, Floats

_WEEKS = 6
_AGES = np.arange(_WEEKS)
_CHANCES_A_YEAR = YEAR / (4 * DAY)
"""About how often the slope over these weeks is a new draw."""
_HOLD = 0.5
_FEWEST_FAVORABLE = 5
_NEIGHBOURS = 1.3
"""Weeks wander together, which widens a slope."""


@dataclass
class _Slopes:
    """Arrays are shaped (time, series), or (time, week, series) with the latest week first."""

    keys: Keys
    windows: Windows
    references: Keys
    counts: Floats
    ratios: Floats
    excess: Floats
    steady: Bools
    measure = IMPACT.name

    @cached_property
    def strength(self) -> Floats:
        return np.where(self.steady, np.nan_to_num(self.excess), 0)[:, None]

    def course(self, series: int, usable: Bools, alert: Alert) -> Course:
        holds = self.excess[:, series] > _HOLD
        return Course(holds, ~holds)

    def evidence(self, time: int, window: int, series: int) -> Evidence:
        """The last week's DI, with the first week's as the limit that it has left."""
        now, then = (number(self.ratios[time, [week], series]) for week in (0, -1))
        n, x, other_n, other_x = self.counts[:, time, :, series].sum(1).tolist()
        lower, upper = (then, None) if (now or 0) < (then or 0) else (None, then)
        reference = self.references[series].group, other_n, other_x
        return Evidence(_WEEKS * WEEK, now, lower, upper, n, x, *reference, IMPACT.name)

    def states(self) -> list[State]:
        young = (self.counts[0, -1, -1] == 0).tolist()
        return [
            State.OK if known else State.LEARNING if is_young else State.TOO_FEW
            for known, is_young in zip(np.isfinite(self.excess[-1]).tolist(), young, strict=True)
        ]


class Trend(Signal):
    name = "di_trend"
    gauges = (IMPACT,)

    def checks(self, view: View) -> list[_Slopes]:
        if not (baseline := view.baselines.get(IMPACT.name)):
            return []
        lag, others = IMPACT.lag(view.model), references_of(baseline.keys, view.references)
        # Whole weeks cancel the weekly rhythm, and one look a day is enough for them.
        days = (view.times - lag) // DAY * DAY
        start, end = float(days[0]) - _WEEKS * WEEK, float(days[-1])
        recent = view.history.recent(TOTALS, Extent(start, end, end))
        given = baseline, others, recent.edition, days.tobytes()

        def work() -> list[_Slopes]:
            return [_slopes(view.model, baseline, others, recent.between(start, end), days, lag)]

        return view.lasting.get(self.name, work, given)


def _slopes(
    model: Model, baseline: Baseline, others: Keys, line: Timeline, looks: Floats, lag: float
) -> _Slopes:
    keys, fitted = baseline.keys, baseline.fitted
    days, day = np.unique(looks, return_inverse=True)
    weeks = Windows.at(days, WEEK * (_AGES + 1))
    sums = weeks.sum(line.times, np.concatenate([line.of_keys(keys), line.of_keys(others)]))
    n, x, other_n, other_x = counts = np.diff(sums, axis=2, prepend=0)
    enough = np.minimum(x, other_x) >= _FEWEST_FAVORABLE
    ratios = np.where(enough, x * other_n / (n * other_x), np.nan)
    wander, doubt = (
        at_lengths(fitted[own], np.array([WEEK / HOUR])) for own in ("wander", "doubt")
    )
    counting = fitted["dispersion"] * (1 / x - 1 / n + 1 / other_x - 1 / other_n)
    variance = counting.mean(1) + _NEIGHBOURS * wander

    centred = (_AGES - _AGES.mean())[:, None]
    logs = np.log(ratios) - np.log(ratios).mean(1, keepdims=True)
    slope = (logs * centred).sum(1) / (centred**2).sum()
    by_line = slope**2 * (centred**2).sum()
    by_step = _explained_by_a_step(logs)
    chance = model.false_pages_per_year / _CHANCES_A_YEAR / len(keys) / 2
    limit = -stdtrit(np.maximum(1 + 2 / doubt, 3), min(chance, 0.01))
    matters = abs(slope) * (_WEEKS - 1) >= 2 * model.min_change
    excess, steady = np.sqrt(by_line / variance) / limit, matters & (by_line > by_step)
    windows = Windows(weeks.lengths[-1:], weeks.starts[day, -1:], looks, lag)
    return _Slopes(keys, windows, others, counts[:, day], ratios[day], excess[day], steady[day])


def _explained_by_a_step(logs: Floats) -> Floats:
    """The sum of squares of the best single step. The week that it falls in may lie anywhere."""

    def left_in(weeks: Floats) -> Floats:
        left: Floats = (weeks**2).sum(1) - weeks.sum(1) ** 2 / max(weeks.shape[1], 1)
        return left

    left = [left_in(logs[:, :week]) + left_in(logs[:, week + 1 :]) for week in range(_WEEKS)]
    explained: Floats = (logs**2).sum(1) - np.min(left, axis=0)
    return explained


SIGNAL = Trend()
