"""When, and from which period, baselines are learned.

Each series grows on its own until it has `history`, and is then frozen. Only the data decides
the schedule, so the daemon and a backtest learn the same things at the same times.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from zoneinfo import ZoneInfo

import numpy as np

from monitor.config.durations import DAY, HOUR, WEEK
from monitor.config.model import Model
from monitor.counting.buckets import day_starts
from monitor.counting.counts import Facet
from monitor.counting.decisions import Times
from monitor.counting.ledger import attribute_meaning, facet_meaning
from monitor.counting.parsing.values import key_of
from monitor.signals.judging.alerts import Alerts
from monitor.signals.judging.baseline import Acceptance, Arrays, Baseline, Header, Learned
from monitor.signals.judging.gauge import Gauge, Study
from monitor.signals.report import Incident
from monitor.signals.series.history import History
from monitor.signals.series.keys import WHOLE, Key, Keys, references_of
from monitor.signals.series.windows import slots_of
from monitor.stats.arrays import Bools, Floats

FIRST_AGE = 22 * HOUR
"""The least history that gives a band."""
_LEAST_AGE = FIRST_AGE - 2 * HOUR
"""What is left of it once the latest tenth is held out."""
_GROWTH = 0.5
_UNSEEN = 15
_FOLLOW_EVERY = 2 * WEEK
_LONGEST_HOURLY = 4 * WEEK
_HOLE = WEEK
"""A longer stretch without decisions does not count as history."""


@dataclass
class Learner:
    model: Model
    history: History
    alerts: Alerts
    every: float
    acceptance: Acceptance | None
    accepting: Collection[str]
    """The signals whose incidents an acceptance makes normal."""
    next_version: Callable[[], int]

    def learn(
        self,
        gauge: Gauge,
        old: Baseline | None,
        references: Mapping[str, str],
        now: float,
        until: float = np.inf,
    ) -> Baseline | None:
        """A new version, from counts before `until`; None if there is nothing to learn."""
        incidents = self._incidents(gauge)
        firing = {_subject(gauge, own) for own in incidents if own.end is None}
        if old and None in firing:
            return None
        settled = (zip(old.keys, old.header.series, strict=True)) if old else ()
        kept = {key for key, own in settled if own.frozen or key in firing}
        end = min(now - gauge.lag(self.model), until)
        if self.acceptance and self.acceptance.end and not gauge.follows and not kept:
            end = min(end, self.acceptance.end)
        period = self._period(gauge, end, now, holds_out=old is None and until == np.inf)
        if period is None:
            return None
        shared = old.shared if old and kept and not gauge.follows else None
        new = self._fit(gauge, period, shared, references, incidents, kept, now)
        if new and old and old.header.unit == new.header.unit:
            return new.beside(old.only(set(old.keys) - set(new.keys))) if kept else new
        return new

    def meaning(self, gauge: Gauge, key: Key, references: Mapping[str, str]) -> str:
        model = self.model
        own = [attribute_meaning(own) for own in model.groupings if own.name == key.attribute]
        reference = key_of(references.get(key.attribute, "")) if gauge.relative else ""
        length = f"{self._length(gauge):.0f}"
        return " ".join([facet_meaning(model, gauge.terms.facet), length, *own, reference])

    def _incidents(self, gauge: Gauge) -> list[Incident]:
        forgiven = self.acceptance.time if self.acceptance else -np.inf
        incidents = self.alerts.of(gauge.signals)
        return [
            own for own in incidents if own.start > forgiven or own.signal not in self.accepting
        ]

    def _length(self, gauge: Gauge) -> float:
        """Facets whose hours are not kept for good learn from less, but by the hour."""
        soonest = -_LONGEST_HOURLY - gauge.lag(self.model)
        if gauge.terms.facet is Facet.TOTAL or not gauge.is_hourly(soonest, 0):
            return self.model.history
        return min(self.model.history, _LONGEST_HOURLY)

    def _period(self, gauge: Gauge, end: float, now: float, holds_out: bool) -> "_Period | None":
        length, accepted = self._length(gauge), self.acceptance
        earliest = np.ceil(accepted.start / HOUR) * HOUR if accepted else 0
        if accepted and accepted.end and end <= accepted.end and not gauge.follows:
            length, holds_out = max(length, end - earliest), False
        end = end // HOUR * HOUR
        hours = self._hours_with_decisions(max(end - length - _HOLE, earliest), end)
        if not len(hours) or _covered(hours)[-1] < length:
            hours = self._hours_with_decisions(earliest, end)
        if not len(hours):
            return None
        if holds_out:  # what is loaded at once may end in the very fault that is to be caught
            end -= min(_covered(hours)[-1] / 10, 2 * DAY) // HOUR * HOUR
        hours = hours[hours < end]
        if not len(hours):
            return None
        edges = np.r_[hours, int(end) if end - hours[-1] <= _HOLE else hours[-1] + HOUR]
        ages = _covered(edges)[-1] - _covered(edges)
        grid = np.arange(edges[(ages <= length).argmax()], edges[-1], HOUR)
        unit = HOUR if len(grid) and gauge.is_hourly(grid[0], now) else DAY
        if unit == DAY:
            days = np.unique(day_starts(np.r_[grid, edges[-1]], ZoneInfo(self.model.timezone)))
            grid, edges[-1] = days[:-1], days[-1]
        ages = np.interp(grid, edges[:-1], ages[:-1])
        closed = bool(accepted and accepted.end and now >= accepted.end >= edges[-1])
        wanted = 0 if closed and not gauge.follows else length
        return _Period(grid, float(edges[-1]), unit, ages, wanted) if len(grid) else None

    def _hours_with_decisions(self, start: float, end: float) -> Times:
        times = self.history.counts(Facet.TOTAL, start, end)["time"].to_numpy()
        hours: Times = np.unique(times // HOUR) * HOUR
        return hours

    def _fit(
        self,
        gauge: Gauge,
        period: "_Period",
        shared: Arrays | None,
        references: Mapping[str, str],
        incidents: list[Incident],
        kept: set[Key],
        now: float,
    ) -> Baseline | None:
        model, grid, start = self.model, period.grid, float(period.grid[0])
        if shared is None:
            shared = gauge.share(model, self.history, start, period.end)
        line = gauge.timeline(self.history, shared, start, period.end).on_grid(grid)
        keys = tuple(key for key in gauge.subjects(line.keys, references) if key not in kept)
        usable = _outside(gauge, incidents, grid + gauge.lag(model), period.unit, keys)
        sizes = gauge.sizes(line, keys) * usable
        if gauge.relative:
            sizes *= gauge.sizes(line, references_of(keys, references)).any(0)
        firsts = (sizes > 0).argmax(0)
        ages = period.ages[firsts]
        # A rare group is not a young one, if it could have gone unseen for that long by chance.
        everyone = np.r_[0, np.cumsum(gauge.sizes(line, (WHOLE,)))]
        unseen = sizes.sum(0) * everyone[firsts] / (everyone[-1] - everyone[firsts])
        ages = np.where(unseen < _UNSEEN, period.ages[(everyone[1:] > 0).argmax()], ages)
        ready = np.flatnonzero((sizes.sum(0) > 0) & (ages >= _LEAST_AGE))
        if not len(ready):
            return None
        keys, ages, totals = tuple(keys[own] for own in ready), ages[ready], sizes.sum(0)[ready]
        slots = slots_of(grid, model.timezone)
        context = model, self.history, period.end, now, self.every, line, slots
        fitted = gauge.fit(Study(*context, keys, references, usable[:, ready], shared))
        full = ages >= 0.98 * period.wanted
        series = [
            Learned(*key, self.meaning(gauge, key, references), since, period.end, total, frozen)
            for key, since, total, frozen in zip(
                keys,
                grid[firsts[ready]].astype(float).tolist(),
                totals.tolist(),
                (full & (not gauge.follows)).tolist(),
                strict=True,
            )
        ]
        waits = np.minimum(_GROWTH * ages, np.inf if gauge.follows else period.wanted - ages)
        waits = np.maximum(waits, DAY if period.wanted > DAY else HOUR)[~full]
        wait = waits.min(initial=_FOLLOW_EVERY if gauge.follows else np.inf)
        due = max(period.end + gauge.lag(model) + wait, now + HOUR) // HOUR * HOUR
        due = float(due) if np.isfinite(wait) else None
        header = Header(gauge.name, self.next_version(), period.unit, due, series)
        return Baseline(header, fitted, shared)


@dataclass(frozen=True)
class _Period:
    grid: Times
    end: float
    unit: int
    ages: Floats
    """How much history lies between each bucket and the end."""
    wanted: float
    """The age at which a series is frozen."""


def _covered(hours: Times) -> Times:
    steps = np.diff(hours, prepend=hours[:1])
    return np.cumsum(np.where(steps > _HOLE, HOUR, steps))


def _subject(gauge: Gauge, incident: Incident) -> Key | None:
    """The series that an incident spoils; None for all of them."""
    if gauge.follows or not incident.group:
        return None
    return Key(incident.attribute, incident.group)


def _outside(
    gauge: Gauge, incidents: list[Incident], times: np.ndarray, unit: int, keys: Keys
) -> Bools:
    usable = np.ones((len(times), len(keys)), bool)
    for incident in incidents:
        began = incident.start - min(incident.evidence.window, WEEK)
        during = (times + unit > began) & (times < (incident.end or np.inf))
        subject = _subject(gauge, incident)
        usable &= ~np.outer(during, [subject in (None, key) for key in keys]).astype(bool)
    return usable
