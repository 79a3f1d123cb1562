"""Which group of each attribute the others' drift is measured against."""

from monitor.config.durations import WEEK
from monitor.config.model import Model
from monitor.counting.ledger import attribute_meaning
from monitor.counting.references import LARGEST, fixed_reference, wanted_reference
from monitor.signals.cube import Cube
from monitor.stats import tuning
from monitor.stats.arrays import Floats


def references_of(model: Model, totals: Cube, pins: dict[str, str]) -> dict[str, str]:
    """By attribute: the named group in the data's spelling, else the pinned one or the largest."""
    references = {}
    for grouping in model.groupings:
        found = None if grouping.reference else pins.get(attribute_meaning(grouping))
        if not found:
            sizes = _sizes(totals, totals.total()[0], grouping.name)
            found = fixed_reference(sizes, wanted_reference(grouping))
        if found:
            references[grouping.name] = found
    return references


def pinned(model: Model, totals: Cube, pins: dict[str, str], now: float) -> dict[str, str]:
    """Pins the largest group where none is pinned, or that one has dwindled to a tenth of it."""
    pins = dict(pins)
    age = now - totals.times[0] if len(totals.times) else 0
    recent = totals.total(now - max(min(age / 2, 2 * WEEK), tuning.NEARLY_A_DAY), now)[0]
    for grouping in model.groupings:
        if grouping.reference is None:
            sizes, name = _sizes(totals, recent, grouping.name), attribute_meaning(grouping)
            largest, of_pinned = (
                fixed_reference(sizes, LARGEST) or "",
                sizes.get(pins.get(name, ""), 0),
            )
            if sizes.get(largest, 0) >= max(model.min_sample, 10 * of_pinned):
                pins[name] = largest
    return pins


def _sizes(totals: Cube, sizes: Floats, attribute: str) -> dict[str, float]:
    by_key = zip(totals.keys, sizes.tolist(), strict=True)
    return {key.group: size for key, size in by_key if key.attribute == attribute}
