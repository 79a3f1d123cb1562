"""DI in its band over time, for charts."""

from typing import NamedTuple

import numpy as np

from monitor.signals.kinds.di_drift import IMPACT
from monitor.signals.timeline import Key, references_of
from monitor.signals.view import View
from monitor.stats.arrays import Floats


class Curve(NamedTuple):
    """NaN is undefined."""

    key: Key
    reference: str
    times: Floats
    values: Floats
    lower: Floats
    upper: Floats


@np.errstate(all="ignore")
def curves_of(view: View, window: float, chosen: slice | np.ndarray = slice(None)) -> list[Curve]:
    """At the chosen ones of the view's times, for the window of the ladder nearest to `window`."""
    look = view.look(IMPACT)
    rung = int(np.abs(np.log(look.windows.lengths / window)).argmin())
    keys = IMPACT.subjects(look.line, view.references)
    others = references_of(keys, view.references)
    n, x, other_n, other_x = look.sum(
        np.concatenate([look.line.of_keys(keys), look.line.of_keys(others)])
    )[:, chosen, rung]
    ratios = x * other_n / (n * other_x)
    ratios[np.isinf(ratios)] = np.nan
    edges = np.full((2, *ratios.shape), np.nan)
    if check := IMPACT.check(view):
        lower, upper = check.band((chosen, rung))
        for place, key in enumerate(keys):
            if key in check.keys:
                own = check.keys.index(key)
                edges[:, :, place] = lower[:, own], upper[:, own]
    return [
        Curve(key, other.group, view.times[chosen], ratios[:, place], *edges[:, :, place])
        for place, (key, other) in enumerate(zip(keys, others, strict=True))
    ]
