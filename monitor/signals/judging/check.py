"""Counts against their bands, for every time, window and series at once."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from monitor.signals.judging.bands import Question, edges_of
from monitor.signals.report import Evidence, State
from monitor.signals.series.keys import Keys
from monitor.signals.series.windows import Windows
from monitor.stats.arrays import Bools, Floats, Places
from monitor.stats.budget import Limits
from monitor.stats.deviation import Comparison

_MARGIN = 0.6
"""A change must pass the smallest that matters by this part of the limit."""
_LOOSE_HOLD = 0.65
_CLEARLY_BETTER, _NEAR_NORMAL = 4.5, 1.5
_LUCK = 3
"""The standard deviations by which the window that raises an alert may overstate the change."""
_LONGEST_WAIT = 7 * 86_400
_STATES = np.array([State.UNDEFINED, State.TOO_FEW, State.OK], object)


class Alert(NamedTuple):
    """One that fires, at each of a run of times."""

    opening: Evidence
    age: Floats
    reviewed: Bools
    """At these times it takes more to go on."""


class Course(NamedTuple):
    """At each time: whether an alert goes on, and whether all is clearly well again."""

    holds: Bools
    recovered: Bools


class Check(Protocol):
    """Arrays are shaped (time, window, series), or (time, window) for one series."""

    @property
    def measure(self) -> str:
        """The name of the gauge whose baseline it rests on."""

    @property
    def keys(self) -> Keys: ...

    @property
    def windows(self) -> Windows: ...

    @property
    def strength(self) -> Floats:
        """An alert may start where this is 1 or more."""

    def course(self, series: int, usable: Bools, alert: Alert) -> Course: ...

    def evidence(self, time: int, window: int, series: int) -> Evidence: ...

    def states(self) -> list[State]:
        """Of each series at the last time, if it is not firing."""


@dataclass
class BandCheck:
    measure: str
    keys: Keys
    windows: Windows
    comparison: Comparison
    limits: Limits
    decisions: Floats
    """How many each comparison rests on."""
    scale: Floats | float = 1
    offset: Floats | float = 0
    """What is shown is `x * scale + offset`."""
    min_change: float = 0
    min_sample: float = 0
    """Asked of the longest window."""
    min_window: float = 0
    """Asked of the window that is judged."""
    at_most: Floats | None = None
    at_least: Floats | None = None
    """The band's lower edge is never above `at_most`, nor its upper edge below `at_least`."""
    may_start: Bools | None = None
    patience: float = 0.05
    """The part of an alert's age for which all must be well again before it ends."""
    references: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def strength(self) -> Floats:
        x = self.comparison.x
        sound: Any = self.decisions[:, -1:] >= self.min_sample
        if self.may_start is not None:
            sound = sound & self.may_start
        if self.at_most is not None:
            sound = sound & ((self.comparison.deviation[0] > 0) | (x <= self.at_most))
        return np.where(sound, self._excess, 0)

    def course(self, series: int, usable: Bools, alert: Alert) -> Course:
        excess = np.where(usable, self._excess[..., series], 0)
        hold = np.broadcast_to(self.limits.hold, self._excess.shape[1:])[:, series]
        held = excess > np.minimum(hold, _LOOSE_HOLD)
        recovered = self._recovered(series, excess.argmax(1)[:, None], held, alert)
        holds = np.where(alert.reviewed, np.any(excess > hold, axis=1), np.any(held, axis=1))
        return Course(np.logical_and(holds, ~recovered), recovered)

    @cached_property
    def values(self) -> Floats:
        """As they are shown."""
        return self.comparison.x * self.scale + self.offset

    def band(self, index: Any) -> tuple[Floats, Floats]:
        """Its edges at the places that a numpy index picks; NaN where there is none."""
        lower, upper = edges_of(np.array([self._at(own, index) for own in self._fields()]))
        return lower, upper

    def last_table(self, windows: Places) -> Floats:
        """What `edges_of` needs at the last time, shaped (field, window, series)."""
        fields = self._fields()
        table = np.empty((len(fields), *self.comparison.x.shape))
        for row, own in enumerate(fields):
            table[row] = own
        return table[:, -1].take(windows, axis=1)

    def evidence(self, time: int, window: int, series: int) -> Evidence:
        at = [time], [window], [series]
        part = self.comparison.at(at)
        relative = part.reference_n is not None
        shown = (self.values[at], *self.band(at), part.reference_n, part.reference_x)
        value, lower, upper, other_n, other_x = (number(own) for own in shown)
        sure = 1 - _LUCK / np.maximum(abs(part.deviation[0]), _LUCK)
        return Evidence(
            float(self.windows.lengths[window]),
            value,
            lower,
            upper,
            float(self.decisions[at][0]),
            number(part.x) if relative else None,
            self.references.get(self.keys[series].attribute) if relative else None,
            other_n,
            other_x,
            self.measure,
            number((self._level[at] - 1) * sure) or 0,
        )

    def states(self) -> list[State]:
        known = np.isfinite(self.comparison.deviation[0][-1, -1] + self.values[-1, -1])
        enough = self.decisions[-1, -1] >= max(self.min_sample, self.min_window)
        found: list[State] = _STATES[known * (1 + enough)].tolist()
        return found

    def _fields(self) -> list[Floats | float]:
        question = Question(
            *self._edge_limits,
            np.inf if self.at_most is None else self.at_most,
            -np.inf if self.at_least is None else self.at_least,
            self.decisions - self.min_window,
            self.scale,
            self.offset,
        )
        return [*question, *self.comparison.arrays]

    @cached_property
    def _edge_limits(self) -> tuple[Floats, Floats]:
        fall, rise = self.limits.fall, self.limits.rise
        if not self.min_change:
            return fall, rise
        least = -math.log1p(-self.min_change) / self.comparison.deviation[1]
        return np.fmax(fall, least + _MARGIN * fall), np.fmax(rise, least + _MARGIN * rise)

    @cached_property
    def _excess(self) -> Floats:
        z = self.comparison.deviation[0]
        fall, rise = self._edge_limits
        excess = np.fmax(np.fmax(-z / fall, z / rise), 0)
        if self.at_least is not None:
            short = np.minimum(self.comparison.x / self.at_least, excess)
            excess = np.where(z > 0, short, excess)
        return np.where(self.decisions >= self.min_window, excess, 0) if self.min_window else excess

    def _recovered(self, series: int, top: Places, held: Bools, alert: Alert) -> Bools:
        """A long window remembers a fault for weeks. A later one that is clearly better ends it."""
        z, spread = (own[..., series] for own in self.comparison.deviation)

        def better_than(change: Floats | float, margin: Floats | float) -> Bools:
            side = np.sign(change)
            gain = side * (change / np.maximum(1 + change, 1) / spread - z)
            better: Bools = (gain >= _CLEARLY_BETTER * margin) & (side * z < _NEAR_NORMAL)
            return better

        worst, its_spread = (
            np.take_along_axis(own, top, 1) for own in (self._level[..., series], spread)
        )
        # The later window is part of the worst one, so their difference varies less than it does.
        better = better_than(worst - 1, np.sqrt(np.maximum(1 - (its_spread / spread) ** 2, 0.4)))
        if alert.opening.measure == self.measure:
            # A brief fault is so diluted in the worst window that nothing is clearly better.
            since_opening = self.windows.ends[:, None] - self.windows.starts <= alert.age[:, None]
            better |= since_opening & better_than(alert.opening.least_change, 1)
        wait = np.minimum(alert.age * self.patience, _LONGEST_WAIT)
        well = better & (self.windows.lengths >= wait[:, None]) & (held.cumsum(1) == 0)
        recovered: Bools = np.any(well, axis=1)
        return recovered

    @cached_property
    def _level(self) -> Floats:
        return np.minimum(self.comparison.x / self.comparison.expected, 1e6)

    def _at(self, array: Floats | float, index: Any) -> Floats:
        picked: Floats = np.broadcast_to(array, self.comparison.x.shape)[index]
        return picked


def number(array: Floats | None) -> float | None:
    """The one value in an array, if it is defined."""
    return float(array.item()) if array is not None and np.isfinite(array).all() else None
