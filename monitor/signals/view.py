"""What a signal is, and what it is shown."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from monitor.config.durations import DAY, HOUR, format_duration
from monitor.config.model import Model
from monitor.counting.values import key_of
from monitor.signals.bands import Bands
from monitor.signals.baseline import Baseline
from monitor.signals.check import BandCheck, Check
from monitor.signals.gauge import Gauge
from monitor.signals.history import History
from monitor.signals.keys import Key, Keys, groups_in, references_of, select
from monitor.signals.look import Lasting, Look
from monitor.signals.report import Labels, Measure, Series, State
from monitor.signals.windows import Windows, ladder
from monitor.stats.arrays import Floats, Places

T = TypeVar("T")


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
    lasting: Lasting
    bands: Bands = field(default_factory=Bands)
    _memo: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def once(self, key: Hashable, work: Callable[[], T]) -> T:
        """For what several signals need."""
        if key not in self._memo:
            self._memo[key] = work()
        done: T = self._memo[key]
        return done

    def checks_of(self, signal: "Signal") -> Sequence[Check]:
        return self.once(signal.name, lambda: signal.checks(self))

    def look(self, gauge: Gauge, delay: float = 0, lengths: tuple[float, ...] = ()) -> Look:
        """By default over the gauge's ladder of windows."""
        key = gauge, delay, lengths
        look: Look = self._memo.get(key) or self._memo.setdefault(key, self._look(*key))
        return look

    def groups(self, gauge: Gauge) -> Keys:
        return groups_in(self.look(gauge).keys)

    def subjects(self, gauge: Gauge) -> Keys:
        return gauge.subjects(self.look(gauge).keys, self.references)

    def absent(self, gauge: Gauge) -> Keys:
        """The groups that the settings name, and that have no recent decisions."""
        declared = [Key(own.field, name) for own in self.model.attributes for name in own.groups]
        seen = {(own, key_of(group)) for own, group in self.groups(gauge)} if declared else set()
        return tuple(key for key in declared if (key.attribute, key_of(key.group)) not in seen)

    def but_references(self, keys: Keys) -> Keys:
        return tuple(key for key in keys if self.references.get(key.attribute) != key.group)

    def beside_references(self, look: Look, keys: Keys) -> Floats:
        """The terms of these series and then of their references, as `Look.totals` shapes them."""
        others = references_of(keys, self.references)
        return np.concatenate([look.totals(keys), look.totals(others)])

    def shown(self, gauge: Gauge, keys: Iterable[Key]) -> Floats:
        """The sums in the exported windows at the last time, shaped (term, window, series)."""
        look = self.look(gauge)
        return look.totals(keys)[:, -1].take(self.rungs(look.windows), axis=1)

    def series(
        self,
        gauge: Gauge,
        keys: Keys,
        values: Floats,
        check: BandCheck | None = None,
        extra: tuple[str, ...] = (),
    ) -> Series:
        """From values shaped (exported window, series), with the check's bands beside them."""
        windows = self.look(gauge).windows
        labels = Labels(keys, _named(windows, self.exported, extra))
        if check is None:
            return Series(labels, values.ravel())
        table = select(check.last_table(self.rungs(windows)), check.keys, keys, np.nan)
        return Series(labels, values.ravel(), self.bands.ask(table))

    def rungs(self, windows: Windows) -> Places:
        """The places of the exported windows."""
        return _rungs(windows, self.exported)

    def _look(self, gauge: Gauge, delay: float, lengths: tuple[float, ...]) -> Look:
        baseline = self.baselines.get(gauge.name)
        lengths = lengths or ladder(self.every, gauge.reach, self.exported)
        lag = gauge.lag(self.model) + delay
        hourly = gauge.is_hourly(-lag - lengths[-1], 0)
        hourly = hourly and (not baseline or baseline.header.unit == HOUR)
        days_in = None if hourly else self.model.timezone
        terms = (
            baseline.once("sources", lambda: gauge.sources(baseline.shared))
            if baseline
            else gauge.sources({})
        )
        what = terms, gauge.combine, lengths, lag, days_in

        def look() -> Look:
            if len(self.times) == 1:
                windows = _windows_at(float(self.times[0]), lengths, lag, days_in)
            else:
                windows = _windows(self.times, lengths, lag, days_in)
            sources = [self.history.recent(own, windows.extent) for own in terms]
            lasting = self.lasting.get((gauge, lengths, delay > 0), what, Lasting)
            return Look(sources, gauge.combine, windows, lasting, days_in)

        return self.once(what, look)


def _windows(times: Floats, lengths: Iterable[float], lag: float, days_in: str | None) -> Windows:
    if days_in:
        return Windows.of_days(times, sorted({DAY, *lengths}), lag, days_in)
    return Windows.at(times, lengths, lag)


@lru_cache(maxsize=256)
def _windows_at(time: float, lengths: Iterable[float], lag: float, days_in: str | None) -> Windows:
    """The daemon's models share these."""
    return _windows(np.array([time]), lengths, lag, days_in)


def _rungs(windows: Windows, exported: tuple[float, ...]) -> Places:
    return _exported(windows.lengths.tobytes(), exported, ())[0]


def _named(
    windows: Windows, exported: tuple[float, ...], extra: tuple[str, ...]
) -> tuple[tuple[str, ...], ...]:
    return _exported(windows.lengths.tobytes(), exported, extra)[1]


@lru_cache(maxsize=256)
def _exported(
    packed: bytes, exported: tuple[float, ...], extra: tuple[str, ...]
) -> tuple[Places, tuple[tuple[str, ...], ...]]:
    lengths = np.frombuffer(packed)
    rungs = np.flatnonzero(np.isin(lengths, exported))
    return rungs, tuple((format_duration(own), *extra) for own in lengths[rungs].tolist())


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
        return dict.fromkeys(view.subjects(self.gauges_of(view.model)[0]), State.LEARNING)

    @abstractmethod
    def checks(self, view: View) -> Sequence[Check]: ...

    def readings(self, view: View) -> Iterable[tuple[Measure, Series]]:
        """What is exported at the view's last time."""
        return ()
