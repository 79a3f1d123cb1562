"""Each attribute's reference group: the one that the settings name, or the largest, then pinned."""

from collections.abc import Mapping

from monitor.config.model import Model
from monitor.counting.counts import NO_GROUP
from monitor.counting.ledger import attribute_meaning
from monitor.counting.parsing.values import key_of
from monitor.signals.learning.learner import FIRST_AGE
from monitor.signals.series.keys import Key, Keys, groups_in, places_in
from monitor.signals.series.timeline import Timeline


def unpinned(model: Model, pins: Mapping[str, str]) -> list[str]:
    return [
        own.name
        for own in model.groupings
        if own.reference is None and attribute_meaning(own) not in pins
    ]


def named(model: Model, pins: Mapping[str, str], keys: Keys) -> dict[str, str]:
    """The references that are settled, as the data spells them."""
    references = {}
    for grouping in model.groupings:
        reference = grouping.reference or pins.get(attribute_meaning(grouping))
        if reference is None:
            continue
        if Key(grouping.name, reference) not in places_in(keys):
            own = (key.group for key in groups_in(keys) if key.attribute == grouping.name)
            reference = next((g for g in own if key_of(g) == key_of(reference)), reference)
        references[grouping.name] = reference
    return references


def largest(line: Timeline, attribute: str, now: float) -> tuple[str | None, bool]:
    """The largest group so far, and whether there is enough history to pin it."""
    keys = [key for key in line.groups if key.attribute == attribute and key.group not in NO_GROUP]
    sizes = line.of_keys(keys)[0]
    if not sizes.any():
        return None, False
    first = line.times[sizes.any(1).nonzero()[0][0]]
    return keys[sizes.sum(0).argmax()].group, bool(now - first >= FIRST_AGE - 3600)
