"""Which versions of a model ran side by side, and their counts in the hours that they share."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from monitor.counting.counts import NO_GROUP, Facet
from monitor.signals.facets import TOTALS, Source
from monitor.signals.report import Key
from monitor.signals.situation import Situation
from monitor.signals.timeline import Timeline, whole_of
from monitor.signals.windows import QUARTER
from monitor.stats.arrays import Bools, Floats, Times
from monitor.stats.rates import Rates
from monitor.stats.releases import shared_sums

_LIVE, _SHADOWS = Source(Facet.VERSION, by_level=True), Source(Facet.SHADOW, by_level=True)


class Version(NamedTuple):
    is_shadow: bool
    name: str


@dataclass(frozen=True)
class VersionPair:
    """One attribute under two versions, in the hours that they share."""

    old: str
    new: Version
    attribute: str
    groups: list[str]
    reference: int
    """The reference's place in `groups`."""
    hours: Times
    sums: Floats
    """Shaped (hour, group, term): `shared_sums` up to and with each of those hours."""
    counts: Floats
    """Shaped (2, group, hour): the new version's decisions and favourable ones, likewise."""


class Versions:
    """A model's versions over the last twelve weeks, by the hour."""

    def __init__(self, situation: Situation) -> None:
        model, self._references = situation.model, situation.references
        live = situation.timeline(_LIVE if model.fields.version else TOTALS, QUARTER).in_hours()
        if not model.fields.version:
            live = replace(live, keys=tuple(key._replace(level="live") for key in live.keys))
        shadows = live
        if model.shadow:
            shadows = situation.timeline(_SHADOWS, QUARTER).in_hours()
            hours = np.union1d(live.times, shadows.times)
            live, shadows = live.on(hours), shadows.on(hours)
        self.hours, self._live, self._shadows = live.times, live, shadows
        self.volumes: dict[Version, Floats] = {}
        """Each version's decisions in each hour."""
        for is_shadow in (False, True) if model.shadow else (False,):
            line = shadows if is_shadow else live
            for name in sorted({key.level for key in line.keys}.difference(NO_GROUP)):
                keys = tuple(key for key in line.keys if key.level == name)
                volume = whole_of(Timeline(line.times, keys, line.of(keys)), model).sums[0, 0]
                if volume.any():
                    self.volumes[Version(is_shadow, name)] = volume

    def pairs(self) -> Iterator[VersionPair]:
        """Each version, beside the older live one that made most decisions while it ran."""
        for new, volume in self.volumes.items():
            ran = volume > 0
            beside = {
                old: decisions[ran].sum()
                for old, decisions in self.volumes.items()
                if not old.is_shadow and self._age(old) < self._age(new)
            }
            if any(decisions > 0 for decisions in beside.values()):
                old = max(beside, key=beside.__getitem__)
                yield from self._by_attribute(old.name, new, ran & (self.volumes[old] > 0))

    def _age(self, version: Version) -> tuple[bool, int, float]:
        """Sorts live versions first, then by their first hour, then the larger in that hour."""
        volume = self.volumes[version]
        first = int((volume > 0).argmax())
        return version.is_shadow, first, -volume[first]

    def _by_attribute(self, old: str, new: Version, shared: Bools) -> Iterator[VersionPair]:
        for attribute, reference in self._references.items():
            seen = {key.group for key in self._live.keys if key.attribute == attribute}
            groups = sorted(seen.difference(NO_GROUP))
            if reference not in groups or len(groups) < 2:
                continue
            before, after = (
                line.of(tuple(Key(attribute, group, name) for group in groups))[..., shared]
                for line, name in (
                    (self._live, old),
                    (self._shadows if new.is_shadow else self._live, new.name),
                )
            )
            sums = shared_sums(Rates(before[1].T, before[0].T), Rates(after[1].T, after[0].T))
            yield VersionPair(
                old=old,
                new=new,
                attribute=attribute,
                groups=groups,
                reference=groups.index(reference),
                hours=self.hours[shared],
                sums=sums.cumsum(0),
                counts=after.cumsum(-1),
            )
