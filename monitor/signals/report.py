"""What one evaluation found. Immutable, so that any thread may read it."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from monitor.signals.series.keys import Keys
from monitor.stats.arrays import Floats

PAGING = ("di_drift", "sample_size", "no_data")
"""The signals that page under the shipped rules. The others open tickets."""

LABELS = ("attribute", "group", "window")


class State(StrEnum):
    OK = "ok"
    OUT_OF_BAND = "out_of_band"
    LEARNING = "learning"
    TOO_FEW = "too_few"
    UNDEFINED = "undefined"
    STALE = "stale"


class Measure(NamedTuple):
    """A quantity that is exported as `fairmon_<name>`, with `_band_lower` and `_band_upper`."""

    name: str
    description: str
    labels: tuple[str, ...] = LABELS


DISPARATE_IMPACT = Measure("disparate_impact", "The group's favourable rate over the reference's.")
GROUP_DECISIONS = Measure("group_decisions", "Decisions in the window.")
GROUP_FAVORABLE = Measure("group_favorable", "Favourable decisions in the window.")


class Labels(NamedTuple):
    """Those of a run of values: each key in turn, for each of the `others` in turn."""

    keys: Keys
    others: tuple[tuple[str, ...], ...]

    def listed(self) -> list[tuple[str, ...]]:
        return [(*key, *others) for others in self.others for key in self.keys]


class Series(NamedTuple):
    """Values of a measure. Only finite numbers are defined."""

    labels: Labels
    values: Floats
    band: Callable[[], Floats] | None = None
    """Gives the lower edges and the upper."""

    def by_labels(self) -> dict[tuple[str, ...], tuple[float, float, float]]:
        """Each value, with the lower and the upper edge of its band."""
        edges = self.band() if self.band else np.full((2, len(self.values)), np.nan)
        numbers = zip(self.values.tolist(), *edges.tolist(), strict=True)
        return dict(zip(self.labels.listed(), numbers, strict=True))


class Verdict(NamedTuple):
    """One signal's view of one group. A signal of the whole model has no attribute or group."""

    signal: str
    attribute: str
    group: str
    state: State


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


@dataclass(frozen=True)
class Incident:
    """An alert from start to end, with what it takes to reproduce it."""

    id: str
    model: str
    signal: str
    attribute: str
    group: str
    start: float
    end: float | None
    evidence: Evidence
    """As it stood at `start`."""
    baseline_version: int | None
    settings_hash: str
    settled: bool = False
    """It ended by a recovery or an acceptance, so what led to it raises no other alert."""


@dataclass(frozen=True)
class ModelReport:
    model: str
    references: dict[str, str]
    """The reference group of each attribute that has one."""
    readings: dict[Measure, list[Series]]
    verdicts: tuple[Verdict, ...]
    firing: list[Incident]
    baseline_version: int | None


@dataclass(frozen=True)
class Report:
    time: float
    """The event time that the windows end at."""
    models: list[ModelReport]
