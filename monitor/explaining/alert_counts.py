"""The stored counts behind one alert, before its change and during it."""

import numpy as np

from monitor.config.durations import Span
from monitor.config.model import Model, intersect
from monitor.counting.breakdown import Breakdown
from monitor.counting.count_rows import CountRows
from monitor.counting.counts import Facet
from monitor.explaining.periods import When, find_periods, read_period
from monitor.signals import privacy
from monitor.signals.census import Census
from monitor.signals.report import Alert
from monitor.signals.stored import pinned_references
from monitor.signals.table import Topic, signal_named
from monitor.stats.rates import Rate, Rates, disparate_impact
from monitor.stats.significance import log_di
from monitor.store.store import Store


def shown_di(group: Rate, reference: Rate) -> float | None:
    """DI, unless it would tell the outcomes of a few people."""
    return privacy.figure(disparate_impact(group, reference), min(group.n, reference.n))


def shown_rate(rate: Rate) -> float | None:
    return privacy.figure(rate.value, rate.n)


class AlertCounts:
    """Reads each facet of each period at most once, when a cause first asks for it."""

    def __init__(self, store: Store, model: Model, alert: Alert, now: float) -> None:
        self.store, self.model, self.alert, self.now = store, model, alert, now
        self.topic = signal_named(alert.signal).topic
        self.attribute = alert.attribute or model.attributes[0].field
        self.group = alert.group if alert.attribute else None
        """None for an alert about the whole model."""
        self.pair = _group_and_reference(store, model, alert)
        """The group and its reference. It is empty unless the alert has both."""
        self.step = _step_of(model, alert) if self.topic is Topic.DI else None
        is_narrowed = alert.evidence.stratum or self.step
        self.is_whole_di = bool(self.topic is Topic.DI and self.pair and not is_narrowed)
        """Whether it is about the DI of all of the group's decisions, as every facet counts it."""
        self._census = Census.of_store(store, model)
        di_pair = self.pair if self.is_whole_di else ()
        self.periods = find_periods(store, model, alert, di_pair, now, self.read)
        self._read: dict[tuple[When, Facet], Breakdown] = {}

    def read(self, facet: Facet, span: Span, by_minute: bool = True) -> CountRows:
        """Any period's counts, with rare values under one name."""
        rows = read_period(self.store, self.model, facet, span, self.now, by_minute)
        return self._census.named(facet, rows)

    def of(self, when: When, facet: Facet = Facet.TOTAL) -> Breakdown:
        if (when, facet) not in self._read:
            rows = self.read(facet, self.periods[when], by_minute=False)
            attribute = self.attribute if self._is_by_group(facet) else ""
            self._read[when, facet] = Breakdown.of_rows(rows, attribute)
        return self._read[when, facet]

    def both(
        self, facet: Facet, before: When = "before", during: When = "during"
    ) -> tuple[Breakdown, Breakdown]:
        """The counts before and during the change, with the same levels."""
        then, now = self.of(before, facet), self.of(during, facet)
        levels = sorted({*then.levels, *now.levels})
        return then.onto(levels), now.onto(levels)

    def alerted(self, when: When, facet: Facet = Facet.TOTAL) -> Rates:
        """The counts of those whom the alert is about: its group, or everyone."""
        return self.alerted_in(self.of(when, facet))

    def alerted_in(self, counts: Breakdown) -> Rates:
        return _of_group(counts, self.group)

    def rate(self, when: When, group: str | None) -> Rate:
        """A group's rate or everyone's, in the stratum or at the step that the alert is about."""
        if self.step and self.model.outcome:
            order = self.model.outcome.order
            by_step = _of_group(self.of(when, Facet.OUTCOME).onto(order), group).n
            return Rate(float(by_step[order.index(self.step) :].sum()), float(by_step.sum()))
        stratum = self.alert.evidence.stratum
        if stratum:
            counts = self.of(when, Facet.STRATUM).onto([stratum], self._stratum_of)
            return _of_group(counts, group).total
        return _of_group(self.of(when), group).total

    def rates(self, when: When) -> tuple[Rate, Rate]:
        """The rates of the group and its reference. The alert must have both."""
        group, reference = self.pair
        return self.rate(when, group), self.rate(when, reference)

    def share_explained(self, group: Rate, reference: Rate) -> float:
        """The part of the change in DI that would be gone, had the rates since been these."""
        usual = log_di(*self.rates("before"))
        change = log_di(*self.rates("during")) - usual
        left = log_di(group, reference) - usual
        return float(np.clip(1 - left / change, 0, 1)) if change else 0

    def _is_by_group(self, facet: Facet) -> bool:
        if facet is Facet.OUTCOME:
            return bool(self.model.outcome and self.model.outcome.order)
        return facet not in (Facet.REJECTED, Facet.DELAY)

    def _stratum_of(self, level: str) -> str:
        """The alert's stratum, as in `region = North`, if the level's joined values lie in it."""
        fields, stratum = self.model.strata, self.alert.evidence.stratum or ""
        values = level.split(intersect("", ""), len(fields) - 1)
        named = [f"{field} = {value}" for field, value in zip(fields, values, strict=False)]
        return stratum if stratum in named else ""


def _of_group(counts: Breakdown, group: str | None) -> Rates:
    return counts.everyone if group is None else counts[group]


def _group_and_reference(store: Store, model: Model, alert: Alert) -> tuple[str, ...]:
    if not alert.attribute:
        return ()
    named = {grouping.name: grouping.reference for grouping in model.groupings}
    reference = (
        alert.evidence.reference
        or named.get(alert.attribute)
        or pinned_references(store, model).get(alert.attribute)
    )
    return (alert.group, reference) if reference and reference != alert.group else ()


def _step_of(model: Model, alert: Alert) -> str | None:
    """The step of an ordered outcome that the alert is about, unless it is the favourable one."""
    detail = alert.evidence.detail
    return detail if model.outcome and detail in model.outcome.other_steps else None
