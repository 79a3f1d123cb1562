"""What a signal is shown."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from monitor.config.durations import DAY, HOUR, format_duration
from monitor.config.model import Model
from monitor.counting.parsing.values import key_of
from monitor.signals.judging.bands import Bands
from monitor.signals.judging.baseline import Baseline
from monitor.signals.judging.check import BandCheck
from monitor.signals.judging.gauge import Gauge
from monitor.signals.report import Labels, Series
from monitor.signals.series.history import History
from monitor.signals.series.keys import Key, Keys, groups_in, references_of, select
from monitor.signals.series.look import Look
from monitor.signals.series.memo import Memo
from monitor.signals.series.windows import Windows, ladder
from monitor.stats.arrays import Floats, Places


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
    lasting: Memo
    """For what stays true from one evaluation to the next."""
    bands: Bands = field(default_factory=Bands)
    memo: Memo = field(default_factory=Memo, init=False)
    """For what several signals need."""

    def look(self, gauge: Gauge, delay: float = 0, lengths: tuple[float, ...] = ()) -> Look:
        """By default over the gauge's ladder of windows."""
        return self.memo.get((gauge, delay, lengths), lambda: self._look(gauge, delay, lengths))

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
        rungs, others = _exported(self.look(gauge).windows.listed, self.exported, extra)
        labels = Labels(keys, others)
        if check is None:
            return Series(labels, values.ravel())
        table = select(check.last_table(rungs), check.keys, keys, np.nan)
        return Series(labels, values.ravel(), self.bands.ask(table))

    def rungs(self, windows: Windows) -> Places:
        """The places of the exported windows."""
        return _exported(windows.listed, self.exported)[0]

    def _look(self, gauge: Gauge, delay: float, lengths: tuple[float, ...]) -> Look:
        baseline = self.baselines.get(gauge.name)
        lengths = lengths or ladder(self.every, gauge.reach, self.exported)
        lag = gauge.lag(self.model) + delay
        hourly = gauge.is_hourly(-lag - lengths[-1], 0)
        hourly = hourly and (not baseline or baseline.header.unit == HOUR)
        days_in = None if hourly else self.model.timezone
        terms = gauge.sources({})
        if baseline:
            terms = baseline.memo.get("sources", lambda: gauge.sources(baseline.shared))
        what = terms, gauge.combine, lengths, lag, days_in

        def look() -> Look:
            if len(self.times) == 1:
                windows = _windows_at(float(self.times[0]), lengths, lag, days_in)
            else:
                windows = _windows(self.times, lengths, lag, days_in)
            sources = [self.history.recent(own, windows.extent) for own in terms]
            lasting = self.lasting.get((gauge, lengths, delay > 0), Memo, what)
            return Look(sources, gauge.combine, windows, lasting, days_in)

        return self.memo.get(what, look)  # gauges that read alike share one


def _windows(times: Floats, lengths: Iterable[float], lag: float, days_in: str | None) -> Windows:
    if days_in:
        return Windows.of_days(times, sorted({DAY, *lengths}), lag, days_in)
    return Windows.at(times, lengths, lag)


@lru_cache(maxsize=256)
def _windows_at(time: float, lengths: Iterable[float], lag: float, days_in: str | None) -> Windows:
    """The daemon's models share these."""
    return _windows(np.array([time]), lengths, lag, days_in)


@lru_cache(maxsize=256)
def _exported(
    lengths: tuple[float, ...], exported: tuple[float, ...], extra: tuple[str, ...] = ()
) -> tuple[Places, tuple[tuple[str, ...], ...]]:
    """Their places and their labels."""
    rungs = [place for place, length in enumerate(lengths) if length in exported]
    labels = tuple((format_duration(lengths[place]), *extra) for place in rungs)
    return np.array(rungs, np.intp), labels
