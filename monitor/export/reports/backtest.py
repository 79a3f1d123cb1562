"""A backtest as JSON, and as a document for someone who must decide whether to take the pager."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from monitor.backtest.injection import Injected, Trial
from monitor.backtest.running import Backtest, ModelBacktest
from monitor.config.durations import DAY, HOUR, WEEK, format_duration
from monitor.counting.reasons import MEANINGS
from monitor.export.rendering import numbers
from monitor.export.rendering.document import (
    Badge,
    Cell,
    Charts,
    Document,
    Heading,
    Paragraph,
    Part,
    Table,
    Terms,
    facts,
    numeric,
    section,
    software,
)
from monitor.export.rendering.json import rfc3339
from monitor.export.reports import alerts
from monitor.export.reports.alerts import alert_json, alerts_table, finding, headline, measure_name
from monitor.export.reports.band_charts import band_charts, band_plot, chart_of, key
from monitor.signals.report import Alert
from monitor.signals.versions import gravest

_POINTS = 500
_VERDICTS = {
    "worse": Badge("Worse", "bad"),
    "no_worse": Badge("No worse", "good"),
    "inconclusive": Badge("Cannot tell yet"),
}
_TERMS = {
    "Page": "An alert that calls whoever is on duty, at any hour.",
    "Ticket": "An alert that can wait for working hours.",
    "DI": "A group's rate of favourable outcomes divided by the reference group's. 1 is equal.",
    "Expected band": "The range in which the model's own history says that a figure should stay.",
}


def as_json(result: Backtest) -> dict[str, Any]:
    return {
        "rows": result.log.tally.rows,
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
        "outcome_values": tested.outcome_values,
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
    trials = [
        {"start": rfc3339(trial.start), "hours": trial.hours, "pages_anyway": trial.pages_anyway}
        for trial in injected.trials
    ]
    summary = {"fall": injected.fall, "median_hours": injected.median_hours, "trials": trials}
    return injected.target._asdict() | summary


def document(result: Backtest, config: Path, drawn: bool) -> Document:
    """Charts are worked out only if they are `drawn`."""
    parts: list[Part] = [
        Paragraph(f"{name} has no decisions here, so it was not tested.", "warn")
        for name in result.without_decisions
    ]
    for tested in result.models:
        parts += _model(tested, drawn)
    rows = result.log.tally.rows
    replayed = {
        "Data": ", ".join(result.log.sources),
        "Rows": f"{rows.read:,} read, {rows.counted:,} counted",
        "Settings": str(config),
        "Method": f"Evaluated every {format_duration(result.every)}, each time from the past alone",
        "Software": software(),
    }
    parts += [Heading("What was replayed"), facts(replayed)]
    left_out = [[f"{n:,}", why, MEANINGS.get(why, "")] for why, n in rows.rejected.items()]
    parts += section("Rows left out", [*numeric("Rows"), "Reason", "Meaning"], left_out)
    return Document("Backtest: the alerts that past decisions would have raised", parts)


def _model(tested: ModelBacktest, drawn: bool) -> Iterator[Part]:
    yield Heading(tested.model.name)
    yield from _answer(tested)
    yield Terms(_TERMS)
    for injected in tested.injected:
        yield from _injected(injected, tested, drawn)
    for title, incidents in (("Pages", tested.pages), ("Tickets", tested.tickets)):
        if incidents:
            yield Heading(title, 3)
            yield alerts_table([alert for incident in incidents for alert in incident])
    yield from _releases(tested)
    if tested.sensitivities:
        yield from _sensitivities(tested)
    if drawn:
        yield from _charts(tested)
    yield Heading("How it was counted", 3)
    yield _contract(tested)


def _answer(tested: ModelBacktest) -> Iterator[Paragraph]:
    model, (first, last) = tested.model, tested.span
    lead = (
        f"{numbers.plural(len(tested.pages), 'page')} and"
        f" {numbers.plural(len(tested.tickets), 'ticket')} in {numbers.length(last - first)}."
    )
    text = "Alerts with one cause count once."
    if model.outcome:
        text += (
            f" A page for a change in DI was firing on {numbers.plural(tested.drift_days, 'day')}."
            f" The four-fifths rule, which pages whenever a group's DI over the last day is under"
            f" {model.floor:g}, would have paged on {tested.four_fifths_days:,}."
        )
    yield Paragraph(text, "note", lead)
    if model.outcome and not any(row.day or row.week for row in tested.sensitivities):
        yield Paragraph(
            "At the end of this log no group's DI could be judged, so the lack of a page says"
            " nothing. That takes at least a day of history, and enough decisions in two groups.",
            "warn",
        )
    if tested.holidays:
        yield Paragraph(
            f"{tested.holidays} Add `holidays: {tested.holidays.setting}` to the model's settings,"
            " and such days will not page.",
            "warn",
        )


def _charts(tested: ModelBacktest) -> Iterator[Part]:
    if tested.sensitivities:
        first, last = tested.span
        window, name = (WEEK, "week") if last - first > 4 * WEEK else (DAY, "day")
        curves = tested.replayed.curves(window, np.linspace(first, last, _POINTS))
        yield Heading(f"Each group's DI over the {name} before, through the whole log", 3)
        yield band_charts(curves, tested.model.floor, tested.alerts)
    for noun, incidents in (("page", tested.pages), ("ticket", tested.tickets)):
        if incidents:
            yield Heading(f"What raised each {noun}", 3)
            yield Charts([_alert_chart(incident[0], tested.model.floor) for incident in incidents])


def _alert_chart(alert: Alert, floor: float) -> tuple[str, Markup]:
    """Over the window that raised it, in the band of that time. An outage has no line to draw."""
    caption = f"{numbers.moment(alert.start)}: {headline(alert)}"
    if not alert.chart or all(value is None for value in alert.chart.values):
        return caption, Markup("<p>{}.</p>").format(finding(alert.evidence))
    if alert.chart.beside:
        return caption, chart_of(alert)[1]
    name = measure_name(alert.evidence)
    times, values, lower, upper = np.array(alert.chart[:4], float)
    of_di = name == "DI"
    plot = band_plot(times, values, lower, upper, floor if of_di else None, [(alert.start, None)])
    line = f"{name} over the {numbers.length(alert.evidence.window)} before"
    return caption, plot + key(line, floor=of_di)


def _injected(injected: Injected, tested: ModelBacktest, drawn: bool) -> Iterator[Part]:
    who, trials = " = ".join(injected.target), injected.trials
    yield Heading(f"If {who} lost {100 * injected.fall:.3g}% of its favourable outcomes", 3)
    caught = sum(trial.page is not None for trial in trials)
    lead = "It would usually not page." if caught else "It would not have paged."
    if injected.median_hours is not None:
        usually = " at the median" * (len(trials) > 1)
        lead = f"It pages after {numbers.length(injected.median_hours * HOUR)}{usually}."
    text = "A page that the log raises anyway does not count."
    if len(trials) > 1:
        text = f"The fall was tried on {len(trials)} dates, and caught on {caught}. {text}"
    yield Paragraph(text, "warn" if injected.median_hours is None else "note", lead)
    rows = [[numbers.moment(trial.start), _trial_result(trial)] for trial in trials]
    yield Table(["The fall begins", "Result"], rows)
    if drawn:
        yield Charts(list(_fall_chart(injected, tested)))


def _trial_result(trial: Trial) -> str:
    if trial.page:
        return f"Paged after {numbers.length(trial.page.start - trial.start)}"
    anyway = ". The log pages for this group then without it" * trial.pages_anyway
    return f"Not caught in {numbers.length(trial.end - trial.start)}{anyway}"


def _fall_chart(injected: Injected, tested: ModelBacktest) -> Iterator[tuple[str, Markup]]:
    """The typical trial over the window that paged, beside the log as it is."""
    trial, page = injected.typical, injected.typical.page
    window = page.evidence.window if page else WEEK
    reach = 2 * max(page.start - trial.start, window, HOUR) if page else trial.end - trial.start
    start, end = max(trial.start - reach, tested.span[0]), min(trial.start + reach, trial.end)
    times = np.linspace(start, max(end, page.start) if page else end, _POINTS)
    against = page.evidence.reference if page else None
    fallen, real = (
        injected.target.curve_among(replayed.curves(window, times), against)
        for replayed in (trial.replayed, tested.replayed)
    )
    if fallen and real:
        plot = band_plot(
            fallen.times,
            fallen.values,
            fallen.lower,
            fallen.upper,
            spans=[(page.start, page.end)] if page else [],
            beside=np.interp(fallen.times, real.times, real.values),
            marks=[(trial.start, "The fall begins")],
        )
        line = f"DI over the {numbers.length(window)} before, with the fall"
        caption = f"{injected.target.group} against {fallen.reference}"
        yield caption, plot + key(line, floor=False, beside="Without it")


def _releases(tested: ModelBacktest) -> list[Part]:
    rows: list[list[Cell]] = [
        [
            f"{release.attribute} = {release.group}",
            f"{release.new}{' (shadow)' * release.shadow} beside {release.old}",
            _VERDICTS[release.verdict],
            alerts.quantity_name(found.quantity, found.is_measure),
            *(alerts.judged_figure(found, value) for value in (found.old, found.new)),
        ]
        for release in tested.replayed.releases
        for found in [gravest(release.quantities)]
    ]
    headings = ["Group", "Versions", "The new one is", "In", *numeric("Old", "New")]
    return section("Versions that ran side by side", headings, rows)


def _sensitivities(tested: ModelBacktest) -> Iterator[Part]:
    def shown(fall: float | None) -> str:
        if fall is None:
            return "too few decisions"
        return numbers.percent(fall, 0 if fall > 0.1 else 1)

    yield Heading("How small a fall would page", 3)
    yield Paragraph(
        "If a group loses this part of its favourable outcomes, it pages in that time about half"
        " of the time. Larger falls page sooner. The figures are for the log's last four weeks.",
        "muted",
    )
    rows = [
        [f"{row.attribute} = {row.group}", shown(row.day), shown(row.week)]
        for row in tested.sensitivities
    ]
    yield Table(["Group", *numeric("Within a day", "Within a week")], rows)


def _contract(tested: ModelBacktest) -> Table:
    model, outcome, (first, last) = tested.model, tested.model.outcome, tested.span
    seen = {kind: ", ".join(map(repr, values)) for kind, values in tested.outcome_values.items()}
    favorable = outcome.in_words if outcome else None
    measures = [f"{measure.field} ({measure.better} is better)" for measure in model.measures]
    return facts(
        {
            "Period": f"{numbers.moment(first)} to {numbers.moment(last)}",
            "Favourable": favorable,
            "Unfavourable": seen.get("unfavorable"),
            "Missing, so left out": seen.get("missing"),
            "Outcomes, worst first": ", ".join(outcome.order) if outcome else None,
            "Measures": ", ".join(measures),
            "Reference groups": ", ".join(map(" = ".join, tested.references.items())),
            "Holidays": ", ".join(model.holidays),
            "False pages allowed": f"{model.false_pages_per_year:g} a year",
        }
    )
