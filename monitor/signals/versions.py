"""Which versions of a model ran side by side, and their counts in the hours that they share."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from monitor.config.durations import HOUR
from monitor.config.model import Model
from monitor.counting.counts import NO_GROUP, Facet
from monitor.signals.cube import (
    ONLY_VERSION,
    TOTALS,
    ByVersion,
    Cube,
    Fenced,
    Source,
    reaching,
    steps_of,
    whole_of,
)
from monitor.signals.report import DI, MEASURE_GAP, Alert, Judgement, Key
from monitor.signals.windows import QUARTER
from monitor.stats.arrays import Floats, Times, defined
from monitor.stats.releases import (
    ReleaseVerdict,
    VersionChanges,
    bucket_length,
    compare_means,
    compare_versions,
    more_needed,
    shared_sums,
)

if TYPE_CHECKING:  # the audit needs none of the daemon's state
    from monitor.signals.rules import Situation

LIVE, _SHADOWS = Source(Facet.VERSION, by_level=True), Source(Facet.SHADOW, by_level=True)


class Version(NamedTuple):
    is_shadow: bool
    name: str


class Quantity(NamedTuple):
    """Something that people receive: a favourable decision, a step towards it, or a measure."""

    name: str
    source: Source
    worse_side: int = 0
    """For a measure, 1 if more is worse and -1 if less is."""


def quantities_of(model: Model, fences: Mapping[str, tuple[float, float]]) -> list[Quantity]:
    quantities = [Quantity(step or DI, source) for source, step in steps_of(model)]
    for measure in model.measures:
        facet = Facet.measure(measure.field)
        source = Fenced(facet, fences=fences.get(facet, (-np.inf, np.inf)))
        quantities.append(Quantity(measure.field, source, 1 if measure.better == "lower" else -1))
    return quantities


@dataclass(frozen=True)
class VersionPair:
    """One quantity of one attribute under two versions, in the hours that they share."""

    old: Version
    new: Version
    quantity: Quantity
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
    """Shaped (term, group, hour): the new version's sums, likewise."""

    def compare(self, sums: Floats, error: float, comparisons: int) -> VersionChanges:
        if side := self.quantity.worse_side:
            return compare_means(sums, self.reference, error, comparisons, side)
        return compare_versions(sums, self.reference, error, comparisons)

    def judgements(
        self, error: float, comparisons: int, shown: Callable[..., Floats] | None = None
    ) -> list[Judgement]:
        """One for each group. `shown` takes from the figures what must not be shown."""
        compare = partial(self.compare, error=error, comparisons=comparisons)
        found, needed = compare(self.sums[-1]), more_needed(self.sums[-1], compare)
        figures = np.array([found.old, found.new, found.change, found.low, found.high])
        if shown:
            figures = shown(figures, found.fewest, found.error)
        return [
            Judgement(
                quantity=self.quantity.name,
                is_measure=bool(self.quantity.worse_side),
                verdict=found.verdict(group),
                old=defined(old),
                new=defined(new),
                change=defined(change),
                ci=None if math.isnan(low) else (low, math.inf if math.isnan(high) else high),
                needed=None if math.isnan(needed[group]) else int(needed[group]),
            )
            for group, (old, new, change, low, high) in enumerate(figures.T.tolist())
        ]


def gravest(judgements: Sequence[Judgement]) -> Judgement:
    """The one that gives a group's verdict. Of those that are open, it is the last to settle."""

    def gravity(one: Judgement) -> tuple[bool, bool, float]:
        needed = math.inf if one.needed is None else one.needed
        is_open = one.verdict is ReleaseVerdict.INCONCLUSIVE
        return one.verdict is ReleaseVerdict.WORSE, is_open, needed if is_open else 0

    return max(judgements, key=gravity)


class Versions:
    """A model's versions, from a cube of the live ones' counts and any of the shadows'."""

    def __init__(
        self,
        model: Model,
        quantities: Sequence[Quantity],
        read: Callable[[Source, bool], Cube],
        *cubes: Cube,
    ) -> None:
        """`read` gives a source by version: of the live ones, or else of the shadows."""
        self.quantities, self._read, self._cubes = quantities, cache(read), cubes
        self.hours = np.unique(np.concatenate([cube.times // HOUR * HOUR for cube in cubes]))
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
            keys = tuple(key._replace(level=ONLY_VERSION) for key in live.keys)
            live = Cube(live.times, keys, live.sums)
        shadows = [situation.cube(_SHADOWS, QUARTER)] if model.shadow else []

        def read(source: Source, is_shadow: bool) -> Cube:
            facet = source.facet
            if is_shadow or model.fields.version:
                facet = facet.by(Facet.SHADOW if is_shadow else Facet.VERSION)
            return situation.cube(ByVersion(facet, inner=source), QUARTER)

        baseline = situation.state.baseline
        quantities = quantities_of(model, baseline.fences if baseline else {})
        return cls(model, quantities, read, live, *shadows)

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

    def cube_of(
        self, version: Version, quantity: Quantity, attribute: str, groups: list[str]
    ) -> Cube:
        """One version's sums of a quantity, with the last hours by the minute."""
        keys = tuple(Key(attribute, group, version.name) for group in groups)
        if quantity.source is TOTALS:
            return self._cubes[version.is_shadow].select(keys)
        cube = self._read(quantity.source, version.is_shadow).select(keys)
        return cube.with_sums(reaching(quantity.source, quantity.name, cube.sums[:-1]))

    def _is_counted(self, quantity: Quantity, version: Version, hours: Times) -> bool:
        """Earlier releases kept only the favourable decisions by version."""
        if quantity.source is TOTALS or not len(hours):
            return True
        cube = self._read(quantity.source, version.is_shadow).between(hours[0], hours[-1] + HOUR)
        return bool(cube.sums[-1, [key.level == version.name for key in cube.keys]].any())

    def _by_hour(self, cube: Cube) -> Floats:
        hours = cube.in_hours()
        known = np.isin(hours.times, self.hours)  # other facets may be summed into days sooner
        return Cube(hours.times[known], cube.keys, hours.sums[..., known]).on(self.hours).sums

    def _age(self, version: Version) -> tuple[bool, int, list[int], float]:
        """Sorts live versions first, then by their first hour, their number, and their size."""
        volume = self.volumes[version]
        first = int((volume > 0).argmax())
        is_numbered = re.fullmatch(r"[vV]?\d{1,20}(\.\d{1,20})*", version.name)
        numbers = list(map(int, re.findall(r"\d+", version.name))) if is_numbered else []
        return version.is_shadow, first, numbers, -volume[first]

    def compared(
        self, old: Version, new: Version, references: Mapping[str, str]
    ) -> Iterator[VersionPair]:
        """One for each quantity that is counted, and each attribute that has groups to compare."""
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
        counted = [
            quantity
            for quantity in self.quantities
            if all(self._is_counted(quantity, one, hours[shared]) for one in (old, new))
        ]

        def sums_of(quantity: Quantity, attribute: str, groups: list[str]) -> Floats:
            """Shaped (version, term, group, hour)."""
            sides = (self.cube_of(one, quantity, attribute, groups) for one in (old, new))
            since = (one.between(began, self.hours[-1] + HOUR) for one in sides)
            both: Floats = np.array(list(map(self._by_hour, since)))[..., within]
            return both

        for attribute, reference in references.items():
            seen = {key.group for key in self._cubes[0].keys if key.attribute == attribute}
            groups = sorted(seen.difference(NO_GROUP))
            # A group that had stopped before the release could never get a verdict.
            decided = sums_of(Quantity(DI, TOTALS), attribute, groups)[:, 0][..., shared]
            groups = list(compress(groups, decided.any((0, 2)) | (np.array(groups) == reference)))
            for quantity in counted if reference in groups and len(groups) > 1 else ():
                both = sums_of(quantity, attribute, groups)
                yield VersionPair(
                    old=old,
                    new=new,
                    quantity=quantity,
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


def has_caused(
    release: Alert, alert: Alert, alerts: Sequence[Alert], situation: "Situation"
) -> bool:
    """Whether a version's growing share, at that release's level, makes most of an alert's loss."""
    old, new, model = release.evidence.expected, release.evidence.value, situation.model
    is_alike = alert.evidence.measure == release.evidence.measure
    is_alike &= release.evidence.quantity in (None, DI, alert.evidence.detail)
    if not (is_alike and release.parts <= alert.parts and old is not None and new is not None):
        return False
    cube = situation.cube(LIVE, QUARTER)
    keys = tuple(key for key in cube.keys if key.level == release.evidence.detail)
    of_version = whole_of(cube.select(keys), model)

    def share(start: float, end: float) -> float:
        decisions = situation.decisions.total(start, end)[0, 0]
        return float(of_version.total(start, end)[0, 0] / max(decisions, 1))

    accepted = [one for one in alerts if (one.subject, one.ended_as) == (alert.subject, "intended")]
    level_from = max([alert.since - model.history, *(one.level_from for one in accepted)])
    before, during = share(level_from, alert.since), share(alert.since, alert.start)
    moved = (new - old) * (during - before)
    if alert.evidence.measure == MEASURE_GAP.name:
        seen = (alert.evidence.value or 0) - (alert.evidence.expected or 0)
        return 2 * moved * seen > seen**2
    return -2 * moved / max(old + (new - old) * before, 1e-9) > -alert.evidence.least_change > 0


def shared_of(old: Floats, new: Floats) -> Floats:
    """`shared_sums` of two versions' sums, which are shaped (term, group, bucket)."""
    return shared_sums(old.swapaxes(1, 2), new.swapaxes(1, 2))
