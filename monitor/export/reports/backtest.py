"""A backtest as JSON and as a document."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from monitor.backtest.injection import Injected
from monitor.backtest.running import Backtest, ModelBacktest
from monitor.config.durations import DAY, HOUR, WEEK, format_duration
from monitor.export.rendering import numbers
from monitor.export.rendering.document import Document, Heading, Paragraph, Part, Table, numeric
from monitor.export.rendering.json import rfc3339
from monitor.export.reports.alerts import alert_json, alerts_table


def as_json(result: Backtest) -> dict[str, Any]:
    return {
        "rows": result.rows,
        "alerts": [alert_json(alert) for tested in result.models for alert in tested.alerts],
        "every": format_duration(result.every),
        "models": [_model_json(tested) for tested in result.models],
        "models_without_decisions": result.without_decisions,
    }


def _model_json(tested: ModelBacktest) -> dict[str, Any]:
    holidays = tested.holidays
    return {
        "model": tested.model.name,
        "start": rfc3339(tested.span[0]),
        "end": rfc3339(tested.span[1]),
        "pages": len(tested.pages),
        "tickets": len(tested.tickets),
        "drift_page_days": tested.drift_days,
        "four_fifths_page_days": tested.four_fifths_days,
        "smallest_fall": tested.sensitivities,
        "injected": [_injected_json(injected) for injected in tested.injected],
        "versions": [release._asdict() for release in tested.replayed.releases],
        "proposed": holidays and {"holidays": holidays.setting, "quiet_days": holidays.quiet_days},
    }


def _injected_json(injected: Injected) -> dict[str, Any]:
    return injected.target._asdict() | {
        "fall": injected.fall,
        "median_hours": injected.median_hours,
        "trials": [
            {
                "start": rfc3339(trial.start),
                "hours": trial.hours,
                "pages_anyway": trial.pages_anyway,
            }
            for trial in injected.trials
        ],
    }


def document(result: Backtest, drawn: bool) -> Document:
    every = format_duration(result.every)
    parts: list[Part] = [Paragraph(f"{result.rows}. Evaluated every {every}.", "muted")]
    parts += [
        Paragraph(f"{name} has no decisions here.", "warn") for name in result.without_decisions
    ]
    parts += [part for own in result.models for part in _model(own, drawn)]
    return Document("Backtest", parts)


def _model(result: ModelBacktest, drawn: bool) -> Iterator[Part]:
    model, (first, last) = result.model, result.span
    yield Heading(model.name)
    if not result.sensitivities:
        reason = (
            "No group's DI could be judged: a band takes about a day of decisions in two groups."
        )
        yield Paragraph(reason, "warn")
    yield Paragraph(
        f"in {numbers.length(last - first)}, from {numbers.moment(first)}. Drift paged on"
        f" {numbers.plural(result.drift_days, 'day')}. The four-fifths rule, paging whenever a"
        f" group's DI over the last day is under {model.floor:g}, would have paged on"
        f" {result.four_fifths_days:,}.",
        "note",
        f"{numbers.plural(len(result.pages), 'page')} and"
        f" {numbers.plural(len(result.tickets), 'ticket')}",
    )
    if result.holidays:
        advice = f"Add `holidays: {result.holidays.setting}` to the model's settings."
        yield Paragraph(f"{result.holidays} {advice}", "warn")
    if result.alerts:
        yield alerts_table(result.alerts)
    if result.sensitivities:
        yield Heading("The smallest fall in DI that pages", 3)
        yield Paragraph(
            "A fall of this size is caught in that time about half of the time.", "muted"
        )
        rows = [
            [own.attribute, own.group]
            + ["too few" if fall is None else numbers.percent(fall) for fall in (own.day, own.week)]
            for own in result.sensitivities
        ]
        yield Table(["Attribute", "Group", *numeric("In a day", "In a week")], rows)
    for injected in result.injected:
        yield from _injected(injected)
    if drawn:
        from monitor.export.reports.band_charts import band_charts

        for window, name in ((DAY, "day"), (WEEK, "week")):
            yield Heading(f"DI over the last {name}, in its band", 3)
            curves = result.replayed.curves(window, np.linspace(first, last, 700))
            yield band_charts(curves, model.floor, result.alerts)


def _injected(injected: Injected) -> Iterator[Part]:
    def delay(hours: float | None) -> str:
        return "not caught" if hours is None else numbers.length(hours * HOUR)

    yield Heading(
        f"A fall of {injected.fall:.0%} for {injected.target.attribute} = {injected.target.group}",
        3,
    )
    yield Paragraph(delay(injected.median_hours), lead="Median time to the page:")
    rows = [[numbers.moment(own.start), delay(own.hours)] for own in injected.trials]
    yield Table(["Injected at", *numeric("Paged after")], rows)
