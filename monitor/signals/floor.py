"""di_floor: a group is below the floor beyond doubt, whatever history says."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from monitor.config.durations import DAY, HOUR, WEEK, format_duration
from monitor.config.model import Grouping
from monitor.counting.counts import NO_GROUP
from monitor.signals.incidents import new_incident
from monitor.signals.quantities import reaching
from monitor.signals.report import (
    DISPARATE_IMPACT,
    SMALLEST_SHOWN,
    Chart,
    Evidence,
    Incident,
    Keys,
    State,
    Verdict,
)
from monitor.signals.state import Observation, Situation
from monitor.signals.timeline import Source
from monitor.signals.windows import RunningSums, Windows
from monitor.stats import bands
from monitor.stats.arrays import Floats
from monitor.stats.floor import RARE, FloorStanding, judge_floor
from monitor.stats.intervals import Z
from monitor.stats.rates import Rates

_LENGTHS = np.array([HOUR, DAY, WEEK, 4 * WEEK, 12 * WEEK], float)
_STEPS = np.array([0, HOUR, 6 * HOUR, DAY, DAY])
"""Each window decides at multiples of this, and the shortest at every look."""


@dataclass(frozen=True)
class Floor:
    source: Source
    step: str | None
    """Of an ordered outcome."""
    signal = "di_floor"
    heeds = ("di_floor",)

    def check(self, situation: Situation, incidents: Sequence[Incident]) -> "_FloorCheck":
        line = situation.timeline(self.source, _LENGTHS[-1], situation.model.groups_due)
        mine = [
            alert
            for alert in incidents
            if (alert.signal, alert.evidence.detail) == (self.signal, self.step)
        ]
        attributes = []
        for grouping in situation.model.groupings:
            keys = tuple(
                key
                for key in line.keys
                if key.attribute == grouping.name and key.group not in NO_GROUP
            )
            if keys and len(line.times):
                sums = RunningSums.of(line.times, reaching(self.source, self.step, line.of(keys)))
                alerts = [alert for alert in mine if alert.attribute == grouping.name]
                attributes.append(_Attribute(situation, grouping, keys, sums, alerts, self.step))
        return _FloorCheck(attributes)


class _FloorCheck(NamedTuple):
    attributes: list["_Attribute"]

    def changes(self, after: float) -> list[Incident]:
        return [change for attribute in self.attributes for change in attribute.changes(after)]

    def observe(self) -> Observation:
        observation = Observation()
        for attribute in self.attributes:
            attribute.observe(observation)
        return observation


@dataclass(frozen=True)
class _Attribute:
    situation: Situation
    grouping: Grouping
    keys: Keys
    sums: RunningSums
    incidents: Sequence[Incident]
    step: str | None

    @property
    def _groups(self) -> list[str]:
        return [key.group for key in self.keys]

    def changes(self, after: float) -> Iterator[Incident]:
        situation, times, lag = self.situation, self.sums.times, self.situation.model.groups_due
        looks = situation.looks[situation.looks > after][:, None]
        steps = np.maximum(_STEPS, np.maximum(situation.schedule.step, HOUR * (looks % HOUR == 0)))
        gained = times.searchsorted(looks - lag) > times.searchsorted(looks - lag - steps)
        # A window that holds no more history than the next shorter one would only repeat it.
        age = looks - (situation.state.progress.origin or times[0])
        is_due = (_STEPS == 0) | (looks % np.maximum(_STEPS, 1) == 0)
        places, rungs = np.nonzero(gained & is_due & (age >= np.append(0, _LENGTHS[:-1])))
        if not len(places):
            return
        windows = Windows.ending(looks[places, 0] - lag, rungs, _LENGTHS)
        standing, counts = self._standing(windows, self._named_reference)
        told = [
            [(-math.inf, alert.end or math.inf) for alert in self.incidents if alert.group == group]
            for group in self._groups
        ]
        failing = (
            (standing.below | standing.adverse)
            & windows.clear_of(told).T
            & (counts.n >= SMALLEST_SHOWN)
        )
        if failing.any():
            first = windows.ends == windows.ends[failing.any(1).argmax()]
            for group in np.flatnonzero(failing[first].any(0)).tolist():
                place = int(np.flatnonzero(failing[:, group] & first)[-1])
                yield self._opened(windows.take([place]), group, int(standing.reference[place]))
        for incident in self.incidents:
            if incident.end is None and incident.group in self._groups:
                yield from self._ended(incident, windows)

    def observe(self, observation: Observation) -> None:
        situation, model = self.situation, self.situation.model
        ends = np.full(len(_LENGTHS), situation.now - model.groups_due)
        windows = Windows.ending(ends, np.arange(len(_LENGTHS)), _LENGTHS)
        standing, counts = self._standing(windows, self._named_reference)
        for place, key in enumerate(self.keys):
            alerts = [alert for alert in self.incidents if alert.group == key.group]
            state, reason = self._state(standing, counts, windows, place, alerts)
            if place != self._named_reference:
                observation.verdicts.append(
                    Verdict("di_floor", key.attribute, key.group, state, reason)
                )
            for alert in alerts:
                if alert.end is None:
                    rung = int(np.abs(_LENGTHS - max(alert.evidence.window, DAY)).argmin())
                    rung = max(rung, int((counts.n[:, place] >= model.min_sample).argmax()))
                    observation.present[alert.id] = self._evidence(
                        standing, counts, rung, place, _LENGTHS[rung]
                    )

    def _state(
        self,
        standing: FloorStanding,
        counts: Rates,
        windows: Windows,
        place: int,
        alerts: Sequence[Incident],
    ) -> tuple[State, str]:
        model = self.situation.model
        if any(alert.end is None for alert in alerts):
            return State.OUT_OF_BAND, ""
        if counts.n[-1, place] <= 0:
            return State.UNDEFINED, "The group has no decisions."
        reference = standing.reference[-1]
        if not counts.favorable[-1].any() or (
            self._named_reference is not None
            and not counts.favorable[-1, reference] * (reference >= 0)
        ):
            return State.UNDEFINED, "The group to compare it with has no favourable decision."
        if counts.n[-1, place] < model.min_sample:
            return (
                State.TOO_FEW,
                f"It has under {model.min_sample} decisions in {format_duration(_LENGTHS[-1])}.",
            )
        if len(self.keys) == 1 or (
            standing.reference[-1] != place and math.isnan(standing.di[-1, place])
        ):
            return State.UNDEFINED, "No group to compare it with has enough favourable decisions."
        low = (standing.di[:, place] < model.floor) | standing.adverse[:, place]
        low &= (standing.below | standing.adverse)[:, place] | (windows.rungs == len(_LENGTHS) - 1)
        if (low & (windows.starts >= max((alert.end or 0 for alert in alerts), default=0))).any():
            return State.INCONCLUSIVE, "Its DI is under the floor, but that could be chance."
        if low.any():
            return State.RECOVERED, "A longer window still holds an alert that has ended."
        return State.OK, ""

    @property
    def _named_reference(self) -> int | None:
        """None for the best-off group of each window."""
        grouping = self.grouping
        if grouping.reference is None and grouping.reference_rule != "largest":
            return None
        reference = self.situation.references.get(grouping.name)
        return self._groups.index(reference) if reference in self._groups else -1

    def _standing(self, windows: Windows, reference: int | None) -> tuple[FloorStanding, Rates]:
        """Shaped (window, group). Counts are discounted, so that one rule serves every window."""
        n, favorable = self.sums.between(windows.starts, windows.ends).swapaxes(1, 2)
        discount, model = self._discounts[windows.rungs, None], self.situation.model
        rates = Rates(favorable / discount, n / discount)
        standing = judge_floor(
            rates, model.floor, cast(float, model.min_sample / discount), reference
        )
        # In a short window, harm may be rare for the reference only by luck.
        harmed, size = (
            np.take_along_axis(part, standing.reference[:, None], 1) for part in rates.flipped()
        )
        is_rare = (harmed + Z * np.sqrt(harmed + 1) < RARE * size) | (discount == 1)
        return standing._replace(adverse=standing.adverse & is_rare), Rates(favorable, n)

    @property
    def _discounts(self) -> Floats:
        """The longest window is judged as an audit is. The others are looked at often."""
        situation, baseline = self.situation, self.situation.state.baseline
        steps = np.maximum(_STEPS, situation.schedule.step) / HOUR
        # That many come of a group that is exactly at the floor, and few groups are.
        alerts = situation.model.false_pages_per_year
        limits = bands.normal_limits(tuple(_LENGTHS / HOUR), tuple(steps.tolist()), alerts)
        variance = np.ones(len(_LENGTHS))
        if learned := baseline and baseline.statistics.get(DISPARATE_IMPACT.name):
            variance += np.median(learned.noise.at(_LENGTHS / HOUR).excess, axis=0)
        return np.append(((limits / Z) ** 2 * variance)[:-1], 1)

    def _ended(self, incident: Incident, windows: Windows) -> Iterator[Incident]:
        """Once a window since its start is clear of the floor, beside the same reference."""
        lag, group = self.situation.model.groups_due, self._groups.index(incident.group)
        reference = self._named_reference
        if reference is None and incident.evidence.reference in self._groups:
            reference = self._groups.index(incident.evidence.reference)
        windows = windows.take(
            (windows.starts >= incident.start - lag) & (windows.ends > incident.start - lag)
        )
        if not len(windows.ends):
            return
        standing, _ = self._standing(windows, reference)
        floor = self.situation.model.floor
        clear = standing.clear[:, group]
        if incident.evidence.measure == "adverse_ratio":
            clear = standing.enough[:, group] & (standing.adverse_high[:, group] * floor <= 1)
        # Near the floor no interval ever clears it, and twelve weeks on the right side must do.
        ratio = (
            standing.adverse_ratio[:, group] * floor <= 1
            if incident.evidence.measure == "adverse_ratio"
            else standing.di[:, group] >= floor
        )
        clear = clear | (ratio & standing.enough[:, group] & (windows.rungs == len(_LENGTHS) - 1))
        if clear.any():
            yield replace(
                incident, end=float(windows.ends[clear.argmax()]) + lag, ended_as="recovered"
            )

    def _opened(self, window: Windows, group: int, reference: int) -> Incident:
        model, length = self.situation.model, float(_LENGTHS[window.rungs[0]])
        ends = window.ends[0] - min(4 * length, 4 * WEEK) * np.linspace(1, 0, 25)
        windows = Windows.ending(ends, window.rungs.repeat(len(ends)), _LENGTHS)
        standing, counts = self._standing(windows, self._named_reference)
        evidence = self._evidence(standing, counts, -1, group, length)
        values = standing.adverse_ratio if evidence.measure == "adverse_ratio" else standing.di
        shown = np.isfinite(values[:, group]) & (counts.n[:, group] >= SMALLEST_SHOWN)
        line = [
            value if is_shown else None
            for value, is_shown in zip(values[:, group].tolist(), shown, strict=True)
        ]
        chart = Chart(
            (ends + model.groups_due).tolist(),
            line,
            [evidence.lower] * len(ends),
            [evidence.upper] * len(ends),
        )
        start, onset = (
            float(window.ends[0]) + model.groups_due,
            float(max(window.starts[0], self.sums.times[0])),
        )
        return new_incident(
            model,
            "di_floor",
            self.keys[group],
            start,
            evidence,
            severity="ticket",
            onset=onset,
            chart=chart,
        )

    def _evidence(
        self, standing: FloorStanding, counts: Rates, window: int, group: int, length: float
    ) -> Evidence:
        floor, reference = self.situation.model.floor, int(standing.reference[window])
        band: tuple[float | None, float | None]
        value, band, measure = standing.di[window, group], (floor, None), DISPARATE_IMPACT.name
        if standing.adverse[window, group] and not standing.below[window, group]:
            value, band, measure = (
                standing.adverse_ratio[window, group],
                (None, 1 / floor),
                "adverse_ratio",
            )
        return Evidence(
            float(length),
            float(value) if math.isfinite(value) else None,
            band[0],
            band[1],
            float(counts.n[window, group]),
            float(counts.favorable[window, group]),
            self._groups[reference] if reference >= 0 else None,
            float(counts.n[window, reference]) if reference >= 0 else None,
            float(counts.favorable[window, reference]) if reference >= 0 else None,
            measure,
            detail=self.step,
        )
