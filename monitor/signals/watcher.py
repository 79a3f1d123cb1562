"""One model's signals through time. The daemon and the backtest both run exactly this."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from monitor.config.durations import DAY, HOUR, WEEK
from monitor.config.model import Model
from monitor.counting.counts import Facet
from monitor.counting.ledger import attribute_meaning
from monitor.signals import references
from monitor.signals.alerts import Alerts
from monitor.signals.baseline import Acceptance, Baseline
from monitor.signals.check import Check
from monitor.signals.gauge import Gauge
from monitor.signals.history import History
from monitor.signals.kinds import all_signals
from monitor.signals.learning import FIRST_AGE, Learner
from monitor.signals.report import Incident
from monitor.signals.timeline import TOTALS, Timeline
from monitor.signals.view import Signal, View
from monitor.signals.windows import FINE, LADDER
from monitor.stats.arrays import Floats

REACH = 6 * WEEK + 2 * DAY
"""No signal looks further back from where its windows end."""
_CELLS_AT_ONCE = 400_000
_REVISED = 0.02


@dataclass
class Memory:
    """All that a watcher knows beyond the counts."""

    baselines: dict[str, Baseline] = field(default_factory=dict)
    incidents: list[Incident] = field(default_factory=list)
    pins: dict[str, str] = field(default_factory=dict)
    """The reference group of each attribute that the settings leave open."""
    acceptance: Acceptance | None = None
    last_version: int = 0


class Watcher:
    def __init__(
        self,
        model: Model,
        history: History,
        every: float,
        exported: tuple[float, ...],
        memory: Memory,
        signals: Iterable[Signal] | None = None,
    ) -> None:
        self.model, self.memory, self.history = model, memory, history
        self.alerts = Alerts(model, every, memory.incidents)
        self.signals = [own for own in signals or all_signals() if own.applies(model)]
        self.gauges = {g.name: g for own in self.signals for g in own.gauges_of(model)}
        self._every, self._exported = every, exported
        self._learner = Learner(model, history, self.alerts, every, memory.acceptance, self._count)
        self._not_before: dict[str, float] = {}
        self._kept: dict[Hashable, Any] = {}
        self._settled: dict[str, str] = {}
        self._vetted = False

    @np.errstate(all="ignore")
    def advance(self, times: Floats, seen: Callable[[View], object] | None = None) -> View:
        """Learn, and start and end alerts, at each of these times in turn."""
        while True:
            view = self.learn(times)
            self._judge(view)
            if seen:
                seen(view)
            if not len(times := times[len(view.times) :]):
                return view

    @np.errstate(all="ignore")
    def view(self, times: Floats) -> View:
        """What the present baselines make of these times. It changes nothing."""
        found = self._references(times)
        context = self._every, self._exported, self.history, self.memory.baselines
        return View(self.model, times, *context, found, self._kept)

    @np.errstate(all="ignore")
    def revise(self, changes: Mapping[Facet, float], now: float) -> None:
        """These facets have changed from these times. Baselines of that past are learned again."""
        for name, gauge in self.gauges.items():
            since = min(changes.get(facet, now) for facet in (gauge.terms.facet, *gauge.besides))
            if since < now - gauge.lag(self.model) - FINE:
                self._not_before.pop(name, None)
            if (old := self.memory.baselines.get(name)) and since < old.end:
                self._references(np.array([now]))
                until, version = min(own.end for own in old.header.series), self.memory.last_version
                new = self._learner.learn(gauge, None, self._settled, now, until)
                if new and _differs(old, new):
                    self.memory.baselines[name] = new
                else:
                    self.memory.last_version = version

    def _count(self) -> int:
        self.memory.last_version += 1
        return self.memory.last_version

    @np.errstate(all="ignore")
    def learn(self, times: Floats) -> View:
        """Learns what is due at the first time, and views the times until more will be."""
        now, baselines = float(times[0]), self.memory.baselines
        self._pin(now)
        series = max((len(own.keys) for own in baselines.values()), default=10)
        undecided = references.unpinned(self.model, self.memory.pins) and self._has_groups(times)
        view = self.view(times[: 1 if undecided else _CELLS_AT_ONCE // len(LADDER) // (series + 8)])
        if not self._vetted:
            self._drop_outdated(now)
            view = self.view(view.times)
        soonest = np.inf
        for gauge in self.gauges.values():
            due = self._due(gauge, view)
            if due <= now:
                new = self._learner.learn(gauge, baselines.get(gauge.name), self._settled, now)
                wait = DAY if gauge.name in baselines else HOUR
                self._not_before[gauge.name] = now // HOUR * HOUR + (HOUR if new else wait)
                if new:
                    baselines[gauge.name] = new
                    view = self.view(view.times)
                due = self._due(gauge, view)
            soonest = min(soonest, due)
        size = max(int(view.times.searchsorted(soonest)), 1)
        return view if size == len(view.times) else self.view(view.times[:size])

    def _due(self, gauge: Gauge, view: View) -> float:
        """When a baseline is next learned: by its own plan, or once a new series is old enough."""
        line, windows, baseline = view.look(gauge)
        known = set(baseline.keys) if baseline else set()
        due = (baseline and baseline.header.due) or np.inf
        if new := [key for key in gauge.subjects(line, self._settled) if key not in known]:
            occupied = np.flatnonzero((gauge.sizes(line, new) > 0).any(1))
            if len(occupied):
                first = line.times[occupied[0]] // HOUR * HOUR
                rested = baseline.end + DAY if baseline else 0
                due = min(due, max(first + FIRST_AGE, rested) + windows.lag)
        if baseline is None and gauge.name not in self._not_before:
            return -np.inf  # there may be history from before the longest window
        return max(due, self._not_before.get(gauge.name, -np.inf))

    def _judge(self, view: View) -> None:
        acceptance = self.memory.acceptance
        for signal in self.signals:
            since = acceptance.start if acceptance and signal.accepts else -np.inf
            baseline = view.baselines.get(signal.gauges_of(self.model)[0].name)

            def version_of(check: Check, usual: Baseline | None = baseline) -> int | None:
                own = view.baselines.get(getattr(check, "measure", ""), usual)
                return own.header.version if own else None

            checks = view.checks_of(signal)
            self.alerts.follow(signal.name, checks, view.times, since, signal.yields_to, version_of)

    def _drop_outdated(self, now: float) -> None:
        """What other settings left behind."""
        for name, baseline in list(self.memory.baselines.items()):
            gauge = self.gauges.get(name)
            valid = {
                key
                for key, own in zip(baseline.keys, baseline.header.series, strict=True)
                if gauge and own.meaning == self._learner.meaning(gauge, key, self._settled)
            }
            if not valid:
                del self.memory.baselines[name]
            elif len(valid) < len(baseline.keys):
                self.memory.baselines[name] = baseline.only(valid)
        running = {signal.name for signal in self.signals}
        for incident in self.alerts.firing:
            if incident.signal not in running:
                self.alerts.end(incident, now)
        self._vetted = True

    def _totals(self, times: Floats) -> Timeline:
        lag = self.model.groups_due
        start, fine = ((times[0] - lag - own) // HOUR * HOUR for own in (REACH - DAY, FINE))
        return self.history.recent(TOTALS, start, fine, float(times[-1]))

    def _has_groups(self, times: Floats) -> bool:
        """Whether a reference that is not pinned yet could matter at these times."""
        line = self._totals(times[:1000])
        open_ = references.unpinned(self.model, self.memory.pins)
        return any(references.largest(line, own, 0)[0] for own in open_)

    def _pin(self, now: float) -> None:
        if not (open_ := references.unpinned(self.model, self.memory.pins)):
            return
        line = self._totals(np.array([now]))
        if not self._vetted:  # there may be history from before the longest window
            line = Timeline.of(self.history.counts(Facet.TOTAL, 0, now), TOTALS)
        for grouping in self.model.groupings:
            if grouping.name in open_:
                group, ripe = references.largest(line, grouping.name, now)
                if group and ripe:
                    self.memory.pins[attribute_meaning(grouping)] = group

    def _references(self, times: Floats) -> dict[str, str]:
        line = self._totals(times)
        self._settled = references.named(self.model, self.memory.pins, line)
        open_ = references.unpinned(self.model, self.memory.pins)
        so_far = {own: references.largest(line, own, 0)[0] for own in open_}
        return self._settled | {own: group for own, group in so_far.items() if group}


def _differs(old: Baseline, new: Baseline) -> bool:
    was = {key: own.decisions for key, own in zip(old.keys, old.header.series, strict=True)}
    moved = sum(
        abs(own.decisions - was.get(key, 0))
        for key, own in zip(new.keys, new.header.series, strict=True)
    )
    return moved > _REVISED * sum(was.values())
