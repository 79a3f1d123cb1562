"""DI in its band over time, for charts."""

from typing import NamedTuple

import numpy as np

from monitor.signals.judging.view import View
from monitor.signals.kinds.di_drift import IMPACT
from monitor.signals.series.keys import Key, select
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
    keys = view.subjects(IMPACT)
    n, x, other_n, other_x = view.beside_references(look, keys)[:, chosen, rung]
    ratios = x * other_n / (n * other_x)
    ratios[np.isinf(ratios)] = np.nan
    edges = np.full((2, *ratios.shape), np.nan)
    if check := IMPACT.check(view):
        edges = select(np.array(check.band((chosen, rung))), check.keys, keys, np.nan)
    times = view.times[chosen]
    return [
        Curve(key, view.references[key.attribute], times, ratios[:, place], *edges[:, :, place])
        for place, key in enumerate(keys)
    ]
