"""A backtest as JSON and as a document."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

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
        "alerts": [alert_json(alert) for own in result.models for alert in own.alerts],
        "every": format_duration(result.every),
        "models": [
            {
                "model": own.model.name,
                "start": rfc3339(own.span[0]),
                "end": rfc3339(own.span[1]),
                "pages": own.pages,
                "tickets": len(own.alerts) - own.pages,
                "drift_page_days": own.drift_days,
                "four_fifths_page_days": own.notes.plain_rule_pages,
                "smallest_fall": own.notes.sensitivities,
                "injected": [_injected_json(injected) for injected in own.injected],
            }
            for own in result.models
        ],
        "models_without_decisions": result.without_decisions,
    }


def _injected_json(injected: Injected) -> dict[str, Any]:
    trials = [{"start": rfc3339(own.start), "hours": own.hours} for own in injected.trials]
    return asdict(injected) | {"trials": trials}


def document(result: Backtest, drawn: bool) -> Document:
    every = format_duration(result.every)
    parts: list[Part] = [Paragraph(f"{result.rows}. Evaluated every {every}.", "muted")]
    parts += [
        Paragraph(f"{name} has no decisions here.", "warn") for name in result.without_decisions
    ]
    parts += [part for own in result.models for part in _model(own, drawn)]
    return Document("Backtest", parts)


def _model(result: ModelBacktest, drawn: bool) -> Iterator[Part]:
    model, (first, last), notes = result.model, result.span, result.notes
    yield Heading(model.name)
    if not notes.sensitivities:
        reason = (
            "No group's DI could be judged: a band takes about a day of decisions in two groups."
        )
        yield Paragraph(reason, "warn")
    yield Paragraph(
        f"in {numbers.length(last - first)}, from {numbers.moment(first)}. Drift paged on"
        f" {numbers.plural(result.drift_days, 'day')}. The four-fifths rule, paging whenever a"
        f" group's DI over the last day is under {model.floor:g}, would have paged on"
        f" {notes.plain_rule_pages:,}.",
        "note",
        f"{numbers.plural(result.pages, 'page')} and"
        f" {numbers.plural(len(result.alerts) - result.pages, 'ticket')}",
    )
    if result.alerts:
        yield alerts_table(result.alerts)
    if notes.sensitivities:
        yield Heading("The smallest fall in DI that pages", 3)
        yield Paragraph(
            "A fall of this size is caught in that time about half of the time.", "muted"
        )
        rows = [
            [own.attribute, own.group]
            + ["too few" if fall is None else numbers.percent(fall) for fall in (own.day, own.week)]
            for own in notes.sensitivities
        ]
        yield Table(["Attribute", "Group", *numeric("In a day", "In a week")], rows)
    for injected in result.injected:
        yield from _injected(injected)
    if drawn:
        from monitor.export.reports.band_charts import band_charts

        for window, name in ((DAY, "day"), (WEEK, "week")):
            yield Heading(f"DI over the last {name}, in its band", 3)
            yield band_charts(notes.curves(window), model.floor, result.alerts)


def _injected(injected: Injected) -> Iterator[Part]:
    def delay(hours: float | None) -> str:
        return "not caught" if hours is None else numbers.length(hours * HOUR)

    yield Heading(f"A fall of {injected.fall:.0%} for {injected.attribute} = {injected.group}", 3)
    yield Paragraph(delay(injected.median_hours), lead="Median time to the page:")
    rows = [[numbers.moment(own.start), delay(own.hours)] for own in injected.trials]
    yield Table(["Injected at", *numeric("Paged after")], rows)
