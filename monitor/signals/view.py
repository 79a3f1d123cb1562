"""What a signal is, and what it is shown."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

import numpy as np

from monitor.config.durations import DAY, HOUR, format_duration
from monitor.config.model import Model
from monitor.counting.buckets import day_starts
from monitor.counting.values import key_of
from monitor.signals.baseline import Baseline
from monitor.signals.check import BandCheck, Check
from monitor.signals.gauge import Gauge
from monitor.signals.history import History
from monitor.signals.report import Measure, Series, State
from monitor.signals.timeline import Key, Timeline
from monitor.signals.windows import Windows, ladder
from monitor.stats.arrays import Floats

T = TypeVar("T")


class Look(NamedTuple):
    """A gauge's recent counts, and the windows over them."""

    line: Timeline
    windows: Windows
    baseline: Baseline | None

    def sum(self, rows: Floats) -> Floats:
        return self.windows.sum(self.line.times, rows)


@dataclass
class View:
    """One model at a run of evaluation times, through which its baselines stay the same."""

    model: Model
    times: Floats
    every: float
    exported: tuple[float, ...]
    history: History
    baselines: Mapping[str, Baseline]
    references: Mapping[str, str]
    kept: dict[Hashable, Any]
    """Lasts from one evaluation to the next."""
    _memo: dict[Hashable, Any] = field(default_factory=dict)

    def once(self, key: Hashable, work: Callable[[], T]) -> T:
        """For what several signals need."""
        if key not in self._memo:
            self._memo[key] = work()
        done: T = self._memo[key]
        return done

    def checks_of(self, signal: "Signal") -> Sequence[Check]:
        return self.once(signal.name, lambda: signal.checks(self))

    def look(self, gauge: Gauge, delay: float = 0) -> Look:
        return self.once((gauge.name, delay), lambda: self._look(gauge, delay))

    def shown(self, gauge: Gauge, keys: Sequence[Key]) -> Floats:
        """The sums in the exported windows at the last time, shaped (term, window, series)."""
        line, windows, _ = self.look(gauge)
        rungs = self.rungs(windows)
        last = Windows(windows.lengths[rungs], windows.starts[-1:, rungs], windows.ends[-1:], 0)
        sums = self.once(("shown", gauge.name), lambda: last.sum(line.times, line.sums)[:, 0])
        return Timeline(np.arange(len(rungs)), line.keys, sums).of_keys(keys)

    def series(
        self,
        gauge: Gauge,
        keys: Sequence[Key],
        values: Floats,
        check: BandCheck | None = None,
        extra: tuple[str, ...] = (),
    ) -> Series:
        """From values shaped (exported window, series), with the check's bands beside them."""
        windows = self.look(gauge).windows
        rungs = self.rungs(windows)
        edges = np.full((2, *values.shape), np.nan)
        if check:
            places = {key: place for place, key in enumerate(check.keys)}
            judged = [place for place, key in enumerate(keys) if key in places]
            own = np.array([places[keys[place]] for place in judged], np.intp)
            edges[:, :, judged] = check.band((-1, rungs[:, None], own))
        names = [format_duration(length) for length in windows.lengths[rungs].tolist()]
        labels = [(*key, name, *extra) for name in names for key in keys]
        return Series(labels, values.ravel(), edges[0].ravel(), edges[1].ravel())

    def absent(self, gauge: Gauge) -> list[Key]:
        """The groups that the settings name, and that have no recent decisions."""
        groups = self.look(gauge).line.groups
        declared = [Key(own.field, name) for own in self.model.attributes for name in own.groups]
        seen = {(key.attribute, key_of(key.group)) for key in groups} if declared else set()
        return [key for key in declared if (key.attribute, key_of(key.group)) not in seen]

    def rungs(self, windows: Windows) -> np.typing.NDArray[np.intp]:
        """The places of the exported windows."""
        return np.array([i for i, own in enumerate(windows.lengths) if own in self.exported], int)

    def _look(self, gauge: Gauge, delay: float) -> Look:
        baseline, zone = self.baselines.get(gauge.name), self.model.timezone
        lengths = ladder(self.every, gauge.reach, self.exported)
        lag = gauge.lag(self.model) + delay
        hourly = gauge.is_hourly(-lag - lengths[-1], 0)
        if hourly and (not baseline or baseline.header.unit == HOUR):
            windows = Windows.at(self.times, lengths, lag)
        else:
            windows = Windows.of_days(self.times, sorted({DAY, *lengths}), lag, zone)
            hourly = False
        line = gauge.recent(self.history, baseline.shared if baseline else {}, windows.extent)
        if not hourly and len(line.times):
            line = line.in_buckets(day_starts(line.times, ZoneInfo(zone)))
        return Look(line, windows, baseline)


class Signal(ABC):
    """A module in `kinds` that names one `SIGNAL` is found, run and exported."""

    name: str
    gauges: tuple[Gauge, ...]
    """The baselines that it needs. The first one's subjects are the signal's."""
    yields_to: tuple[str, ...] = ()
    """Signals that tell of the same thing better than this one's alert for the whole model."""
    accepts = True
    """Whether accepting a new baseline ends its alerts."""

    def applies(self, model: Model) -> bool:
        return True

    def gauges_of(self, model: Model) -> tuple[Gauge, ...]:
        return self.gauges

    def unjudged(self, view: View) -> dict[Key, State]:
        """Everything that has a state, with the one that it has while no check judges it."""
        gauge = self.gauges_of(view.model)[0]
        return dict.fromkeys(gauge.subjects(view.look(gauge).line, view.references), State.LEARNING)

    @abstractmethod
    def checks(self, view: View) -> Sequence[Check]: ...

    def readings(self, view: View) -> Iterable[tuple[Measure, Series]]:
        """What is exported at the view's last time."""
        return ()
