"""Which versions of a model ran side by side, and their counts in the hours that they share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from monitor.config.durations import HOUR
from monitor.config.model import Model
from monitor.counting.counts import NO_GROUP, Facet
from monitor.signals.cube import Cube, whole_of
from monitor.signals.report import Alert, Key
from monitor.signals.sources import TOTALS, Source
from monitor.signals.windows import QUARTER
from monitor.stats.arrays import Floats, Times
from monitor.stats.rates import Rates
from monitor.stats.releases import bucket_length, shared_sums

if TYPE_CHECKING:  # the audit needs none of the daemon's state
    from monitor.signals.situation import Situation

LIVE, _SHADOWS = Source(Facet.VERSION, by_level=True), Source(Facet.SHADOW, by_level=True)


class Version(NamedTuple):
    is_shadow: bool
    name: str


@dataclass(frozen=True)
class VersionPair:
    """One attribute under two versions, in the hours that they share."""

    old: Version
    new: Version
    attribute: str
    groups: list[str]
    reference: int
    """The reference's place in `groups`."""
    began: float
    """The new version's first bucket."""
    hours: Times
    sums: Floats
    """Shaped (hour, group, term): `shared_sums` up to and with each of those hours."""
    counts: Floats
    """Shaped (2, group, hour): the new version's decisions and favourable ones, likewise."""


class Versions:
    """A model's versions, from a cube of the live ones' counts and any of the shadows'."""

    def __init__(self, model: Model, *cubes: Cube) -> None:
        self._cubes = cubes
        self.hours = np.unique(np.concatenate([cube.times // HOUR * HOUR for cube in self._cubes]))
        self.volumes: dict[Version, Floats] = {}
        """Each version's decisions in each hour."""
        for place, cube in enumerate(self._cubes):
            by_version: dict[str, list[Key]] = {}
            for key in cube.keys:
                by_version.setdefault(key.level, []).append(key)
            for name in sorted(by_version):
                keys = tuple(by_version[name])
                volume = self._by_hour(whole_of(cube.select(keys), model))
                if volume[0].any():
                    self.volumes[Version(bool(place), name)] = volume[0, 0]

    @classmethod
    def of(cls, situation: "Situation") -> "Versions":
        """Those of the last twelve weeks."""
        model = situation.model
        live = situation.cube(LIVE if model.fields.version else TOTALS, QUARTER)
        if not model.fields.version:
            keys = tuple(key._replace(level="live") for key in live.keys)
            live = Cube(live.times, keys, live.sums)
        return cls(model, live, *([situation.cube(_SHADOWS, QUARTER)] if model.shadow else []))

    @property
    def named(self) -> list[Version]:
        return [version for version in self.volumes if version.name not in NO_GROUP]

    def pairs(self, references: Mapping[str, str]) -> Iterator[VersionPair]:
        """Each version, beside the older live one that made most decisions while it ran."""
        oldest_first = sorted(self.named, key=self._age)
        live = [version for version in oldest_first if not version.is_shadow]
        volumes = np.reshape([self.volumes[one] for one in live], (len(live), len(self.hours)))
        for place, new in enumerate(oldest_first):
            ran = self.volumes[new] > 0
            beside = volumes[:place, ran].sum(1)
            if beside.any():
                old = live[beside.argmax()]
                yield from self.compared(old, new, references)

    def cube_of(self, version: Version, attribute: str, groups: list[str]) -> Cube:
        """One version's counts, with the last hours by the minute."""
        cube = self._cubes[version.is_shadow]
        keys = tuple(Key(attribute, group, version.name) for group in groups)
        return cube.select(keys)

    def _by_hour(self, cube: Cube) -> Floats:
        return cube.in_hours().on(self.hours).sums

    def _age(self, version: Version) -> tuple[bool, int, float]:
        """Sorts live versions first, then by their first hour, then the larger in that hour."""
        volume = self.volumes[version]
        first = int((volume > 0).argmax())
        return version.is_shadow, first, -volume[first]

    def compared(
        self, old: Version, new: Version, references: Mapping[str, str]
    ) -> Iterator[VersionPair]:
        """One for each attribute that has groups to compare."""
        ran = [self.hours[self.volumes[one] > 0] for one in (old, new)]
        first, last = max(hours[0] for hours in ran), min(hours[-1] for hours in ran)
        volume = self.volumes[old] + self.volumes[new]
        within = (self.hours >= first) & (self.hours <= last) & (volume > 0)
        hours = self.hours[within]
        buckets = hours // bucket_length(hours, volume[within].sum())
        has_old, has_new = (_within(buckets, self.volumes[one][within]) > 0 for one in (old, new))
        shared = has_old & has_new
        # What befalls both versions as the new one begins is not that one's doing.
        began = _first_bucket(self._cubes[new.is_shadow], new) or 0
        for attribute, reference in references.items():
            seen = {key.group for key in self._cubes[0].keys if key.attribute == attribute}
            groups = sorted(seen.difference(NO_GROUP))
            sides = (self.cube_of(one, attribute, groups) for one in (old, new))
            both = np.array(
                [self._by_hour(one.between(began, self.hours[-1] + HOUR)) for one in sides]
            )
            both = both[..., within]
            # A group that had stopped before the release could never get a verdict.
            came = both[:, 0][..., shared].any((0, 2)) | (np.array(groups) == reference)
            groups, both = list(compress(groups, came)), both[:, :, came]
            if reference in groups and len(groups) > 1:
                yield VersionPair(
                    old=old,
                    new=new,
                    attribute=attribute,
                    groups=groups,
                    reference=groups.index(reference),
                    began=began,
                    hours=hours[shared],
                    sums=_running_sums(buckets, both)[shared],
                    counts=(both[1] * has_old).cumsum(-1)[..., shared],
                )


def onset_of(pair: VersionPair, situation: "Situation") -> float:
    """The new version's first decision beside the old, to the minute where that is stored."""
    hour, source = float(pair.hours[0]), _SHADOWS if pair.new.is_shadow else LIVE
    cube = situation.counts.for_history().cube(source, hour, hour + HOUR, hour)
    return _first_bucket(cube, pair.new) or hour


def _first_bucket(cube: Cube, version: Version) -> float | None:
    decided = cube.sums[0, [key.level == version.name for key in cube.keys]].any(0)
    return float(cube.times[decided][0]) if decided.any() else None


def _within(buckets: Times, hourly: Floats) -> Floats:
    """The running sums over the last axis, which start again with each bucket."""
    running, firsts = hourly.cumsum(-1), buckets.searchsorted(buckets)
    within: Floats = running - (running - hourly)[..., firsts]
    return within


def _running_sums(buckets: Times, both: Floats) -> Floats:
    """The comparison after each hour: the buckets that are over, and the present one so far."""
    so_far = shared_of(*_within(buckets, both))
    over = so_far * np.append(np.diff(buckets) > 0, True)[:, None, None]
    running: Floats = over.cumsum(0) - over + so_far
    return running


def loss_from(
    release: Alert, alert: Alert, alerts: Sequence[Alert], situation: "Situation"
) -> float:
    """The part of an alert's DI that a version's growing share costs, at that release's level."""
    old, new, model = release.evidence.expected, release.evidence.value, situation.model
    is_of_di = alert.evidence.measure == release.evidence.measure
    if not (is_of_di and release.parts <= alert.parts and old and new is not None):
        return 0
    cube = situation.cube(LIVE, QUARTER)
    keys = tuple(key for key in cube.keys if key.level == release.evidence.detail)
    of_version = whole_of(cube.select(keys), model)

    def kept(start: float, end: float) -> float:
        decisions = situation.decisions.total(start, end)[0, 0]
        return float(1 - (1 - new / old) * of_version.total(start, end)[0, 0] / max(decisions, 1))

    accepted = [one for one in alerts if (one.subject, one.ended_as) == (alert.subject, "intended")]
    level_from = max([alert.since - model.history, *(one.level_from for one in accepted)])
    return 1 - kept(alert.since, alert.start) / max(kept(level_from, alert.since), 1e-9)


def shared_of(old: Floats, new: Floats) -> Floats:
    """`shared_sums` of two versions' counts, which are shaped (2, group, bucket)."""
    return shared_sums(Rates(old[1].T, old[0].T), Rates(new[1].T, new[0].T))
