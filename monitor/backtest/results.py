"""A backtest of every model, from counted files."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from monitor.backtest import four_fifths
from monitor.backtest.injection import Injected, Injection, find_targets, inject
from monitor.backtest.replay import Replayed, bucket_for, replay
from monitor.config.durations import DAY, HOUR, WEEK, YEAR
from monitor.config.model import Model
from monitor.config.records import Kind
from monitor.config.settings import Settings
from monitor.counting.counter import Counter, CounterState
from monitor.counting.counts import Counts, Facet
from monitor.counting.holidays import NoticedHolidays, notice_holidays
from monitor.counting.inputs import OnProgress, read_inputs
from monitor.counting.ledger import facets_of
from monitor.counting.totals import Tally, count_all
from monitor.errors import InputError
from monitor.signals.curves import Curve
from monitor.signals.report import Alert
from monitor.signals.table import DRIFT
from monitor.sources.files import Location

_SENSITIVITY_PERIOD = 4 * WEEK
_SENSITIVITY_SAMPLES = 24


@dataclass(frozen=True)
class Sensitivity:
    """The relative fall of DI that reaches the band's edge; None if not even all of it would."""

    attribute: str
    group: str
    day: float | None
    week: float | None


@dataclass(frozen=True)
class ModelBacktest:
    """Each figure is worked out when a report asks for it."""

    model: Model
    span: tuple[float, float]
    totals: Counts
    outcome_values: dict[str, list[str]]
    replayed: Replayed
    injected: list[Injected]

    @property
    def alerts(self) -> list[Alert]:
        return self.replayed.alerts

    @cached_property
    def incidents(self) -> list[list[Alert]]:
        """The alerts of each incident, with the one that leads it first."""
        by_leader: dict[str, list[Alert]] = {}
        for alert in sorted(self.alerts, key=lambda alert: alert.part_of is not None):
            by_leader.setdefault(alert.part_of or alert.id, []).append(alert)
        return list(by_leader.values())

    @property
    def pages(self) -> list[list[Alert]]:
        return [
            incident for incident in self.incidents if any(a.severity == "page" for a in incident)
        ]

    @property
    def tickets(self) -> list[list[Alert]]:
        return [
            incident for incident in self.incidents if all(a.severity == "ticket" for a in incident)
        ]

    @property
    def pages_per_year(self) -> float | None:
        """None for a log that is too short for a rate to mean much."""
        length = self.span[1] - self.span[0]
        return len(self.pages) * YEAR / length if length >= 4 * WEEK else None

    @property
    def can_page(self) -> bool:
        return any(row.day or row.week for row in self.sensitivities)

    @property
    def drift_days(self) -> int:
        """Counted as the four-fifths rule's are: a start, and each further day of firing."""
        days, through = 0, -math.inf
        for alert in self.alerts:
            start, end = max(alert.start, through), alert.end or max(self.span[1], alert.start + 1)
            if (alert.signal, alert.severity) == (DRIFT.name, "page") and end > start:
                more = math.ceil((end - start) / DAY)
                days, through = days + more, start + more * DAY
        return days

    @cached_property
    def four_fifths_days(self) -> int:
        return four_fifths.page_days(self.model, self.totals)

    @cached_property
    def sensitivities(self) -> list[Sensitivity]:
        falls: dict[tuple[str, str], dict[float, float]] = {}
        for window, curves in self._latest_curves.items():
            for curve in curves:
                fall = float(np.median(np.nan_to_num(1 - curve.lower / curve.expected, nan=1)))
                by_window = falls.setdefault((curve.key.attribute, curve.key.group), {})
                if fall < 0.999:
                    by_window[window] = round(fall, 4)
        return [
            Sensitivity(attribute, group, by_window.get(DAY), by_window.get(WEEK))
            for (attribute, group), by_window in sorted(falls.items())
        ]

    @property
    def references(self) -> dict[str, str]:
        """By attribute, at the end of the log."""
        return {curve.key.attribute: curve.reference for curve in self._latest_curves.get(WEEK, ())}

    @cached_property
    def _latest_curves(self) -> dict[float, list[Curve]]:
        """At some of the last four weeks' hours with decisions, so that no pause hides a batch."""
        if not self.model.outcome:
            return {}
        hours = np.unique(self.totals["time"].to_numpy() // HOUR + 1) * float(HOUR)
        hours = hours[hours > hours[-1] - _SENSITIVITY_PERIOD]
        places = np.linspace(0, len(hours) - 1, _SENSITIVITY_SAMPLES).astype(int)
        times = np.unique(hours[places])
        return {window: self.replayed.curves(window, times) for window in (DAY, WEEK)}

    @cached_property
    def holidays(self) -> NoticedHolidays | None:
        """Those that the log shows, if the settings name none."""
        if self.model.holidays:
            return None
        rows = self.totals.filter(pc.equal(self.totals["attribute"], self.model.groupings[0].name))
        return notice_holidays(rows["time"].to_numpy(), rows["n"].to_numpy(), self.model.timezone)


@dataclass(frozen=True)
class CountedLog:
    sources: list[str]
    """Their names, which hold no secrets."""
    tally: Tally
    outcome_values: dict[str, dict[str, list[str]]]
    """By model, the values that were read as favourable, as unfavourable and as missing."""


@dataclass(frozen=True)
class Backtest:
    log: CountedLog
    every: float
    models: list[ModelBacktest]
    without_decisions: list[str]


def read_log(
    settings: Settings,
    sources: Sequence[Location],
    joins: Sequence[tuple[Kind, Location]],
    every: float,
    progress: OnProgress,
) -> CountedLog:
    """Counts what the signals need, as finely as evaluations at this pace can see."""
    models = settings.models
    facets = {Facet.REJECTED, *(facet for model in models for facet in facets_of(model))}
    facets -= {Facet.feature(field) for model in models for field in model.features}
    counter = Counter(models, facets, state=CounterState(models, watched=True))
    batches = read_inputs(counter, sources, joins, settings.files, progress)
    tally = count_all(batches, counter, bucket=bucket_for(every, models))
    names = [*map(str, sources), *(f"{source} ({kind})" for kind, source in joins)]
    return CountedLog(names, tally, {model.name: counter.outcome_values(model) for model in models})


def backtest(
    settings: Settings,
    log: CountedLog,
    every: float,
    injections: Sequence[Injection],
    progress: Callable[[float], object],
) -> Backtest:
    counts: dict[str, dict[Facet, Counts]] = {}
    for (name, facet), table in log.tally.counts.items():
        counts.setdefault(name, {})[facet] = table
    models = [model for model in settings.models if Facet.TOTAL in counts.get(model.name, ())]
    if not models:
        raise InputError(f"there is nothing to replay: {log.tally.rows}. Try `fairmon check`")
    targets = find_targets(injections, {m: counts[m.name][Facet.TOTAL] for m in models})
    # A model whose decisions stop before the others' has an outage.
    end = max(last for _, last in log.tally.spans.values())
    results = []
    for model in models:
        span, totals = log.tally.spans[model.name], counts[model.name][Facet.TOTAL]
        replayed = replay(model, counts[model.name], every, span[0], end)
        injected = [
            inject(model, totals, every, span, replayed.outages, target, injection)
            for injection, target in targets[model]
        ]
        values = log.outcome_values[model.name]
        results.append(ModelBacktest(model, span, totals, values, replayed, injected))
        progress(len(results) / len(models))
    absent = [model.name for model in settings.models if model not in models]
    return Backtest(log, every, results, absent)
