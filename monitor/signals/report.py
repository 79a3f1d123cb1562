"""What one evaluation found. Immutable, so that any thread may read it."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple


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
    labels: tuple[str, ...] = ("attribute", "group", "window")


DISPARATE_IMPACT = Measure("disparate_impact", "The group's favourable rate over the reference's.")
GROUP_DECISIONS = Measure("group_decisions", "Decisions in the window.")
GROUP_FAVORABLE = Measure("group_favorable", "Favourable decisions in the window.")


class Reading(NamedTuple):
    """One value of a measure. Whatever is undefined is None."""

    labels: tuple[str, ...]
    value: float | None
    lower: float | None = None
    upper: float | None = None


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
    favorable: float
    reference: str | None = None
    reference_n: float | None = None
    reference_favorable: float | None = None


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


@dataclass(frozen=True)
class ModelReport:
    model: str
    references: dict[str, str]
    """The reference group of each attribute that has one."""
    readings: dict[Measure, list[Reading]]
    verdicts: list[Verdict]
    firing: list[Incident]
    baseline_version: int | None


@dataclass(frozen=True)
class Report:
    time: float
    """The event time that the windows end at."""
    models: list[ModelReport]
