"""What a rule finds. Rules read the alerts so far, but only `follow` starts or ends one."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple, Protocol

import numpy as np

from monitor.config.durations import DAY
from monitor.counting.counts import NO_GROUP
from monitor.signals.cube import Cube
from monitor.signals.report import (
    Alert,
    Chart,
    Evidence,
    Key,
    Metric,
    Reading,
    Release,
    Severity,
    Sight,
    Verdict,
)
from monitor.signals.situation import Situation
from monitor.stats import tuning
from monitor.stats.arrays import Floats, Times


class Breach(NamedTuple):
    """A subject is surely outside what is expected of it."""

    signal: str
    key: Key
    time: float
    evidence: Evidence
    since: float
    """Where the window of its evidence starts."""
    onset: float
    """When the change most likely began."""
    severity: Severity = "page"
    chart: Chart | None = None


class Status(Enum):
    UNWATCHED = auto()
    """It was a gap to another reference, and the present one shows none."""
    ACCEPTED = auto()
    """It is inside the band of a period that a person has accepted."""
    CLEAR = auto()
    """It is surely back, or its evidence was weak and it is halfway back."""
    LINGERS = auto()
    """It is still out after a week, but too weakly or too plainly to wake anybody."""
    UNKNOWN = auto()
    """It has had no decisions for weeks."""
    VOID = auto()
    """The decisions that showed it were deleted, and those that there are now do not."""


class Outlook(NamedTuple):
    """What has become of an alert's subject."""

    alert: str
    time: float
    status: Status


Finding = Breach | Outlook


@dataclass
class Observation:
    """What a rule shows at the last look."""

    verdicts: list[Verdict] = field(default_factory=list)
    readings: list[tuple[Metric, Reading]] = field(default_factory=list)
    present: dict[str, Evidence] = field(default_factory=dict)
    """By id, the figures of each firing alert."""
    charts: dict[str, Chart] = field(default_factory=dict)
    releases: list[Release] = field(default_factory=list)
    sights: list[Sight] = field(default_factory=list)


class Check(Protocol):
    """A rule in one situation, given the alerts so far."""

    def findings(self) -> list[Finding]:
        """The earliest ones. It may give later ones too, which are not kept."""

    def observe(self) -> Observation: ...


class Rule(Protocol):
    @property
    def signals(self) -> tuple[str, ...]: ...

    @property
    def heeds(self) -> tuple[str, ...]:
        """The signals whose alerts its checks depend on, its own included."""

    def watches(self, alert: Alert) -> bool:
        """Whether the alert is about a figure of this rule's."""

    def check(self, situation: Situation, alerts: Sequence[Alert], looks: Floats) -> Check:
        """It finds things only at `looks`: those of the situation that are still to judge."""


def absence(
    alert: Alert, situation: Situation, decided: Iterable[Times], looks: Floats
) -> Iterator[Outlook]:
    """`decided` has the buckets with decisions, for each side of the alert's comparison."""
    baseline, longest = situation.state.baseline, float(tuning.UNJUDGED_AFTER)
    if baseline and baseline.traffic.longest_pause < math.inf:  # batches that come seldom
        longest = max(longest, baseline.traffic.longest_pause)
    stopped, back = situation.state.progress.downtime
    looks = looks[(looks >= alert.start + longest) & ((looks <= stopped) | (looks >= back + DAY))]
    is_absent = np.zeros(len(looks), bool)
    for times in decided if len(looks) else ():
        is_absent |= times.searchsorted(looks - longest) == times.searchsorted(looks)
    if is_absent.any():
        yield Outlook(alert.id, float(looks[is_absent.argmax()]), Status.UNKNOWN)


def decided_sides(alert: Alert, cube: Cube) -> Iterator[Times]:
    """When the alert's group had decisions, and when any other of its attribute did."""
    known = [key.attribute == alert.attribute and key.group not in NO_GROUP for key in cube.keys]
    own = np.array([key.group == alert.group for key in cube.keys], bool)
    for side in (own, ~own):
        yield cube.times[cube.sums[:, side & np.array(known, bool)].any((0, 1))]
