"""What one evaluation found. Immutable, so that any thread may read it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Literal, NamedTuple

from monitor.config.model import intersect
from monitor.stats.arrays import Floats
from monitor.stats.releases import ReleaseVerdict

if TYPE_CHECKING:  # a backtest has no store
    from monitor.store.record import Entry

Severity = Literal["page", "ticket"]
Ending = Literal[
    "recovered",
    "stepped_down",
    "stepped_up",
    "unjudged",
    "fixed",
    "intended",
    "false_alarm",
    "settings",
    "deleted",
]

DI = "di"
"""The quantity that is neither a step nor a measure."""
ALL_OTHERS = "all other groups"
"""What a reference is held against."""
LABELS = ("attribute", "group", "window")


class Key(NamedTuple):
    """Whom a series is about. Without an attribute it is the whole model."""

    attribute: str
    group: str
    level: str = ""
    """The stratum or the version, for series that are split by one."""

    @property
    def parts(self) -> set[tuple[str, str]]:
        """The groups that it is about: none, one, or for an intersection several."""
        joiner = intersect("", "")
        parts = zip(self.attribute.split(joiner), self.group.split(joiner), strict=False)
        return set(parts) if self.attribute else set()


WHOLE = Key("", "")
Keys = tuple[Key, ...]


class State(StrEnum):
    """The gravest stands first."""

    OUT_OF_BAND = "out_of_band"
    STALE = "stale"
    INCONCLUSIVE = "inconclusive"
    """Past the limit, but that could be chance."""
    UNDEFINED = "undefined"
    TOO_FEW = "too_few"
    LEARNING = "learning"
    RECOVERED = "recovered"
    """Back to normal, while a longer window still holds the fault."""
    OK = "ok"
    """Judged just now, on enough data, and inside its band."""

    @property
    def rank(self) -> int:
        return list(State).index(self)


class Metric(NamedTuple):
    """A quantity that is exported as `fairmon_<name>`, with `_band_lower` and `_band_upper`."""

    name: str
    description: str
    labels: tuple[str, ...] = LABELS


DISPARATE_IMPACT = Metric("disparate_impact", "The group's favourable rate over the reference's.")
STEP_IMPACT = Metric(
    "disparate_impact_at_step", "DI of reaching this step or a better one.", (*LABELS, "step")
)
MEASURE_GAP = Metric("measure_gap", "The group's mean minus the reference's.", (*LABELS, "field"))
MEASURE_MEAN = Metric("measure_mean", "The group's mean.", (*LABELS, "field"))
MEASURE_SMD = Metric("measure_smd", "That gap in standard deviations.", (*LABELS, "field"))
GROUP_DECISIONS = Metric("group_decisions", "Decisions in the window.")
GROUP_FAVORABLE = Metric("group_favorable", "Favourable decisions in the window.")


class Labels(NamedTuple):
    """The labels of a table of values, which has a row for each key."""

    keys: Keys
    others: tuple[tuple[str, ...], ...]
    """Those of each column, such as its window."""

    def listed(self) -> list[tuple[str, ...]]:
        return [(key.attribute, key.group, *others) for key in self.keys for others in self.others]


class Reading(NamedTuple):
    """A metric's values, shaped (key, column). Only finite numbers are defined."""

    labels: Labels
    figures: Floats
    """Along a first axis the values, and then any band's lower and upper edge."""
    people: Floats | None
    """The decisions that each value tells of, for `privacy`. None if it is only their number."""
    error: Floats | None = None
    """Each value's standard error, if it is a mean or the like."""


class Verdict(NamedTuple):
    """One signal's view of one group. A signal of the whole model has no attribute or group."""

    signal: str
    attribute: str
    group: str
    state: State
    reason: str = ""
    """Why it cannot be judged, as a sentence for a person."""


class Evidence(NamedTuple):
    """The window that speaks most strongly for an alert."""

    window: float
    value: float | None
    lower: float | None
    upper: float | None
    n: float
    favorable: float | None
    reference: str | None = None
    reference_n: float | None = None
    reference_favorable: float | None = None
    measure: str = ""
    """What `value` and the band are of."""
    least_change: float = 0
    """The change that the window shows beyond doubt, as a signed fraction of what was expected."""
    expected: float | None = None
    """The middle of the band."""
    stratum: str | None = None
    """The stratum to which the change is confined, if it is."""
    detail: str | None = None
    """The measure's field, the step of an ordered outcome, or the version that is judged."""
    usual_rate: float | None = None
    usual_reference_rate: float | None = None
    """For DI, the two favourable rates before the change."""
    slow: bool = False
    """It is a move from a level that does not follow the last weeks, such as the accepted one."""
    quantity: str | None = None
    """What a version is worse in: `di`, a step, or a measure's field."""
    mean: float | None = None
    reference_mean: float | None = None
    """For a measure, the two sides of the gap."""

    @property
    def is_outside(self) -> bool:
        """A figure that is rounded may come to lie on an edge."""
        if self.value is None:
            return False
        is_low = self.lower is not None and self.value <= self.lower
        return is_low or (self.upper is not None and self.value >= self.upper)


class Chart(NamedTuple):
    """An alert's statistic in its band. None is undefined."""

    times: list[float]
    values: list[float | None]
    lower: list[float | None]
    upper: list[float | None]
    beside: list[float | None] | None = None
    """For a release, the same figure under the older version. For an outage, what is usual."""
    window: float | None = None
    """If it is not that of the alert's evidence."""


@dataclass(frozen=True)
class Alert:
    """An alert from start to end, with what it takes to reproduce it."""

    id: str
    model: str
    signal: str
    attribute: str
    group: str
    onset: float
    """When the change most likely began."""
    since: float
    """Where the window of its evidence starts."""
    start: float
    """When the decisions showed the change beyond doubt."""
    end: float | None
    evidence: Evidence
    """As it stood at `start`."""
    baseline_version: int | None
    settings_hash: str
    severity: Severity = "page"
    part_of: str | None = None
    """The id of the alert that leads its incident; None for that one itself."""
    ended_as: Ending | None = None
    planned: bool = False
    """It began during a planned change, so it is recorded and does not page."""
    follows: str | None = None
    """The id of the alert that it continues."""
    noticed: float | None = None
    """When the daemon raised it. That is long after `start` if the decisions came late."""
    chart: Chart | None = None
    """As it stood at `start`."""
    seen_until: float | None = None
    """If a person accepted its level, the time up to which decisions had arrived then."""

    @property
    def until(self) -> float | None:
        """Where its decisions end. Nobody has accepted those that were still on their way."""
        if self.end and self.seen_until and self.ended_as == "intended":
            return min(self.seen_until, self.end)
        return self.end

    @property
    def subject(self) -> tuple[str, str, str, str | None]:
        detail = self.evidence.detail
        if self.is_of_measure and self.evidence.quantity:  # a price is news beside any rate
            detail = f"{detail} {self.evidence.quantity}"
        return self.signal, self.attribute, self.group, detail

    @property
    def is_of_measure(self) -> bool:
        return self.evidence.measure == MEASURE_GAP.name

    @property
    def parts(self) -> set[tuple[str, str]]:
        return Key(self.attribute, self.group).parts

    def is_against(self, reference: str | None) -> bool:
        """Whether that group is a side of its comparison, if there is one."""
        return not self.evidence.reference or reference in (
            None,
            self.evidence.reference,
            self.group,
        )

    @property
    def level_from(self) -> float:
        """Where its level begins if it is accepted. The middle of its window is safely late."""
        return max(self.onset, self.since + self.evidence.window / 2)


@dataclass(frozen=True)
class Judgement:
    """One quantity that a group receives, under two versions."""

    quantity: str
    is_measure: bool
    """Its figures are gaps to the reference's mean. Otherwise they are DIs."""
    verdict: ReleaseVerdict
    old: float | None
    new: float | None
    change: float | None
    """The new DI over the old, or the new gap minus the old."""
    ci: tuple[float, float] | None
    """Of that change. It holds however often it is looked at."""
    needed: int | None


class Release(NamedTuple):
    """One group under a new version and under the one that runs beside it."""

    attribute: str
    group: str
    old: str
    new: str
    shadow: bool
    old_di: float | None
    new_di: float | None
    ci: tuple[float, float] | None
    """Of the new DI over the old. It holds however often it is looked at."""
    verdict: ReleaseVerdict
    needed: int | None
    """About how many more decisions of the new version would settle it."""
    quantity: str = DI
    """The one that gives the verdict."""
    quantities: Sequence[Judgement] = ()
    not_counted: Sequence[str] = ()
    """The quantities that were not yet kept by version when these ran, and so are not judged."""


class Plan(NamedTuple):
    entry: "Entry"
    start: float
    end: float
    """Alerts that begin before this are held back,"""
    limit: float
    """and none is held back after this."""


class Sight(NamedTuple):
    """The smallest loss of a group that would show, about half of the time. None if none would."""

    attribute: str
    group: str
    quantity: str
    """`di`, a step, or a measure's field."""
    is_share: bool
    """The losses are shares of its DI. Otherwise they are in the measure's units."""
    day: float | None
    week: float | None


@dataclass(frozen=True)
class ModelReport:
    model: str
    references: dict[str, str]
    """The reference group of each attribute that has one."""
    readings: dict[Metric, list[Reading]]
    verdicts: tuple[Verdict, ...]
    firing: list[Alert]
    baseline_version: int | None
    present: dict[str, Evidence] = field(default_factory=dict)
    """By id, the figures of each firing alert as they stand now."""
    charts: dict[str, Chart] = field(default_factory=dict)
    """By id, the chart until now of each firing alert about a release."""
    missed: list[Alert] = field(default_factory=list)
    """Alerts that were over before their decisions arrived. They notify for an hour."""
    releases: list[Release] = field(default_factory=list)
    plans: list[Plan] = field(default_factory=list)
    """Those that hold now, or are still to come."""
    sights: list[Sight] = field(default_factory=list)
    last_decision: float | None = None
    stopped: str = ""
    """If its decisions have stopped, a sentence that says when."""
    is_replaying: bool = False
    """Its history is still being judged, so another evaluation is due at once."""
    failure: str | None = None
    """Why this model could not be evaluated. Its states are then all stale."""


@dataclass(frozen=True)
class Report:
    time: float
    """The event time that the windows end at."""
    models: list[ModelReport]
