"""A quantity that is held against a band: what it is, how it is watched, and how it is shown."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

from monitor.config.durations import HOUR, WEEK
from monitor.counting.counts import NO_GROUP
from monitor.signals.cube import Cube, Source
from monitor.signals.report import Alert, Chart, Evidence, Key, Keys, Metric, Severity
from monitor.signals.rules import Breach, Schedule, Situation
from monitor.signals.state import Acceptance
from monitor.signals.windows import Contrast, Past, Windows, ladder
from monitor.stats.arrays import Floats
from monitor.stats.families import RATIO, Family

_NO_PAST = Past()
References = Mapping[str, str]


def beside_reference(cube: Cube, situation: Situation) -> Cube:
    """Each group's terms, and then those of its attribute's reference."""
    groups, references = _pairs(cube.keys, tuple(situation.references.items()))
    return Cube(cube.times, groups, cube.stacked(groups, references))


@lru_cache(maxsize=4096)
def _pairs(keys: Keys, references: tuple[tuple[str, str], ...]) -> tuple[Keys, Keys]:
    named = dict(references)
    groups = tuple(key for key in keys if key.attribute and key.group != named.get(key.attribute))
    return groups, tuple(key._replace(group=named.get(key.attribute, "\0")) for key in groups)


@dataclass(frozen=True, eq=False)
class Statistic:
    """Plain data, and the few functions of `quantities` in which statistics differ."""

    # What it is
    metric: Metric
    source: Source
    family: Family
    budget: float
    """Its false alerts a year."""
    signal: str = ""
    """The table fills it in."""
    buckets: Callable[[Cube, Situation], Cube] | None = None
    """Makes the buckets that are summed, where they are not its source's own."""
    terms: Callable[[Floats], Floats] | None = None
    """Turns a key's sums into its family's terms."""
    layout: Callable[[Cube, Situation], Cube] | None = None
    """Turns keys into series. Like `terms` it only adds, since it is given running sums too."""
    is_of_counts: bool = False
    """It says only how many decisions there were, and nothing of what people got."""
    learned_as: str | None = None
    """The statistic whose series it shares, and so its entry in the baseline."""

    # Its windows, and their level
    against: Literal["recent", "accepted"] | float = "accepted"
    """The level of the last weeks, the frozen one, or a fixed value."""
    level_length: float = 8 * WEEK
    shortest: float = HOUR
    longest: float = 2 * WEEK
    judged_every: float = 0
    """It is judged only at multiples of this."""
    lag: float = 0
    """How long before a look its windows end."""
    fewest: float = 0
    """The decisions that a window needs, for a score that is only normal with many."""
    slow: bool = False
    """It is the twin of another statistic, with the same series and a level that moves less."""
    disturbed_by: tuple[str, ...] = ()
    """Signals whose alerts about other groups move it too. Its noise is learned without those."""

    # What raises an alert
    severity: Severity = "ticket"
    watches: Literal["known", "unknown", "all"] = "known"
    """The groups that it raises alerts for."""
    rises: float = 0.5
    """The share of its budget that is spent on rises."""
    min_change: float = 0
    """In the family's unit."""
    min_rise: tuple[float, float] = (0, 0)
    """A proportion's rise must also reach this share, and so many decisions."""
    must_double: bool = False
    """A proportion's odds must have halved or doubled."""
    excused: Callable[["Statistic", Contrast, Windows, Situation], Floats | None] | None = None
    """Gives the value to which others' gains would bring it, without any loss of its own."""
    large: float = math.inf
    """A fall of this much is a page, even where the statistic's alerts are tickets."""
    steps_down: bool = False
    """It has seasons: its page becomes a ticket after a week, and the next begins as one."""
    yields_to: tuple[str, ...] = ()
    """Signals whose alert about the same group says it already."""

    # How it is shown
    shown: Callable[[Floats, Family, Contrast], Floats] | None = None
    """Turns the family's values into those that people see. It must keep their order."""
    told: Callable[["Statistic", Breach, Floats, Floats], Breach] | None = None
    """Names the group that lost, given the sums of a breach's window and of its level."""
    counts: tuple[str, ...] = ("n",)
    """What an alert's evidence calls each term, if it gives that."""
    measure_name: str | None = None
    """What an alert's evidence calls it, if not as its metric is called."""
    detail: str | None = None
    quantity: str | None = None
    """What people receive, if the pages say how small a loss of it would show."""
    labels: tuple[str, ...] = ()
    """The values of its metric's labels after `window`."""
    exported: bool = True
    has_states: bool = True
    """Its series have states of their own, and not only alerts."""

    @cached_property
    def name(self) -> str:
        """Its entry in the baseline. A slow twin shares it."""
        name = "/".join([self.learned_as or self.metric.name, *self.labels])
        return f"{name}/strata" if self.source.by_level else name

    @cached_property
    def kind(self) -> object:
        """Those of one kind are judged together. Strata stand apart, since they may be many."""
        return self.family, self.lag, self.judged_every, self.source.by_level

    @property
    def measure(self) -> str:
        return self.measure_name or self.metric.name

    @property
    def heeds(self) -> tuple[str, ...]:
        return self.signal, *self.yields_to

    def lengths(self, schedule: Schedule) -> Floats:
        """Of its windows, in order: those that decide, and those that are exported."""
        exported = schedule.exported if self.exported else ()
        return ladder(max(self.shortest, schedule.step), self.longest, exported)

    def series(self, cube: Cube, situation: Situation) -> Cube:
        """Turns a cube of its buckets into one of its family's terms."""
        cube = cube.with_sums(self.terms(cube.sums)) if self.terms else cube
        return self.layout(cube, situation) if self.layout else cube

    def alerts_for(self, key: Key) -> bool:
        return self.watches in ("all", "unknown" if key.group in NO_GROUP else "known")

    def reference(self, key: Key, references: References) -> str | None:
        """The group that this series is compared with, if it is."""
        return references.get(key.attribute) if self.layout is beside_reference else None

    def raised(self, alert: Alert) -> bool:
        evidence = alert.evidence
        facts = alert.signal, evidence.detail, bool(evidence.stratum), evidence.slow
        mine = self.signal, self.detail, self.source.by_level, self.slow
        return facts == mine and evidence.measure == self.measure

    def concerns(self, alert: Alert, key: Key, references: References) -> bool:
        """Whether the alert is about this series, or about its reference."""
        return (
            alert.signal in self.heeds
            and alert.attribute == key.attribute
            and alert.group in (key.group, self.reference(key, references))
            and alert.evidence.detail in (None, self.detail)
            and (alert.evidence.stratum in (None, key.level) or not key.level)
        )

    def key_of(self, alert: Alert, references: References) -> Key:
        """The series that raised one of its alerts. One about the reference is told from there."""
        key = Key(alert.attribute, alert.group, alert.evidence.stratum or "")
        is_turned = alert.group == self.reference(key, references)
        return key._replace(group=alert.evidence.reference or "") if is_turned else key

    def side_of(self, alert: Alert, references: References) -> int:
        """-1 if its series fell to raise the alert, and 1 if it rose."""
        side = -1 if alert.evidence.least_change < 0 else 1
        return side if self.key_of(alert, references).group == alert.group else -side

    @property
    def harmful_side(self) -> int:
        return 1 if self.rises > 1 / 2 else -1

    def of_reference(self, breach: Breach) -> Breach:
        """The breach as the reference's own."""
        key = breach.key._replace(group=breach.evidence.reference or "")
        evidence = self.turned(breach.evidence, breach.key.group)
        chart = breach.chart and self.turned_chart(breach.chart)
        return breach._replace(key=key, evidence=evidence, chart=chart)

    def turned_chart(self, chart: Chart) -> Chart:
        values, upper, lower = (list(map(self._opposite, line)) for line in chart[1:4])
        return chart._replace(values=values, lower=lower, upper=upper)

    def turned(self, evidence: Evidence, group: str | None) -> Evidence:
        """The same evidence from the reference's side, which is then held against the group."""
        change = -evidence.least_change
        if self.family is RATIO:
            change = 1 / max(1 + evidence.least_change, 1e-9) - 1
        return evidence._replace(
            value=0 if evidence.reference_favorable == 0 else self._opposite(evidence.value),
            lower=self._opposite(evidence.upper),
            upper=self._opposite(evidence.lower),
            expected=self._opposite(evidence.expected),
            reference=group,
            n=evidence.reference_n or 0,
            favorable=evidence.reference_favorable,
            reference_n=evidence.n,
            reference_favorable=evidence.favorable,
            usual_rate=evidence.usual_reference_rate,
            usual_reference_rate=evidence.usual_rate,
            mean=evidence.reference_mean,
            reference_mean=evidence.mean,
            least_change=change,
        )

    def _opposite(self, figure: float | None) -> float | None:
        if self.family is RATIO:
            return 1 / figure if figure else None
        return figure and -figure


def alerts_about(
    statistic: Statistic, keys: Keys, situation: Situation, alerts: Sequence[Alert]
) -> list[list[Alert]]:
    """For each series, the alerts about it or about its reference."""
    heeded = [alert for alert in alerts if alert.signal in statistic.heeds]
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
