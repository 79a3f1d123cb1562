"""A replay's incidents and curves."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from monitor.backtest import replay as engine
from monitor.config.durations import DAY, HOUR, WEEK
from monitor.config.model import Model
from monitor.counting.counts import Counts, Facet
from monitor.signals import curves
from monitor.signals.curves import curves_of
from monitor.signals.judging.view import View
from monitor.signals.report import PAGING, Incident, Release
from monitor.signals.series.keys import Key
from monitor.stats.arrays import Floats


class Curve(curves.Curve):
    @property
    def expected(self) -> Floats:
        return (self.lower + self.upper) / 2


@dataclass(frozen=True)
class Replayed:
    incidents: list[Incident]
    releases: list[Release]
    views: list[View]

    def curves(self, window: float, times: Floats) -> list[Curve]:
        parts: dict[Key, list[curves.Curve]] = {}
        looks = np.concatenate([view.times for view in self.views])
        times = looks[np.minimum(looks.searchsorted(times), len(looks) - 1)]
        for view in self.views:
            if len(chosen := np.flatnonzero(np.isin(view.times, times))):
                for curve in curves_of(view, window, chosen):
                    parts.setdefault(curve.key, []).append(curve)
        return [
            Curve(key, run[-1].reference, *map(np.concatenate, list(zip(*run, strict=True))[2:]))
            for key, run in sorted(parts.items())
        ]


def replay(
    model: Model,
    counts: Mapping[Facet, Counts],
    every: float,
    start: float,
    end: float,
    only: str | None = None,
) -> Replayed:
    schedule, views = engine.Schedule(every, (HOUR, DAY, WEEK), end), []

    def keep(view: View) -> None:
        views.append(replace(view, baselines=dict(view.baselines)))

    alerts = engine.replay(model, counts, schedule, schedule.looks(start), keep, only)
    ranked = [replace(a, severity="page" if a.signal in PAGING else "ticket") for a in alerts]
    ranked = [
        replace(a, evidence=a.evidence._replace(expected=(a.evidence.lower + a.evidence.upper) / 2))
        if a.evidence.lower and a.evidence.upper
        else a
        for a in ranked
    ]
    return Replayed(ranked, [], views)
