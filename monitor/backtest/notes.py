"""What is noted along a replay, for the questions that an owner asks before taking a pager."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from monitor.config.durations import DAY, WEEK
from monitor.signals.curves import Curve, curves_of
from monitor.signals.judging.view import View
from monitor.signals.kinds.di_drift import IMPACT
from monitor.signals.series.keys import Key
from monitor.stats.arrays import Floats

_POINTS = 700
_SAMPLES = 24


@dataclass(frozen=True)
class Sensitivity:
    """The relative fall of DI that reaches the band's edge; None if not even all of it would."""

    attribute: str
    group: str
    day: float | None
    week: float | None


class Notes:
    def __init__(self, times: Floats, draws: bool) -> None:
        self._drawn = times[:: -max(len(times) // _POINTS, 1)] if draws else times[:0]
        latest = times[times > times[-1] - 4 * WEEK]
        self._sampled = latest[np.linspace(0, len(latest) - 1, _SAMPLES).astype(int)]
        self._falls: dict[Key, list[Floats]] = defaultdict(list)
        self._curves: dict[tuple[float, Key], list[Curve]] = defaultdict(list)
        self._under_floor: list[Floats] = []

    def take(self, view: View) -> None:
        self._note_plain_rule(view)
        if len(chosen := np.flatnonzero(np.isin(view.times, self._sampled))):
            self._note_sensitivity(view, chosen)
        if len(chosen := np.flatnonzero(np.isin(view.times, self._drawn))):
            for window in (DAY, WEEK):
                for curve in curves_of(view, window, chosen):
                    self._curves[window, curve.key].append(curve)

    @property
    def plain_rule_pages(self) -> int:
        """Under the rule "page when a group's DI over the last day is below the floor"."""
        firing, pages, at = np.concatenate(self._under_floor), 0, 0
        while at < len(firing):
            pages, at = pages + 1, int(firing.searchsorted(firing[at] + DAY))
        return pages

    @property
    def sensitivities(self) -> list[Sensitivity]:
        medians = {key: np.median(np.concatenate(own), axis=0) for key, own in self._falls.items()}
        return [
            Sensitivity(*key, *(round(fall, 4) if fall < 0.999 else None for fall in own.tolist()))
            for key, own in sorted(medians.items())
        ]

    def curves(self, window: float) -> list[Curve]:
        return [
            Curve(
                key, parts[-1].reference, *map(np.concatenate, list(zip(*parts, strict=True))[2:])
            )
            for (length, key), parts in sorted(self._curves.items())
            if length == window
        ]

    def _note_plain_rule(self, view: View) -> None:
        day, model = view.look(IMPACT, lengths=(DAY,)), view.model
        n, x, other_n, other_x = view.beside_references(day, view.subjects(IMPACT))
        below = (x * other_n < model.floor * n * other_x) & (n >= model.min_sample)
        self._under_floor.append(view.times[below.any(axis=(1, 2))])

    def _note_sensitivity(self, view: View, chosen: np.ndarray) -> None:
        if check := IMPACT.check(view):
            rungs = abs(check.windows.lengths - np.array([[DAY], [WEEK]])).argmin(1)
            index = chosen[:, None], rungs
            usual = (check.comparison.expected * check.scale)[index]
            falls = np.nan_to_num(1 - check.band(index)[0] / usual, nan=1)
            for place, key in enumerate(check.keys):
                self._falls[key].append(falls[..., place])
