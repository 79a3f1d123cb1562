"""A quantity that is held against a band: what it is, and how it is shown."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Literal

import numpy as np

from monitor.config.durations import HOUR, WEEK
from monitor.config.model import Model
from monitor.counting.counts import NO_GROUP
from monitor.signals import privacy
from monitor.signals.facets import Source
from monitor.signals.findings import Breach
from monitor.signals.report import (
    Alert,
    Chart,
    Evidence,
    Key,
    Keys,
    Metric,
    Severity,
    State,
)
from monitor.signals.situation import Schedule, Situation
from monitor.signals.state import Acceptance
from monitor.signals.timeline import Timeline
from monitor.signals.windows import Contrast, Past, Windows, ladder
from monitor.stats.arrays import Bools, Floats
from monitor.stats.families import Family

MISSED = 20
"""A group or a version has stopped when so many of its decisions are missing."""
_NO_PAST = Past()


@dataclass(frozen=True)
class Statistic:
    """Subclasses say how a facet's counts become a family's sums, and how the value is shown."""

    metric: Metric
    source: Source
    family: Family
    budget: float
    """Its false alerts a year."""
    signal: str = ""
    """The table fills it in."""
    rises: float = 0.5
    """The share of those that is spent on rises."""
    min_change: float = 0
    """In the family's unit."""
    severity: Severity = "ticket"
    against: Literal["recent", "accepted"] | float = "accepted"
    """The level of the last weeks, the frozen one, or a fixed value."""
    level_length: float = 8 * WEEK
    shortest: float = HOUR
    longest: float = 2 * WEEK
    judged_every: float = 0
    """It is judged only at multiples of this."""
    fewest: float = 0
    """The decisions that a window needs, for a score that is only normal with many."""
    lag: float = 0
    """How long before a look its windows end."""
    detail: str | None = None
    labels: tuple[str, ...] = ()
    """The values of its metric's labels after `window`."""
    exported: bool = True
    learned_as: str | None = None
    """The statistic whose series it shares, and so its entry in the baseline."""
    steps_down: bool = False
    """Its page becomes a ticket after a week, however strong the evidence."""
    large: float = math.inf
    """A fall of this much is a page, even where the statistic's alerts are tickets."""
    has_states: bool = True
    """Its series have states of their own, and not only alerts."""
    slow: bool = False
    """It is the twin of another statistic, with the same series and a level that moves less."""
    yields_to: tuple[str, ...] = ()
    """Signals whose alert about the same group says it already."""
    disturbed_by: tuple[str, ...] = ()
    """Signals whose alerts about other groups move it too. Its noise is learned without those."""
    is_of_counts: ClassVar[bool] = False
    """It says only how many decisions there were, and nothing of what people got."""

    @cached_property
    def name(self) -> str:
        """Its entry in the baseline. A slow twin shares it."""
        name = "/".join([self.learned_as or self.metric.name, *self.labels])
        return f"{name}/strata" if self.source.by_level else name

    @cached_property
    def sides(self) -> list[int]:
        """Those that raise alerts: 0 for a fall, and 1 for a rise."""
        return [side for side, share in enumerate((1 - self.rises, self.rises)) if share]

    def lengths(self, schedule: Schedule) -> Floats:
        """Of its windows, in order: those that decide, and those that are exported."""
        exported = schedule.exported if self.exported else ()
        return ladder(max(self.shortest, schedule.step), self.longest, exported)

    @property
    def heeds(self) -> tuple[str, ...]:
        return self.signal, *self.yields_to

    def series(self, line: Timeline, situation: Situation) -> Timeline:
        """Turns its source's timeline into one of its family's terms."""
        raise NotImplementedError

    def reference(self, key: Key, references: Mapping[str, str]) -> str | None:
        """The group that this series is compared with, if it is."""
        return None

    def alerts_for(self, key: Key) -> bool:
        return True

    def shown(self, values: Floats, comparison: Contrast) -> Floats:
        """The family's values as people see them. It must keep their order."""
        return values

    def least_changes(self, comparison: Contrast) -> tuple[Floats, Floats]:
        """The values between which a change is too small to tell anybody of."""
        expected = comparison.expected
        change = self.min_change * self.family.unit(expected, comparison.level.sums)
        return expected - change, expected + change

    def excused(
        self, comparison: Contrast, windows: Windows, situation: Situation
    ) -> Floats | None:
        """The value to which others' gains would bring it, without any loss of its own."""
        return None

    def exported_figures(self, shown: Floats, situation: Situation) -> Floats:
        """The exported value and edges, from those of its last look and their middle."""
        return shown[:3]

    def evidence_counts(self, sums: Floats) -> dict[str, Any]:
        """The counts of one window, as an alert's evidence gives them."""
        return {"n": float(sums[0])}

    def worded(self, breach: Breach, sums: Floats, usual: Floats) -> Breach:
        """A breach as it is told, given its window's sums and its level's."""
        return breach

    def evidence_for(self, alert: Alert, evidence: Evidence) -> Evidence:
        """Its series' evidence, from the side that the alert is told from."""
        return evidence

    def fell(self, alert: Alert, references: Mapping[str, str]) -> bool:
        """Whether its series fell, and not rose, to raise the alert."""
        return alert.evidence.least_change < 0

    def decisions(self, sums: Floats) -> Floats:
        """The decisions that count towards `min_sample`."""
        return sums[0, ...]

    def people(self, sums: Floats) -> Floats:
        """The decisions that a series is about, by which the budget is shared."""
        return sums[0, ...]

    def can_judge(self, comparison: Contrast, model: Model) -> Bools:
        """A window needs some decisions, and a level that is not much less certain than itself."""
        level, size = comparison.level, comparison.size
        enough: Bools = (size > self.fewest) & (size <= 2 * level.size)
        enough &= level.sums[0] >= model.min_sample
        if not self.is_of_counts:  # an alert needs a figure and a level that may be shown
            enough &= ~privacy.are_few(
                np.minimum(*map(self.decisions, (comparison.sums, level.sums)))
            )
        return enough & np.isfinite(comparison.scores)

    def unjudged(self, sums: Floats, usual: Floats) -> list[tuple[Bools, State, str]]:
        """Which series cannot be judged at the last look for reasons of its own, and why."""
        return []

    def key_of(self, alert: Alert, references: Mapping[str, str]) -> Key:
        """The series that raised one of its alerts."""
        return Key(alert.attribute, alert.group, alert.evidence.stratum or "")

    def raised(self, alert: Alert) -> bool:
        evidence = alert.evidence
        facts = alert.signal, evidence.detail, bool(evidence.stratum), evidence.slow
        mine = self.signal, self.detail, self.source.by_level, self.slow
        return facts == mine and evidence.measure == self.measure

    @property
    def measure(self) -> str:
        return self.metric.name

    def concerns(self, alert: Alert, key: Key, references: Mapping[str, str]) -> bool:
        """Whether the alert is about this series, or about its reference."""
        return (
            alert.signal in self.heeds
            and alert.attribute == key.attribute
            and alert.group in (key.group, self.reference(key, references))
            and alert.evidence.detail in (None, self.detail)
            and (alert.evidence.stratum in (None, key.level) or not key.level)
        )


@dataclass(frozen=True)
class Compared(Statistic):
    """Each group beside its attribute's reference."""

    def terms(self, sums: Floats) -> Floats:
        """Turns its source's terms into those of one group."""
        return sums

    def series(self, line: Timeline, situation: Situation) -> Timeline:
        keys, references = beside_references(line.keys, situation)
        line = Timeline(line.times, line.keys, self.terms(line.sums))
        return Timeline(line.times, keys, line.stacked(keys, references))

    def reference(self, key: Key, references: Mapping[str, str]) -> str | None:
        return references.get(key.attribute)

    def alerts_for(self, key: Key) -> bool:
        return key.group not in NO_GROUP

    def turned(self, evidence: Evidence, group: str | None) -> Evidence:
        """The same evidence from the reference's side, which is then held against the group."""
        raise NotImplementedError

    def of_reference(self, breach: Breach, turn: Callable[[float | None], float | None]) -> Breach:
        """The breach as the reference's own. `turn` gives a figure from its side."""
        if chart := breach.chart:
            values, upper, lower = (list(map(turn, line)) for line in chart[1:4])
            chart = Chart(chart.times, values, lower, upper)
        key = breach.key._replace(group=breach.evidence.reference or "")
        evidence = self.turned(breach.evidence, breach.key.group)
        return breach._replace(key=key, evidence=evidence, chart=chart)

    def key_of(self, alert: Alert, references: Mapping[str, str]) -> Key:
        key = super().key_of(alert, references)
        is_turned = alert.group == self.reference(key, references)
        return key._replace(group=alert.evidence.reference or "") if is_turned else key

    def evidence_for(self, alert: Alert, evidence: Evidence) -> Evidence:
        is_turned = alert.group == evidence.reference
        return self.turned(evidence, alert.evidence.reference) if is_turned else evidence

    def fell(self, alert: Alert, references: Mapping[str, str]) -> bool:
        is_turned = self.key_of(alert, references).group != alert.group
        return super().fell(alert, references) != is_turned

    def decisions(self, sums: Floats) -> Floats:
        fewer: Floats = np.minimum(sums[0], sums[len(sums) // 2])
        return fewer

    def unjudged(self, sums: Floats, usual: Floats) -> list[tuple[Bools, State, str]]:
        other = len(sums) // 2
        n, other_n = sums[0], sums[other]
        odds = np.where(usual[0] > 0, usual[0] / usual[other], n[:, -1:] / other_n[:, -1:])
        stopped = ((n == 0) & (other_n * odds >= MISSED)).any(1)
        other_stopped = ((other_n == 0) & (n / odds >= MISSED)).any(1)
        return [
            (n[:, -1] <= 0, State.UNDEFINED, "The group has no decisions."),
            (other_n[:, -1] <= 0, State.UNDEFINED, "Its reference, {reference}, has no decisions."),
            (stopped, State.STALE, "The group's decisions have stopped, while others go on."),
            (other_stopped, State.STALE, "Its reference, {reference}, has stopped coming."),
        ]


def beside_references(keys: Keys, situation: Situation) -> tuple[Keys, Keys]:
    """The groups that are not their attribute's reference, and for each that reference."""
    return _beside(keys, tuple(situation.references.items()))


@lru_cache(maxsize=4096)
def _beside(keys: Keys, references: tuple[tuple[str, str], ...]) -> tuple[Keys, Keys]:
    named = dict(references)
    groups = tuple(key for key in keys if key.attribute and key.group != named.get(key.attribute))
    return groups, tuple(key._replace(group=named.get(key.attribute, "\0")) for key in groups)


def alerts_about(
    statistic: Statistic, keys: Keys, situation: Situation, alerts: Sequence[Alert]
) -> list[list[Alert]]:
    """For each series, the alerts about it or about its reference."""
    heeded = [alert for alert in alerts if alert.signal in statistic.heeds]
    if not heeded:
        return [heeded] * len(keys)
    return [
        [alert for alert in heeded if statistic.concerns(alert, key, situation.references)]
        for key in keys
    ]


def past_of(alerts: Sequence[Alert], lag: float, acceptances: Sequence[Acceptance]) -> Past:
    """A series' faults, and the times from which it has had a new level."""
    if not (alerts or acceptances):
        return _NO_PAST
    last = acceptances[-1] if acceptances else Acceptance(0, None, 0, "")
    faults = [(last.end, last.time)] if last.end else []
    restarts = [accepted.start for accepted in acceptances if accepted.start <= last.start]
    for alert in alerts:
        has_settled = alert.end and not alert.ended_as  # as earlier releases ended a lower volume
        if alert.ended_as == "intended" or has_settled:
            if last.time < (alert.end or 0):
                restarts.append(alert.level_from)
        elif alert.ended_as != "false_alarm":
            faults.append((alert.since, (alert.end or math.inf) - lag))
    return Past(tuple(faults), tuple(sorted(restarts)))
