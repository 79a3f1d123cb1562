"""Takes one model through time. The daemon and the backtest both run exactly this."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from monitor.config.durations import HOUR, WEEK
from monitor.config.model import Model
from monitor.counting.breakdown import HIGHEST, wanted_reference
from monitor.counting.counts import NO_GROUP
from monitor.signals import lifecycle
from monitor.signals.bands import BandRule
from monitor.signals.baseline import learn, times_around
from monitor.signals.cube import Cube, steps_of
from monitor.signals.floor import Floor
from monitor.signals.releases import VersionGap, has_versions
from monitor.signals.report import ALL_OTHERS, Alert
from monitor.signals.rules import Check, CountsReader, Finding, Rule, Schedule, Situation, pinned
from monitor.signals.series import counts_for
from monitor.signals.silence import NoData
from monitor.signals.state import ModelState
from monitor.signals.statistic import Statistic
from monitor.signals.table import signal_named, statistics_of
from monitor.stats.arrays import Floats, distinct

_SERIES_LOOKS = 40_000
"""A run's looks times the series of one kind stay under this, which bounds memory."""
_FEW_LOOKS = 4
"""So many always make one run."""


@dataclass(frozen=True)
class Evaluation:
    """A run of looks under one baseline, and the state after it."""

    situation: Situation
    checks: Sequence[Check]
    state: ModelState


@dataclass(frozen=True)
class Watcher:
    """Judges one model's counts. It keeps nothing: states go in and come out."""

    model: Model
    schedule: Schedule
    counts: CountsReader
    only: str | None = None
    """The one signal to watch, if not all."""

    def advance(self, state: ModelState, looks: Floats) -> Iterator[Evaluation]:
        """Evaluates the model at each of these times, a run at a time."""
        while len(looks):
            evaluation = self.evaluate(state, looks)
            yield evaluation
            state, looks = evaluation.state, looks[len(evaluation.situation.looks) :]
            del evaluation  # or two runs would be in memory at once

    @np.errstate(all="ignore")
    def evaluate(self, state: ModelState, looks: Floats) -> Evaluation:
        """Judges as many of these looks as one baseline serves."""
        state, until = self._with_due_baseline(state, float(looks[0]), float(looks[-1]))
        situation = self._served(state, looks, until)
        alerts = list(state.alerts)
        checks = Checks(rules_of(self.model, state, self.only), situation, alerts)
        # Alerts start and end in order of time, since each changes what is healthy after it.
        while findings := checks.earliest_findings():
            alerts = lifecycle.follow(alerts, findings, situation)
            checks.go_on(findings[0].time, alerts)
        state = replace(state, alerts=tuple(lifecycle.review(alerts, situation)))
        return Evaluation(situation, checks.latest, state)

    @np.errstate(all="ignore")
    def observe(self, state: ModelState, now: float) -> Evaluation:
        """One look at which nothing is learned, and no alert starts or ends."""
        situation, no_looks = self.situation(state, np.array([now])), np.empty(0)
        faults = lifecycle.as_faults(state.alerts, situation)
        checks = [rule.check(situation, faults, no_looks) for rule in rules_of(self.model, state)]
        return Evaluation(situation, checks, state)

    @np.errstate(all="ignore")
    def relearn(self, state: ModelState, now: float) -> ModelState:
        """The state with a new baseline, from the whole hours before `now`."""
        progress = replace(state.progress, last_version=state.progress.last_version + 1)
        state, looks = replace(state, progress=progress), np.array([now // HOUR * HOUR])
        counts = self.counts.for_history()
        situation = Situation(self.model, self.schedule, counts, state, looks, in_hours=True)
        return replace(state, baseline=learn(situation, progress.last_version, self.only))

    def situation(self, state: ModelState, looks: Floats) -> Situation:
        return Situation(self.model, self.schedule, self.counts, state, looks)

    def _with_due_baseline(
        self, state: ModelState, now: float, last_look: float
    ) -> tuple[ModelState, float]:
        """The state with the baseline that is due at `now`, and the time until which it serves."""
        progress, baseline = state.progress, state.baseline
        if progress.origin is None:
            return state, math.inf
        # Baselines are learned more often while a level or the settings are young.
        restarts = [progress.settings_since, *(accepted.start for accepted in state.acceptances)]
        restarts += [alert.start for alert in state.alerts if alert.ended_as == "intended"]
        since = max([progress.origin, *(time for time in restarts if time <= now)]) // HOUR * HOUR
        due, until = times_around(since, now)
        if due is None and (baseline or since == progress.origin):
            return state, until
        due = due or now // HOUR * HOUR
        # A late decision sends the looks back a little, which must not undo what was just learned.
        is_current = baseline and due <= baseline.time <= now + 2 * HOUR
        if any(grouping.reference is None for grouping in self.model.groupings):
            weekly = now - (now - due) % WEEK
            if (pins := self._pins(state, weekly)) != progress.pins:
                due, is_current = weekly, False
            progress = replace(progress, pins=pins, pinned_at=max(weekly, progress.pinned_at))
            state = replace(state, progress=progress)
            weeks = np.arange(weekly + WEEK, min(until, last_look + 1), WEEK).tolist()
            until = next((week for week in weeks if self._pins(state, week) != pins), until)
        return state if is_current else self.relearn(state, due), until

    def _pins(self, state: ModelState, time: float) -> dict[str, str]:
        progress = state.progress
        if time <= progress.pinned_at:  # a replay keeps the reference that people know
            return progress.pins
        totals = self.situation(state, np.array([time])).totals
        return pinned(self.model, totals, progress.pins, time)

    def _served(self, state: ModelState, looks: Floats, until: float) -> Situation:
        """The first of these looks: those before `until`, and no more than memory allows."""
        count = max(int(looks.searchsorted(until)), 1)
        if count > _FEW_LOOKS:
            count = min(count, _most_looks(self.situation(state, looks[:1]), self.only))
        return self.situation(state, looks[:count])


class Checks:
    """Each rule's check of a situation, made again whenever the alerts that it heeds change."""

    def __init__(
        self, rules: Sequence[Rule], situation: Situation, alerts: Sequence[Alert]
    ) -> None:
        self._rules, self._situation = rules, situation
        faults = lifecycle.as_faults(alerts, situation)
        self.latest = [rule.check(situation, faults, situation.looks) for rule in rules]
        self._found = [check.findings() for check in self.latest]

    def earliest_findings(self) -> list[Finding]:
        findings = [finding for found in self._found for finding in found]
        earliest = min((finding.time for finding in findings), default=None)
        return [finding for finding in findings if finding.time == earliest]

    def go_on(self, time: float, alerts: Sequence[Alert]) -> None:
        """The findings of this time have led to these alerts."""
        touched = {
            signal
            for rule, found in zip(self._rules, self._found, strict=True)
            if any(finding.time == time for finding in found)
            for signal in rule.signals
        }
        faults, looks = lifecycle.as_faults(alerts, self._situation), self._situation.looks
        for place, rule in enumerate(self._rules):
            if not touched.isdisjoint(rule.heeds):
                self.latest[place] = rule.check(self._situation, faults, looks[looks > time])
                self._found[place] = self.latest[place].findings()


def rules_of(model: Model, state: ModelState, only: str | None = None) -> list[Rule]:
    return _rules(
        model, statistics_of(model, state.baseline.fences if state.baseline else {}), only
    )


def signals_of(model: Model) -> list[str]:
    rules = rules_of(model, ModelState())
    return list(dict.fromkeys(signal for rule in rules for signal in rule.signals))


@lru_cache(maxsize=4096)
def _rules(model: Model, statistics: tuple[Statistic, ...], only: str | None) -> list[Rule]:
    bands = BandRule.all_for(one for one in statistics if only in (None, one.signal))
    rules: list[Rule] = [NoData(), *bands]
    rules += [Floor(source, step, model.floor) for source, step in steps_of(model)]
    if has_versions(model):
        rules.append(VersionGap(model))
    return [rule for rule in rules if only is None or only in rule.signals]


def _most_looks(situation: Situation, only: str | None) -> int:
    rules = rules_of(situation.model, situation.state, only)
    series = [
        sum(len(counts_for(statistic, situation).keys) for statistic in rule.statistics)
        for rule in rules
        if isinstance(rule, BandRule)
    ]
    return max(_SERIES_LOOKS // max(1, len(situation.totals.keys), *series), 1)


def is_watched(alert: Alert, situation: Situation) -> bool:
    model = situation.model
    attributes = {"", *(grouping.name for grouping in model.groupings), *model.strata}
    rules = rules_of(model, situation.state)
    if alert.attribute not in attributes or not any(rule.watches(alert) for rule in rules):
        return False
    bins = {
        one.field: (*one.bin_names, *one.declared, *NO_GROUP)
        for one in model.attributes
        if one.bins
    }
    if any(group not in bins.get(field, (group,)) for field, group in alert.parts):
        return False
    if signal_named(alert.signal).is_standing and alert.evidence.reference == ALL_OTHERS:
        named = [one.name for one in model.groupings if wanted_reference(one) != HIGHEST]
        reference = situation.references.get(alert.attribute, alert.group)
        return alert.attribute in named and reference == alert.group
    # One that has ended comes back only with the reference that it was raised against.
    is_of_band = signal_named(alert.signal).has_level
    return not (alert.end and is_of_band) or alert.is_against(
        situation.references.get(alert.attribute)
    )


def looks_between(schedule: Schedule, start: float, end: float, minutes_since: float = 0) -> Floats:
    """The times after `start` and up to `end`. Before `minutes_since` there are only hours."""

    def multiples(step: float, after: float) -> Floats:
        return np.arange(after // step + 1, end // step + 1, dtype=float) * step

    if schedule.step >= HOUR:
        return multiples(schedule.step, start)
    return distinct(multiples(HOUR, start), multiples(schedule.step, max(start, minutes_since)))


def origin_of(model: Model, decisions: Cube) -> float | None:
    """The hour in which traffic began. A few stray records long before the rest do not count."""
    times, reached = decisions.times, decisions.sums[0, 0].cumsum()
    if not len(times):
        return None
    enough = min(int(reached.searchsorted(model.min_sample)), len(times) - 1)
    pauses = np.flatnonzero(np.diff(times[: enough + 1]) > 4 * WEEK)
    return float(times[pauses[-1] + 1 if len(pauses) else 0] // HOUR * HOUR)
