"""Decisions stop, beyond what this hour of the week explains."""

from dataclasses import dataclass

import numpy as np

from monitor.config.durations import MINUTE
from monitor.signals.gauges.volume import MODEL_VOLUME
from monitor.signals.judging.check import Alert, BandCheck, Course
from monitor.signals.judging.signal import Signal
from monitor.signals.judging.view import View
from monitor.signals.report import State
from monitor.stats.arrays import Bools

_BUDGET_SHARE = 0.1
"""Empty windows are the far tail of the model of volume, where it is least sure."""
_SURE = 10
"""However wild history was, a silence this many standard deviations out is an outage."""


@dataclass
class _Silence(BandCheck):
    every: float = 0

    def course(self, series: int, usable: Bools, alert: Alert) -> Course:
        """Until a decision comes."""
        latest = self.windows.lengths.searchsorted(max(self.every, 2 * MINUTE))
        x = self.comparison.x[..., series]
        holds = x[:, min(latest, x.shape[1] - 1)] == 0
        return Course(holds, ~holds)

    def states(self) -> list[State]:
        return [State.OK if np.isfinite(self.limits.fall).any() else State.UNDEFINED]


class NoData(Signal):
    name = "no_data"
    gauges = (MODEL_VOLUME,)
    accepts = False

    def checks(self, view: View) -> list[BandCheck]:
        if not (own := MODEL_VOLUME.check(view, _BUDGET_SHARE)):
            return []
        check = _Silence(
            own.measure, own.keys, own.windows, own.comparison, own.limits, own.decisions
        )
        fall = np.where(np.isfinite(own.limits.fall), np.minimum(own.limits.fall, _SURE), np.inf)
        check.limits = own.limits._replace(fall=fall)
        check.may_start, check.every = own.decisions == 0, view.every
        return [check]


SIGNAL = NoData()
