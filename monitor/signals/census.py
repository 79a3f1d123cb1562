"""Which of a model's values are shown under their own names.

The store keeps a value from its first decision on, so that audits are exact. All that the daemon
reads passes through a `Census`, which sums the values that are too rare to name, or too many to
watch, before they become series or text.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from monitor.config.durations import DAY, FOR_EVER, HOUR
from monitor.config.model import Model, intersect
from monitor.counting.counts import (
    BY,
    FEWEST,
    NO_GROUP,
    OVERFLOW,
    RARE,
    CountRows,
    Counts,
    Facet,
    merged,
)
from monitor.counting.decisions import OTHER, bins_of
from monitor.counting.values import group_key
from monitor.stats.arrays import Codes, compact

if TYPE_CHECKING:  # a backtest has no store
    from monitor.store.store import Store

MOST_VALUES = 400
"""So many of a field's values that have `min_sample` decisions are kept apart: the largest."""
MOST_SMALL_VALUES = 50
"""And so many of those that are smaller, or have been coming for less than a day."""
MOST_VERSIONS, MOST_SMALL_VERSIONS = 30, 5
"""The same for the versions that a daemon watches, of which it keeps the latest."""
MOST_PAIRS = 4000
"""A daemon's groups times its strata, or times its versions. The smallest values are summed."""

_VERSIONS = (Facet.VERSION, Facet.SHADOW)
SURVEYED = (Facet.TOTAL, Facet.STRATUM, *_VERSIONS)
"""The facets whose values are counted over all of history: the groups, strata and versions."""
_NAMED_BY_PERIOD = ("outcome", "feature", "reviewer")
"""The kinds of facet whose levels are text that no series has. Each read counts those itself."""


@dataclass(slots=True)
class _Seen:
    n: float
    first: int
    last: int


_Sightings = dict[str, _Seen]
"""One field's values."""


class Census:
    """How often one model's values have been seen, and what follows for their names."""

    def __init__(
        self, model: Model, history: Callable[[Facet], Iterable[Counts]], live: bool = False
    ) -> None:
        """`history` gives all of a facet's counts. A `live` census names only late versions."""
        self._model, self._history, self._live = model, history, live
        self._seen: dict[Facet, dict[str, _Sightings]] = {}
        """By facet and attribute. A facet's own levels stand under no attribute."""
        self._summed: dict[Facet, dict[tuple[str, str], str]] = {}
        """By facet, attribute and value, the name of each value that has none of its own."""
        self._named: set[tuple[str, str]] = set()
        """The attributes and groups that have their own."""

    @classmethod
    def of_store(cls, store: "Store", model: Model) -> "Census":
        return cls(model, lambda facet: store.read_parts(model, facet, None, None, None, FOR_EVER))

    @property
    def facets(self) -> set[Facet]:
        """Those that it has read. Their new counts must be added before they are named."""
        return set(self._seen)

    def named(self, facet: Facet, rows: CountRows) -> CountRows:
        """The rows, with RARE and OVERFLOW in the place of the values that have no name."""
        self._summed_in(Facet.TOTAL)
        summed = self._summed_for(facet, rows)
        pair, pairs = _pairs(rows, rows.group, rows.groups)
        if not self._named.issuperset(pairs):
            group, names = merged(pair, [self._group_name(*one) for one in pairs])
            rows = rows._replace(group=group, groups=names)
        if facet is not Facet.TOTAL and summed:
            level, names = merged(rows.level, [summed.get(("", one), one) for one in rows.levels])
            rows = rows._replace(level=level, levels=names)
        return rows

    def named_counts(self, facet: Facet, counts: Counts) -> Counts:
        return self.named(facet, CountRows.of(counts)).as_counts()

    def add(self, facet: Facet, rows: CountRows) -> bool:
        """Takes in new counts. True if that changes the name of a value that was seen before."""
        if facet not in self._seen:
            return False
        before, new = self._summed[facet], _note(self._seen[facet], facet, rows)
        self._name(facet)
        return any(value not in new for value, _ in before.items() ^ self._summed[facet].items())

    def recount(self, facet: Facet) -> bool:
        """Reads the facet's history again. True if that changes a name."""
        if facet not in self._seen:
            return False
        del self._seen[facet]
        return self._summed.pop(facet) != self._summed_in(facet)

    def _summed_in(self, facet: Facet) -> dict[tuple[str, str], str]:
        if facet not in self._seen:
            seen: dict[str, _Sightings] = {}
            for counts in self._history(facet):
                _note(seen, facet, CountRows.of(counts))
            self._seen[facet] = seen
            self._name(facet)
        return self._summed[facet]

    def _name(self, facet: Facet) -> None:
        seen = self._seen[facet]
        self._summed[facet] = self._summed_among(facet, seen)
        if facet is Facet.TOTAL:
            groups = {(attribute, group) for attribute in seen for group in seen[attribute]}
            self._named = (groups - self._summed[facet].keys()) | {("", "")}

    def _group_name(self, attribute: str, group: str) -> str:
        """A group that no live decision has, such as a shadow's alone, is rare too."""
        if group in self._seen[Facet.TOTAL].get(attribute, ()):
            return self._summed[Facet.TOTAL].get((attribute, group), group)
        return group if not attribute or group in NO_GROUP else RARE

    def _summed_for(self, facet: Facet, rows: CountRows) -> dict[tuple[str, str], str]:
        if facet in SURVEYED:
            return self._summed_in(facet)
        if facet.inner:
            versions = self._summed_in(Facet(facet.kind))
            levels = ((level, *level.partition(BY)[::2]) for level in rows.levels)
            return {
                ("", level): own + BY + versions["", version]
                for level, own, version in levels
                if ("", version) in versions
            }
        if facet.kind not in _NAMED_BY_PERIOD:
            return {}
        seen: dict[str, _Sightings] = {}
        _note(seen, facet, rows)
        return dict(self._without_name(facet, seen))

    def _summed_among(
        self, facet: Facet, seen: dict[str, _Sightings]
    ) -> dict[tuple[str, str], str]:
        summed = dict(self._without_name(facet, seen))
        if self._live and facet is not Facet.TOTAL:
            unnamed = summed.keys() | self._summed_in(Facet.TOTAL).keys()
            sizes = {
                (field, name): math.inf if not field and facet in _VERSIONS else one.n
                for field, values in (self._seen[Facet.TOTAL] | {"": seen.get("", {})}).items()
                for name, one in values.items()
                if (field, name) not in unnamed and name not in NO_GROUP
            }
            summed |= dict.fromkeys(_beyond_most_pairs(sizes), OVERFLOW)
        return summed

    def _without_name(
        self, facet: Facet, seen: dict[str, _Sightings]
    ) -> Iterator[tuple[tuple[str, str], str]]:
        for attribute, values in seen.items():
            common = {name: one for name, one in values.items() if one.n >= FEWEST}
            summed = dict.fromkeys(values.keys() - common.keys(), RARE)
            summed |= dict.fromkeys(self._crowded_out(facet, common), OVERFLOW)
            declared = _declared(self._model, facet, attribute) if summed else ()
            for name, instead in summed.items():
                if name not in NO_GROUP and group_key(name) not in declared:
                    yield (attribute, name), instead

    def _crowded_out(self, facet: Facet, values: _Sightings) -> set[str]:
        most, most_small = MOST_VALUES, MOST_SMALL_VALUES
        if facet in _VERSIONS:
            most, most_small = MOST_VERSIONS, MOST_SMALL_VERSIONS
        if len(values) <= most_small or (facet in _VERSIONS and not self._live):
            return set()
        ranked = sorted(values, key=lambda name: (-values[name].n, name))
        if facet in _VERSIONS:
            ranked.sort(key=lambda name: -(values[name].last // HOUR))
        latest = max(one.last for one in values.values())
        age = latest - min(one.first for one in values.values())
        # A shifted column brings hundreds of values in an hour, each of them many times.
        on_trial = DAY if self._live and facet not in _VERSIONS and age > 2 * DAY else 0
        large: list[str] = []
        small: list[str] = []
        for name in ranked:
            one = values[name]
            is_large = one.n >= self._model.min_sample and one.last - one.first >= on_trial
            (large if is_large else small).append(name)
        if len(small) > most_small:
            small = [name for name in small if not _has_stopped(values[name], latest)]
        return values.keys() - {*large[:most], *small[:most_small]}


def _has_stopped(seen: _Seen, now: int) -> bool:
    """Whether it has been absent for a day, and for longer than it ever came."""
    return now - seen.last > max(seen.last - seen.first, DAY)


def _beyond_most_pairs(sizes: dict[tuple[str, str], float]) -> Iterator[tuple[str, str]]:
    """The groups and levels that find no room, when the largest are taken first."""
    groups = levels = 0
    for field, name in sorted(sizes, key=lambda value: (-sizes[value], value)):
        if (groups + bool(field)) * (levels + (not field)) > MOST_PAIRS:
            yield field, name
        elif field:
            groups += 1
        else:
            levels += 1


def _note(seen: dict[str, _Sightings], facet: Facet, rows: CountRows) -> set[tuple[str, str]]:
    """Adds the groups of totals, or the levels of another facet. Gives those that are new."""
    codes, labels = (rows.group, rows.groups) if facet is Facet.TOTAL else (rows.level, rows.levels)
    pair, pairs = _pairs(rows, codes, labels)
    sizes = np.bincount(pair, rows.n, len(pairs))
    firsts, lasts = np.full(len(pairs), FOR_EVER), np.zeros(len(pairs), np.int64)
    np.minimum.at(firsts, pair, rows.time)
    np.maximum.at(lasts, pair, rows.time)
    sightings = map(_Seen, sizes.tolist(), firsts.tolist(), lasts.tolist())
    # Each decision stands once under each attribute, so a level takes the fullest one's number.
    found: dict[tuple[str, str], _Seen] = {}
    for (attribute, label), added in zip(pairs, sightings, strict=True):
        value = attribute if facet is Facet.TOTAL else "", label
        if value not in found or added.n > found[value].n:
            found[value] = added
    new = set()
    for (field, name), added in found.items():
        known = seen.setdefault(field, {}).setdefault(name, added)
        if known is added:
            new.add((field, name))
        else:
            known.n += added.n
            known.first, known.last = min(known.first, added.first), max(known.last, added.last)
    return new


def _pairs(rows: CountRows, codes: Codes, labels: list[str]) -> tuple[Codes, list[tuple[str, str]]]:
    """The pairs of an attribute and a label that occur, and each row's place among them."""
    width = len(labels)
    pair, used = compact(rows.attribute * width + codes, len(rows.attributes) * width)
    return pair, [(rows.attributes[at // width], labels[at % width]) for at in used.tolist()]


def _declared(model: Model, facet: Facet, attribute: str) -> set[str]:
    """The keys of the values that come from the settings, and not from anybody's record."""
    names: Iterable[str] = ()
    if facet is Facet.TOTAL:
        parts = next(one.parts for one in model.groupings if one.name == attribute)
        groups = [
            (*part.declared, *part.bin_names, *[OTHER] * bool(part.probabilities)) for part in parts
        ]
        names = (intersect(*combination) for combination in product(*groups))
    elif facet is Facet.OUTCOME and model.outcome:
        names = (*model.outcome.favorable, *model.outcome.unfavorable)
    elif facet.kind == "feature":
        names = bins_of(model, facet).labels
    return set(map(group_key, names))
