"""A backtest of every model, from counted files."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from monitor.backtest import four_fifths
from monitor.backtest.injection import Injected, Injection, find_target, inject
from monitor.backtest.stepping import Replayed, replay
from monitor.config.durations import DAY, HOUR, WEEK
from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.counting.counter import Rows
from monitor.counting.counts import Counts, Facet
from monitor.counting.holidays import NoticedHolidays, notice_holidays
from monitor.counting.summing.totals import Tally
from monitor.errors import InputError
from monitor.signals.report import Incident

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
    replayed: Replayed
    injected: list[Injected]

    @property
    def alerts(self) -> list[Incident]:
        return self.replayed.incidents

    @cached_property
    def events(self) -> list[list[Incident]]:
        """The alerts of each event, with the one that leads it first."""
        by_leader: dict[str, list[Incident]] = {}
        for alert in sorted(self.alerts, key=lambda alert: alert.part_of is not None):
            by_leader.setdefault(alert.part_of or alert.id, []).append(alert)
        return list(by_leader.values())

    @property
    def pages(self) -> list[list[Incident]]:
        return [event for event in self.events if any(a.severity == "page" for a in event)]

    @property
    def tickets(self) -> list[list[Incident]]:
        return [event for event in self.events if all(a.severity == "ticket" for a in event)]

    @property
    def drift_days(self) -> int:
        """Counted as the four-fifths rule's are: a start, and each further day of firing."""
        days, through = 0, -math.inf
        for alert in self.alerts:
            start, end = max(alert.start, through), alert.end or max(self.span[1], alert.start + 1)
            if (alert.signal, alert.severity) == ("di_drift", "page") and end > start:
                more = math.ceil((end - start) / DAY)
                days, through = days + more, start + more * DAY
        return days

    @cached_property
    def four_fifths_days(self) -> int:
        return four_fifths.page_days(self.model, self.totals)

    @cached_property
    def sensitivities(self) -> list[Sensitivity]:
        """The median over those hours of the last four weeks that have decisions."""
        hours = np.unique(self.totals["time"].to_numpy() // HOUR + 1) * float(HOUR)
        hours = hours[hours > hours[-1] - _SENSITIVITY_PERIOD]
        times = np.unique(
            np.quantile(hours, np.linspace(0, 1, _SENSITIVITY_SAMPLES), method="lower")
        )
        falls: dict[tuple[str, str], dict[float, float]] = {}
        for window in (DAY, WEEK):
            for curve in self.replayed.curves(window, times):
                fall = float(np.median(np.nan_to_num(1 - curve.lower / curve.expected, nan=1)))
                found = falls.setdefault((curve.key.attribute, curve.key.group), {})
                if fall < 0.999:
                    found[window] = round(fall, 4)
        return [Sensitivity(*key, f.get(DAY), f.get(WEEK)) for key, f in sorted(falls.items())]

    @cached_property
    def holidays(self) -> NoticedHolidays | None:
        """Those that the log shows, if the settings name none."""
        if self.model.holidays:
            return None
        rows = self.totals.filter(pc.equal(self.totals["attribute"], self.model.groupings[0].name))
        return notice_holidays(rows["time"].to_numpy(), rows["n"].to_numpy(), self.model.timezone)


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
    progress: Callable[[float], object] = lambda share: None,
) -> Backtest:
    counts: dict[str, dict[Facet, Counts]] = {}
    for (name, facet), table in tally.counts.items():
        counts.setdefault(name, {})[facet] = table
    models = [model for model in settings.models if Facet.TOTAL in counts.get(model.name, ())]
    if not models:
        raise InputError(f"there is nothing to replay: {tally.rows}. Try `fairmon check`")
    for injection in injections:
        if not any(find_target(m, counts[m.name][Facet.TOTAL], injection.group) for m in models):
            raise InputError(f"--inject: no attribute has the group '{injection.group}'")
    end = max(last for _, last in tally.spans.values())
    results = []
    for model in models:
        span = tally.spans[model.name]
        results.append(_backtest_model(model, counts[model.name], every, span, end, injections))
        progress(len(results) / len(models))
    absent = [model.name for model in settings.models if model not in models]
    return Backtest(tally.rows, every, results, absent)


def _backtest_model(
    model: Model,
    counts: Mapping[Facet, Counts],
    every: float,
    span: tuple[float, float],
    end: float,
    injections: Sequence[Injection],
) -> ModelBacktest:
    """`end` is the last decision of any model: one that stops before it has an outage."""
    totals, injected = counts[Facet.TOTAL], []
    for injection in injections:
        target = find_target(model, totals, injection.group)
        if target:
            injected.append(inject(model, totals, every, span, target, injection))
    replayed = replay(model, counts, every, span[0], end)
    return ModelBacktest(model, span, totals, replayed, injected)
