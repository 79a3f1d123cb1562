"""An incident's counts: before the change began, and since."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np

from monitor.config.durations import DAY, HOUR, MINUTE, WEEK, Span
from monitor.config.model import Model, intersect
from monitor.counting.breakdown import Breakdown
from monitor.counting.buckets import day_starts, fine_since
from monitor.counting.counts import Counts, Facet
from monitor.explaining.onset import by_time, furthest_stretch
from monitor.signals.report import SMALLEST_SHOWN, Incident
from monitor.signals.stored import pinned_references
from monitor.stats.rates import Rate, Rates, disparate_impact
from monitor.stats.significance import change_p, log_di
from monitor.store import record
from monitor.store.store import Store

When = Literal["before", "lead_up", "during", "just_before", "latest"]
"""`lead_up` and `just_before` are the end of `before`, and `latest` is the end of `during`."""

_BEFORE = 2 * WEEK
_SAMPLE = 3000
"""The decisions that `just_before` and `latest` hold, so that reading many features is quick."""


@dataclass
class Case:
    store: Store
    model: Model
    incident: Incident
    now: float
    other_models: Sequence[Model] = ()
    _read: dict[tuple[When, Facet], Breakdown] = field(default_factory=dict)

    @property
    def of_di(self) -> bool:
        """Whether it is about the DI of all of a group's decisions, as every facet counts it."""
        evidence = self.incident.evidence
        whole = not evidence.stratum and not self.step
        return self.incident.signal.startswith("di_") and whole and self.pair is not None

    @property
    def step(self) -> str | None:
        """The step of an ordered outcome that it is about, if that is not the favourable one."""
        outcome, detail = self.model.outcome, self.incident.evidence.detail
        if outcome is None or detail not in outcome.order or self.incident.signal == "version_gap":
            return None
        return None if detail == outcome.order[-len(outcome.favorable)] else detail

    @cached_property
    def is_standing(self) -> bool:
        """Whether DI is below the floor and shows no change."""
        if self.incident.signal != "di_floor" or self.pair is None:
            return False
        p = change_p(self.rates("before"), self.rates("during"))
        return p is None or p > 0.01

    @property
    def is_tiny(self) -> bool:
        """Whether outcomes or inputs would be those of a few people."""
        return self.subject(self.counts("during")).total.n < SMALLEST_SHOWN

    @property
    def attribute(self) -> str:
        return self.incident.attribute or self.model.attributes[0].field

    @cached_property
    def pair(self) -> tuple[str, str] | None:
        """The group and its reference, if the incident has both."""
        incident = self.incident
        if not incident.attribute:
            return None
        named = {grouping.name: grouping.reference for grouping in self.model.groupings}
        reference = incident.evidence.reference or named.get(incident.attribute)
        reference = reference or pinned_references(self.store, self.model).get(incident.attribute)
        return (incident.group, reference) if reference and reference != incident.group else None

    @cached_property
    def spans(self) -> dict[When, Span]:
        onset, end = self._change()
        times, decisions = by_time(self._totals, self.attribute, self.group)
        start, stop = self._usual(onset)
        if len(times) and start < times[0] < stop:
            start = float(times[0])
        reached = np.r_[0, decisions.n.cumsum()]

        def sample(first: float, limit: float) -> Span:
            wanted = reached[times.searchsorted(limit)] - _SAMPLE
            place = max(int(reached.searchsorted(wanted, "right")) - 1, 0)
            return float(np.clip(np.r_[times, limit][place], first, limit)), limit

        return {
            "before": (start, stop),
            "lead_up": (max(stop - max(3 * (end - onset), 2 * DAY), start), stop),
            "just_before": sample(start, stop),
            "during": (onset, end),
            "latest": sample(onset, end),
        }

    @property
    def group(self) -> str | None:
        """None for an alert about the whole model."""
        return self.incident.group if self.incident.attribute else None

    def subject(self, counts: Breakdown) -> Rates:
        return counts.everyone if self.group is None else counts[self.group]

    def counts(self, when: When, facet: Facet = Facet.TOTAL) -> Breakdown:
        if (when, facet) not in self._read:
            ordered = self.model.outcome and self.model.outcome.order
            of_records = facet in (Facet.REJECTED, Facet.DELAY)
            whole = of_records or (facet is Facet.OUTCOME and not ordered)
            counts = self.read(facet, *self.spans[when])
            self._read[when, facet] = Breakdown.of(counts, "" if whole else self.attribute)
        return self._read[when, facet]

    def read(self, facet: Facet, start: float, end: float) -> Counts:
        """With the bucket that holds `start`, which is an hour or a day once it is old."""
        hours_since, minutes_since = fine_since(facet, self.now)

        def bucket(time: float) -> float:
            if time >= minutes_since:
                return time
            hour = np.array([time // HOUR * HOUR], np.int64)
            zone = ZoneInfo(self.model.timezone)
            return float((hour if time >= hours_since else day_starts(hour, zone))[0])

        # A period that lies within one bucket gets that bucket.
        first, limit = bucket(start), bucket(end)
        return self.store.read(self.model, facet, first, limit if limit > first else end)

    def both(self, facet: Facet, first: When = "before") -> tuple[Breakdown, Breakdown]:
        """Then and during the incident, with the same levels."""
        then, during = self.counts(first, facet), self.counts("during", facet)
        levels = sorted({*then.levels, *during.levels})
        return then.onto(levels), during.onto(levels)

    def rate(self, when: When, group: str | None) -> Rate:
        """Of a group or of everyone, in the stratum or at the step that the alert is about."""
        stratum, outcome = self.incident.evidence.stratum, self.model.outcome
        if self.step and outcome:
            counts = self.counts(when, Facet.OUTCOME).onto(outcome.order)
            n = (counts.everyone if group is None else counts[group]).n
            return Rate(float(n[outcome.order.index(self.step) :].sum()), float(n.sum()))
        counts = self.counts(when)
        if stratum:
            counts = self.counts(when, Facet.STRATUM).onto([stratum], self._stratum_of)
        return (counts.everyone if group is None else counts[group]).total

    def _stratum_of(self, level: str) -> str:
        """The alert's stratum, as in `region = North`, if the joined values lie in it."""
        fields, stratum = self.model.strata, self.incident.evidence.stratum or ""
        values = level.split(intersect("", ""), len(fields) - 1)
        return stratum if stratum in map("{} = {}".format, fields, values) else ""

    def rates(self, when: When) -> tuple[Rate, Rate]:
        """Of the group and its reference."""
        group, reference = self.pair or ("", "")
        return self.rate(when, group), self.rate(when, reference)

    def explained(self, group: Rate, reference: Rate) -> float:
        """The part of the change in DI that would be gone, had the incident's counts been these."""
        usual = log_di(*self.rates("before"))
        change, left = log_di(*self.rates("during")) - usual, log_di(group, reference) - usual
        return float(np.clip(1 - left / change, 0, 1)) if change else 0

    @property
    def _alerted(self) -> float:
        """The time of the latest decisions that raised it."""
        lag = self.model.outcomes_due if self.incident.signal == "error_rate_gap" else 0
        return self.incident.start - lag

    @property
    def _bounds(self) -> Span:
        """The change's onset and end, as far as the alert itself tells them."""
        incident, alerted = self.incident, self._alerted
        window, lag = incident.evidence.window, incident.start - alerted
        onset = min(incident.onset or alerted - window, alerted - MINUTE)
        # A fault that has been mended would be thinned by the healthy days before its alert ended.
        end = min((incident.end or self.now) - lag, alerted + max(window, DAY))
        return onset // MINUTE * MINUTE, max(end, alerted)

    @cached_property
    def _totals(self) -> Counts:
        onset, end = self._bounds
        return self.read(Facet.TOTAL, self._usual(onset)[0], end)

    def _usual(self, onset: float) -> Span:
        """The weeks before the change. For a slow drift, the first ones at the accepted level."""
        if not self.incident.evidence.slow:
            return onset - _BEFORE, onset
        with self.store.reading() as connection:
            entries = record.entries(connection, self.model.name, end=self.incident.start)
        starts = [(self.store.span(self.model) or (onset,))[0]]
        starts += [each.start or each.time for each in entries if each.action == "baseline"]
        start = min(starts[-1], onset - _BEFORE)
        return start, start + _BEFORE

    def _change(self) -> Span:
        onset, end = self._bounds
        if self.incident.signal == "no_data":
            times, _ = by_time(self._totals, self.attribute, None)
            earlier = times[times < self._alerted - self.incident.evidence.window / 2]
            step = MINUTE if onset >= fine_since(Facet.TOTAL, self.now)[1] else HOUR
            return (float(earlier[-1]) + step if len(earlier) else onset), self._alerted
        if self.incident.signal == "di_drift" and self.of_di:
            first, last = self._stretch(onset, end) or (onset, end)
            return (onset if self.incident.onset else first), last
        return onset, end

    def _stretch(self, onset: float, end: float) -> Span | None:
        """The stretch, begun before the alert, in which DI lies furthest from its usual level."""
        (times, group), (_, reference) = (
            by_time(self._totals, self.attribute, name) for name in self.pair or ()
        )
        usual = group.where(times < onset).total, reference.where(times < onset).total
        usual_di, seen = disparate_impact(*usual), self.incident.evidence.value
        if not usual_di or seen is None:
            return None
        alerted = max(int(times.searchsorted(self._alerted)), 1)
        first, last = furthest_stretch(group, reference, usual, alerted, seen < usual_di)
        return float(times[first]), float(np.r_[times, end][last])
