"""Runs the daemon's watcher over counts that are held in memory."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from monitor.config.durations import HOUR, MINUTE
from monitor.config.model import Model
from monitor.counting.counts import Counts, Facet
from monitor.errors import InputError
from monitor.signals.judging.view import View
from monitor.signals.kinds import all_signals
from monitor.signals.report import Incident
from monitor.signals.series.history import Replay
from monitor.signals.watcher import Memory, Watcher
from monitor.stats.arrays import Floats

MAX_LOOKS = 6_000_000


@dataclass(frozen=True)
class Schedule:
    every: float
    exported: tuple[float, ...]
    end: float
    """The time of the last decision of any model."""

    def looks(self, start: float) -> Floats:
        """Counts are kept by the minute, so looking more often would see nothing more."""
        step = np.ceil(self.every / MINUTE) * MINUTE
        first, last = start // step + 1, self.end // step + 1
        if last - first > MAX_LOOKS:
            raise InputError(
                f"--every: that makes over {MAX_LOOKS:,} evaluations; choose a longer time"
            )
        looks: Floats = np.arange(first, last + 1, dtype=float) * step
        return looks


def bucket_for(every: float, models: Iterable[Model]) -> int:
    """The coarsest counts from which these looks see what the daemon's would."""
    lags = [lag for model in models for lag in (model.groups_due, model.outcomes_due)]
    return MINUTE if any(length % HOUR for length in (every, *lags)) else HOUR


def replay(
    model: Model,
    counts: Mapping[Facet, Counts],
    schedule: Schedule,
    times: Floats,
    seen: Callable[[View], object] | None = None,
    only: str | None = None,
) -> list[Incident]:
    """The alerts of every signal, or of `only` one, in the order that they began."""
    signals = [
        signal
        for signal in all_signals()
        if only in (None, signal.name)
        and any(gauge.terms.facet in counts for gauge in signal.gauges_of(model))
    ]
    watcher = Watcher(model, Replay(counts), schedule.every, schedule.exported, Memory(), signals)
    watcher.advance(times, seen)
    alerts = [
        own for own in watcher.alerts.incidents.values() if not _is_file_ending(own, schedule)
    ]
    return sorted(alerts, key=lambda own: (own.start, own.signal, own.attribute, own.group))


def _is_file_ending(incident: Incident, schedule: Schedule) -> bool:
    """The last look comes after the last decision, where a file that just ends looks silent."""
    of_volume = incident.evidence.measure == "model_decisions"
    return of_volume and incident.start > schedule.end + MINUTE
