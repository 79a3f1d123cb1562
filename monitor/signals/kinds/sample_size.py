"""A group's volume falls below its band. When all fall alike, that is one alert for the model."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from monitor.signals.gauges.volume import GROUP_VOLUME, MODEL_VOLUME
from monitor.signals.judging.check import BandCheck
from monitor.signals.judging.signal import Signal
from monitor.signals.judging.view import View
from monitor.signals.report import GROUP_DECISIONS, Metric, Series, State
from monitor.signals.series.keys import WHOLE, Key, Keys, remembered
from monitor.stats.arrays import Bools, Floats

MODEL_DECISIONS = Metric("model_decisions", "All of the model's decisions in the window.")

_MODEL_SHARE = 0.1
_MODEL_FALL = 0.2
_STILL_LOW = 0.85
_TELLING = 20
"""The expected count from which a window's level says something."""


class SampleSize(Signal):
    name = "sample_size"
    gauges = (GROUP_VOLUME, MODEL_VOLUME)
    yields_to = ("no_data",)

    def unjudged(self, view: View) -> dict[Key, State]:
        return super().unjudged(view) | {WHOLE: State.LEARNING}

    def checks(self, view: View) -> list[BandCheck]:
        return [check for check in _both(view) if check]

    def readings(self, view: View) -> Iterator[tuple[Metric, Series]]:
        keys = view.groups(GROUP_VOLUME) + view.absent(GROUP_VOLUME)
        sizes = view.shown(GROUP_VOLUME, keys)[0]
        check, of_model = _both(view)
        if check:  # a rise pages nobody, but a band needs its other edge
            check = replace(check, limits=check.limits._replace(rise=check.limits.fall))
        yield GROUP_DECISIONS, view.series(GROUP_VOLUME, keys, sizes, check)
        sizes = view.shown(MODEL_VOLUME, [WHOLE])[0]
        yield MODEL_DECISIONS, view.series(MODEL_VOLUME, (WHOLE,), sizes, of_model)


def _both(view: View) -> tuple[BandCheck | None, BandCheck | None]:
    return view.memo.get("volumes", lambda: (_of_groups(view), _of_model(view)))


def _of_groups(view: View) -> BandCheck | None:
    """By its share, which busy and quiet days leave alone; but another's rise is not its fall."""
    check = GROUP_VOLUME.check(view)
    if not check or MODEL_VOLUME.name not in view.baselines:
        return check
    expected = MODEL_VOLUME.expected(view, check.windows) * check.comparison.rate
    level = (check.comparison.x + _TELLING) / (expected + _TELLING)
    highest = np.empty(level.shape)
    for own in _by_attribute(check.keys):
        highest[..., own] = np.fmax.reduce(level[..., own], axis=-1, keepdims=True)
    at_most = np.where(expected > 0, expected / np.fmax(highest, 1), check.comparison.n)
    return replace(check, at_most=at_most)


@remembered
def _by_attribute(keys: Keys) -> list[Bools]:
    attributes = np.array([key.attribute for key in keys])
    return [attributes == own for own in set(attributes)]


def _of_model(view: View) -> BandCheck | None:
    if not (check := MODEL_VOLUME.check(view, _MODEL_SHARE)):
        return None
    judged = np.isfinite(check.limits.fall)
    going_on = _is_going_on(check.comparison.x, check.comparison.expected, judged)
    return replace(check, min_change=_MODEL_FALL, may_start=going_on)


def _is_going_on(x: Floats, expected: Floats, judged: Bools) -> Bools:
    """Whether a fall is thin traffic up to now, and not a hole, which is for `no_data`."""
    x, expected = sums = np.where(judged, [x, expected], 0)
    added, missed = np.diff(sums, axis=2, prepend=0)
    hole = (added == 0) & (missed >= _TELLING / 4)
    back = (x >= _STILL_LOW * expected) & (expected >= _TELLING)
    going_on: Bools = ((hole | back).cumsum(1) == 0) & (x > 0)
    return going_on


SIGNAL = SampleSize()
