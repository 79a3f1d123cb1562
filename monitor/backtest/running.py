"""A backtest of every model, from counted files."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from monitor.backtest.injection import Injected, Injection, find_group, inject
from monitor.backtest.notes import Notes
from monitor.backtest.replay import Schedule, replay
from monitor.config.durations import DAY
from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.counting.counter import Rows
from monitor.counting.counts import Counts, Facet
from monitor.counting.summing.totals import Tally
from monitor.errors import InputError
from monitor.signals.judging.view import View
from monitor.signals.report import PAGING, Incident


@dataclass(frozen=True)
class ModelBacktest:
    model: Model
    span: tuple[float, float]
    alerts: list[Incident]
    notes: Notes
    injected: list[Injected]

    @property
    def pages(self) -> int:
        return sum(alert.signal in PAGING for alert in self.alerts)

    @property
    def drift_days(self) -> int:
        """Counted as the plain rule's pages are: a start, and each further day of firing."""
        days, through = 0, -math.inf
        for alert in self.alerts:
            start, end = max(alert.start, through), alert.end or max(self.span[1], alert.start + 1)
            if alert.signal == "di_drift" and end > start:
                more = math.ceil((end - start) / DAY)
                days, through = days + more, start + more * DAY
        return days


@dataclass(frozen=True)
class Backtest:
    rows: Rows
    every: float
    models: list[ModelBacktest]
    without_decisions: list[str]


def backtest(
    settings: Settings,
    tally: Tally,
    every: float,
    injections: Sequence[Injection] = (),
    draws: bool = False,
    progress: Callable[[float], object] = lambda share: None,
) -> Backtest:
    counts: dict[str, dict[Facet, Counts]] = {}
    for (name, facet), own in tally.counts.items():
        counts.setdefault(name, {})[facet] = own
    models = [model for model in settings.models if Facet.TOTAL in counts.get(model.name, ())]
    if not models:
        raise InputError(f"there is nothing to replay: {tally.rows}. Try `fairmon check`")
    for injection in injections:
        if not any(find_group(m, counts[m.name][Facet.TOTAL], injection.group) for m in models):
            raise InputError(f"--inject: no attribute has the group '{injection.group}'")
    schedule = Schedule(every, settings.windows, max(last for _, last in tally.spans.values()))
    results = []
    for done, model in enumerate(models):

        def show(share: float, done: int = done) -> None:
            progress((done + share) / len(models))

        span = tally.spans[model.name]
        results.append(_one(model, counts[model.name], span, schedule, injections, draws, show))
    absent = [model.name for model in settings.models if model not in models]
    return Backtest(tally.rows, every, results, absent)


def _one(
    model: Model,
    counts: Mapping[Facet, Counts],
    span: tuple[float, float],
    schedule: Schedule,
    injections: Sequence[Injection],
    draws: bool,
    progress: Callable[[float], None],
) -> ModelBacktest:
    times = schedule.looks(span[0])
    notes = Notes(times, draws)

    def seen(view: View) -> None:
        notes.take(view)
        progress(float(np.searchsorted(times, view.times[-1])) / len(times) / (1 + len(injections)))

    alerts = replay(model, counts, schedule, times, seen)
    injected = []
    for number, injection in enumerate(injections, 2):
        if key := find_group(model, counts[Facet.TOTAL], injection.group):
            injected.append(inject(model, counts, schedule, times, key, injection, alerts))
        progress(number / (1 + len(injections)))
    return ModelBacktest(model, span, alerts, notes, injected)
