"""What is known of a model beyond its counts: its baseline, alerts, plans and progress."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import TYPE_CHECKING, NamedTuple

from monitor.config.durations import DAY, HOUR, Span
from monitor.signals.report import Alert, Keys, Plan
from monitor.stats.arrays import Bools, Floats
from monitor.stats.bands import Noise

if TYPE_CHECKING:  # a backtest has no store
    from monitor.store.record import Entry

LONGEST_PLAN = 31 * DAY


class Acceptance(NamedTuple):
    """A period that a person took as the model's normal."""

    start: float
    end: float | None
    time: float
    reason: str

    @property
    def judged_from(self) -> float:
        """A period that is over is held against the present at once: the last day is judged."""
        return self.time - DAY * bool(self.end)

    def covers(self, alert: Alert) -> bool:
        """Not if the alert came after most of a period that is over."""
        is_over = self.end and self.end < self.time - HOUR
        return not is_over or 2 * alert.level_from <= self.start + (self.end or 0)


@dataclass(frozen=True, eq=False)
class Learned:
    """What history says of one statistic. Arrays have an entry for each key."""

    time: float
    keys: Keys
    effects: Floats
    """What each slot of the week adds to the value: a kind of day's, then a part of the day's."""
    noise: Noise
    recent: Floats
    """The sums of the latest healthy weeks. They serve when there are none nearer."""
    recent_end: Floats
    accepted: Floats
    """The sums of the accepted period."""
    accepted_start: Floats
    accepted_end: Floats
    frozen: Bools
    """Whether the accepted period is over."""
    meanings: tuple[str, ...]
    """The settings under which each key's accepted sums hold."""


class Traffic(NamedTuple):
    """When a model's decisions come."""

    rhythm: Floats
    """The usual number in each of 24 hours: of Monday to Sunday, a holiday, and the mean day."""
    spacing: float = 1
    """The usual hours from one hour with decisions to the next: 24 for a nightly batch."""
    silence: float = math.inf
    """How many expected decisions must fail to come for an outage."""
    longest_pause: float = math.inf
    """For traffic that comes less often than weekly, the seconds of silence that are one too."""


class Deciles(NamedTuple):
    """The scores of the accepted period, for PSI."""

    edges: Floats
    keys: Keys
    counts: Floats
    """Shaped (key, decile)."""


@dataclass(frozen=True, eq=False)
class Baseline:
    """All that was learned of a model at one time."""

    version: int
    time: float
    """It was learned from the decisions before this."""
    settings_hash: str
    references: dict[str, str]
    traffic: Traffic
    fences: dict[str, tuple[float, float]]
    """By facet, the range outside which a number is absurd."""
    deciles: Deciles | None
    statistics: dict[str, Learned]


@dataclass(frozen=True)
class Progress:
    """How far a model has been watched."""

    origin: float | None = None
    """When its accepted period began, unless a person has accepted another."""
    judged_until: float | None = None
    counts_revision: int = 0
    """The store's revision then."""
    pins: dict[str, str] = field(default_factory=dict)
    """By an attribute's stored name, the reference where the settings name none."""
    pinned_at: float = 0
    last_version: int = 0
    watching_since: float | None = None
    """The daemon's first evaluation. What ended a day before is history, and notifies nobody."""
    loaded: float | None = None
    """The decisions from before that, when they were last replayed. None while a replay is due."""
    replayed_at: float = 0
    """What that replay found, and had ended, notifies nobody either."""
    settings_since: float = 0
    """When its settings last changed."""
    last_decision: float | None = None
    delays: tuple[tuple[float, float], ...] = ()
    """For each of the last days, the longest silence that late decisions then filled."""
    judged: tuple[Span, ...] = ()
    """The stretches in which any group was judged."""
    downtime: Span = 0, 0
    """The last stretch in which no daemon ran. Its decisions may still be on their way."""

    @property
    def delay(self) -> float:
        """How late decisions usually come."""
        return median(delay for _, delay in self.delays) if self.delays else 0


@dataclass(frozen=True)
class ModelState:
    """What one evaluation hands on to the next."""

    progress: Progress = field(default_factory=Progress)
    baseline: Baseline | None = None
    alerts: tuple[Alert, ...] = ()
    acceptances: tuple[Acceptance, ...] = ()
    plans: tuple[Plan, ...] = ()
    deletions: tuple[tuple[float, float, float], ...] = ()
    """The start and end of each period that was deleted, and when that was."""


def holds_back(plan: Plan, alert: Alert, time: float) -> bool:
    entry = plan.entry
    is_covered = entry.signal in (None, alert.signal) and (
        entry.group is None or (entry.attribute, entry.group) in alert.parts
    )
    # It needs time to recover too.
    until = min(plan.end + max(alert.evidence.window, HOUR), plan.limit)
    return is_covered and plan.start <= time < until and alert.since < plan.end


def plans_among(entries: Sequence["Entry"]) -> tuple[Plan, ...]:
    """One that was recorded for longer than a plan may last is cut short."""
    cancelled = {entry.plan: entry.time for entry in reversed(entries) if entry.action == "cancel"}
    plans = []
    for entry in entries:
        if entry.action == "plan":
            start = entry.start or 0
            limit = min(start + LONGEST_PLAN, cancelled.get(entry.id, float("inf")))
            plans.append(Plan(entry, start, min(entry.end or limit, limit), limit))
    return tuple(plans)
