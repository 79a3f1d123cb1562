"""One model's signals through time. The daemon and the backtest both run exactly this."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from monitor.config.durations import DAY, HOUR, WEEK
from monitor.config.model import Model
from monitor.counting.counts import Facet
from monitor.counting.ledger import attribute_meaning
from monitor.signals.judging.alerts import Alerts
from monitor.signals.judging.baseline import Acceptance, Baseline
from monitor.signals.judging.gauge import Gauge
from monitor.signals.judging.signal import Signal
from monitor.signals.judging.view import View
from monitor.signals.kinds import all_signals
from monitor.signals.learning import references
from monitor.signals.learning.learner import FIRST_AGE, Learner
from monitor.signals.report import Incident
from monitor.signals.series.history import Extent, History, Recent
from monitor.signals.series.memo import Memo
from monitor.signals.series.timeline import TOTALS, Timeline
from monitor.signals.series.windows import FINE, LADDER
from monitor.stats.arrays import Floats

REACH = 6 * WEEK + DAY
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
        signals = all_signals() if signals is None else signals
        self.signals = [own for own in signals if own.applies(model)]
        self.gauges = {g.name: g for own in self.signals for g in own.gauges_of(model)}
        self._every, self._exported = every, exported
        self.accepting = {own.name for own in self.signals if own.accepts}
        context = model, history, self.alerts, every, memory.acceptance
        self._learner = Learner(*context, self.accepting, self._count)
        self._not_before: dict[str, float] = {}
        self._lasting = Memo()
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
        context = self._every, self._exported, self.history, self.memory.baselines
        return View(self.model, times, *context, self._references(times), self._lasting)

    @np.errstate(all="ignore")
    def revise(self, changes: Mapping[Facet, float], now: float) -> None:
        """These facets have changed from these times. Baselines of that past are learned again."""
        for name, gauge in self.gauges.items():
            since = min(changes.get(terms.facet, now) for terms in gauge.sources({}))
            if since < now - gauge.lag(self.model) - FINE:
                self._not_before.pop(name, None)
            if (old := self.memory.baselines.get(name)) and since < old.end:
                until, version = min(own.end for own in old.header.series), self.memory.last_version
                new = self._learner.learn(gauge, None, self._settled(np.array([now])), now, until)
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
        times = times[: 1 if undecided else _CELLS_AT_ONCE // len(LADDER) // (series + 8)]
        settled = self._settled(times)
        if not self._vetted:
            self._drop_outdated(settled, now)
        view, soonest = self.view(times), np.inf
        for gauge in self.gauges.values():
            if (due := self._due(gauge, view, settled)) <= now:
                new = self._learner.learn(gauge, baselines.get(gauge.name), settled, now)
                wait = DAY if gauge.name in baselines else HOUR
                self._not_before[gauge.name] = now // HOUR * HOUR + (HOUR if new else wait)
                if new:
                    baselines[gauge.name] = new
                    view = replace(view)  # without what it made of the old baseline
                due = self._due(gauge, view, settled)
            soonest = min(soonest, due)
        size = max(int(times.searchsorted(soonest)), 1)
        return view if size == len(times) else self.view(times[:size])

    def _due(self, gauge: Gauge, view: View, settled: Mapping[str, str]) -> float:
        """When a baseline is next learned: by its own plan, or once a new series is old enough."""
        look, baseline = view.look(gauge), view.baselines.get(gauge.name)
        if baseline is None and gauge.name not in self._not_before:
            return -np.inf  # there may be history from before the longest window
        due = (baseline and baseline.header.due) or np.inf
        subjects, known = gauge.subjects(look.keys, settled), baseline.keys if baseline else ()
        if subjects != known and (new := tuple(set(subjects).difference(known))):
            line = look.line()
            occupied = np.flatnonzero((gauge.sizes(line, new) > 0).any(1))
            if len(occupied):
                first = line.times[occupied[0]] // HOUR * HOUR
                rested = baseline.end + DAY if baseline else 0
                due = min(due, max(first + FIRST_AGE, rested) + look.windows.lag)
        return max(due, self._not_before.get(gauge.name, -np.inf))

    def _judge(self, view: View) -> None:
        acceptance = self.memory.acceptance
        for signal in self.signals:
            since = acceptance.start if acceptance and signal.accepts else -np.inf
            checks, yields_to = signal.checks_once(view), signal.yields_to
            self.alerts.follow(signal.name, checks, view.times, since, yields_to, view.baselines)

    def _drop_outdated(self, settled: Mapping[str, str], now: float) -> None:
        """What other settings left behind."""
        for name, baseline in list(self.memory.baselines.items()):
            gauge = self.gauges.get(name)
            valid = {
                key
                for key, own in zip(baseline.keys, baseline.header.series, strict=True)
                if gauge and own.meaning == self._learner.meaning(gauge, key, settled)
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

    def _recent(self, times: Floats) -> tuple[Recent, Extent]:
        """It is asked for first and reaches furthest, so that one read serves every signal."""
        due = float(times[0]) - self.model.groups_due
        start, fine = (due - REACH) // HOUR * HOUR, (due - FINE) // HOUR * HOUR
        extent = Extent(start, fine, float(times[-1]))
        return self.history.recent(TOTALS, extent), extent

    def _totals(self, times: Floats) -> Timeline:
        recent, extent = self._recent(times)
        return recent.between(extent.start, extent.end)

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

    def _settled(self, times: Floats) -> dict[str, str]:
        """The references that the settings name, or that are pinned."""
        return references.named(self.model, self.memory.pins, self._recent(times)[0].minutes.keys)

    def _references(self, times: Floats) -> dict[str, str]:
        found = self._settled(times)
        for attribute in references.unpinned(self.model, self.memory.pins):
            if group := references.largest(self._totals(times), attribute, 0)[0]:
                found[attribute] = group
        return found


def _differs(old: Baseline, new: Baseline) -> bool:
    was = {key: own.decisions for key, own in zip(old.keys, old.header.series, strict=True)}
    moved = sum(
        abs(own.decisions - was.get(key, 0))
        for key, own in zip(new.keys, new.header.series, strict=True)
    )
    return moved > _REVISED * sum(was.values())
