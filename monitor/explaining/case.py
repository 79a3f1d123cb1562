"""An incident's counts: before, in the lead-up, and since the change began."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from monitor.config.durations import DAY, HOUR, MINUTE, WEEK
from monitor.config.model import Model
from monitor.counting.breakdown import Breakdown
from monitor.counting.counts import Facet
from monitor.counting.ledger import ledger_of
from monitor.explaining.onset import furthest_stretch
from monitor.signals.judging.baseline import decode_header
from monitor.signals.report import Incident
from monitor.signals.series.keys import Key
from monitor.signals.series.timeline import TOTALS, Timeline
from monitor.signals.stored import pinned_references
from monitor.stats.rates import Rate, Rates, disparate_impact
from monitor.stats.significance import log_di
from monitor.store import watches
from monitor.store.store import Store

When = Literal["before", "lead_up", "during"]
Span = tuple[float, float]


@dataclass
class Case:
    store: Store
    model: Model
    incident: Incident
    now: float
    _read: dict[tuple[When, Facet], Breakdown] = field(default_factory=dict)

    @property
    def of_di(self) -> bool:
        return self.incident.signal.startswith("di_")

    @property
    def attribute(self) -> str:
        return self.incident.attribute or self.model.attributes[0].field

    @cached_property
    def pair(self) -> tuple[str, str] | None:
        """The group and its reference, if the incident has both."""
        incident = self.incident
        named = {own.name: own.reference for own in self.model.groupings}
        reference = incident.evidence.reference or named.get(incident.attribute)
        reference = reference or pinned_references(self.store, self.model).get(incident.attribute)
        has_both = incident.attribute and reference and reference != incident.group
        return (incident.group, reference) if has_both and reference else None

    @cached_property
    def spans(self) -> dict[When, Span]:
        incident, model = self.incident, self.model
        lag = model.outcomes_due if incident.signal == "error_rate_gap" else 0
        alerted = incident.start - lag
        window = incident.evidence.window
        step = HOUR if window > HOUR or self.now - alerted > DAY else MINUTE
        onset = (alerted - window) // step * step
        # A fault that has been mended would be thinned by the healthy days before its alert ended.
        end = min((incident.end or self.now) - lag, alerted + max(window, DAY))
        before = self._baseline_span() or (onset - model.history, onset)
        if incident.signal == "di_drift":
            onset, end = self._stretch(before, alerted, end) or (onset, end)
        before = before[0], min(before[1], onset)
        if before[1] <= before[0]:
            before = onset - model.history, onset
        lead = max(3 * (alerted - onset), 2 * DAY)
        return {"before": before, "lead_up": (onset - lead, onset), "during": (onset, end)}

    def counts(self, when: When, facet: Facet = Facet.TOTAL) -> Breakdown:
        if (when, facet) not in self._read:
            attribute = "" if facet in (Facet.REJECTED, Facet.DELAY) else self.attribute
            counts = self.store.read(self.model, facet, *self.spans[when])
            self._read[when, facet] = Breakdown.of(counts, attribute)
        return self._read[when, facet]

    def both(self, facet: Facet, first: When = "before") -> tuple[Breakdown, Breakdown]:
        """Then and during the incident, with the same levels."""
        then, during = self.counts(first, facet), self.counts("during", facet)
        levels = sorted({*then.levels, *during.levels})
        return then.onto(levels), during.onto(levels)

    def rates(self, when: When) -> tuple[Rate, Rate]:
        """Of the group and its reference."""
        group, reference = self.pair or ("", "")
        return self.counts(when)[group].total, self.counts(when)[reference].total

    @cached_property
    def change(self) -> float:
        """Of the log of DI."""
        return log_di(*self.rates("during")) - log_di(*self.rates("before"))

    def explained(self, group: Rate, reference: Rate) -> float:
        """The part of the change that would be gone, had the incident's counts been these."""
        left = log_di(group, reference) - log_di(*self.rates("before"))
        return float(np.clip(1 - left / self.change, 0, 1)) if self.change else 0

    def _baseline_span(self) -> Span | None:
        incident = self.incident
        with self.store.reading() as connection:
            header = watches.baseline_header(
                connection, ledger_of(self.model), incident.baseline_version
            )
        series = decode_header(header).series if header else []
        own = [each for each in series if each[:2] == (incident.attribute, incident.group)]
        return next(((each.start, each.end) for each in own or series), None)

    def _stretch(self, before: Span, alerted: float, end: float) -> Span | None:
        """The stretch, begun before the alert, in which DI lies furthest from its usual level."""
        keys = [Key(self.attribute, group) for group in self.pair or ()]

        def read(start: float, end: float) -> Timeline:
            return Timeline.of(self.store.read(self.model, Facet.TOTAL, start, end), TOTALS)

        usual, line = read(*before).of_keys(keys).sum(1), read(alerted - 4 * WEEK, end)
        if not keys or not len(line.times) or not usual.all():
            return None
        group, reference = (Rates(x, n) for n, x in line.of_keys(keys).transpose(2, 0, 1))
        usual_group, usual_reference = (Rate(x, n) for n, x in usual.T)
        seen = self.incident.evidence.value
        fell = seen is not None and seen < (disparate_impact(usual_group, usual_reference) or 0)
        bucket = max(int(line.times.searchsorted(alerted)), 1)
        first, last = furthest_stretch(
            group, reference, (usual_group, usual_reference), bucket, fell
        )
        return float(line.times[first]), float(np.r_[line.times, end][last])
