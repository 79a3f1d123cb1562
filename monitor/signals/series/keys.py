"""What a series is about. Lists of keys rarely change, so what follows from one is remembered."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from monitor.stats.arrays import Floats, Places

remembered = lru_cache(maxsize=16_384)


class Key(NamedTuple):
    """Without a group, it is the sum over the attribute's groups."""

    attribute: str
    group: str


WHOLE = Key("", "")
Keys = tuple[Key, ...]


@remembered
def places_in(keys: Keys) -> Mapping[Key, int]:
    return {key: place for place, key in enumerate(keys)}


@remembered
def groups_in(keys: Keys) -> Keys:
    return tuple(sorted(key for key in keys if key.attribute and key.group))


@remembered
def totals_of(keys: Keys) -> Keys:
    """For each key, that of its attribute's sum."""
    return tuple(Key(key.attribute, "") for key in keys)


def references_of(keys: Iterable[Key], references: Mapping[str, str]) -> Keys:
    """For each key, that of its reference. Without one, it is a key that no counts have."""
    return _references_of(tuple(keys), tuple(references.items()))


def select(values: Floats, keys: Keys, wanted: Iterable[Key], absent: float = 0) -> Floats:
    """From values whose last axis is `keys`, those of the `wanted` keys."""
    places, missing = _places_of(keys, tuple(wanted))
    if not keys:
        return np.full((*values.shape[:-1], len(places)), absent, float)
    selected = values.take(places, axis=-1)
    if len(missing):
        selected[..., missing] = absent
    return selected


@remembered
def _references_of(keys: Keys, references: tuple[tuple[str, str], ...]) -> Keys:
    named = dict(references)
    return tuple(Key(key.attribute, named.get(key.attribute, "\0")) for key in keys)


@remembered
def _places_of(keys: Keys, wanted: Keys) -> tuple[Places, Places]:
    known = places_in(keys)
    places = np.array([known.get(key, -1) for key in wanted], np.intp)
    return places, np.flatnonzero(places < 0)
