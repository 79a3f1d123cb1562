"""The daemon's own page: what fires, and each DI in its band."""

from collections.abc import Callable, Iterator, Sequence
from urllib.parse import quote

import numpy as np

from monitor.config.durations import DAY, WEEK, format_duration
from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.export.health import Health
from monitor.export.rendering import numbers
from monitor.export.rendering.document import (
    Badge,
    Cell,
    Document,
    Heading,
    Link,
    Paragraph,
    Part,
    Table,
    numeric,
)
from monitor.export.rendering.html import page
from monitor.export.reports.alerts import alerts_table
from monitor.export.reports.band_charts import band_charts
from monitor.export.reports.status import Json, status_of
from monitor.signals.curves import Curve
from monitor.signals.report import Incident, ModelReport, Report, State
from monitor.signals.stored import incidents_of
from monitor.stats.arrays import Floats
from monitor.store.store import Store

Curves = Callable[[str, Floats, float], list[Curve]]
"""From a model's name, times and a window."""

_TONES = {State.OK: "good", State.OUT_OF_BAND: "bad"}
_DRAWN_MODELS = 3
_POINTS = 144
_WINDOWS_DRAWN = 24


def status_page(
    settings: Settings,
    report: Report | None,
    health: Health,
    store: Store,
    curves: Curves,
    only: str | None,
) -> str:
    status = status_of(settings, report, (), health)
    models = {model.name: model for model in settings.chosen(only)}
    reports = [own for own in report.models if own.model in models] if report else []
    reports.sort(key=lambda own: not own.firing)
    parts: list[Part] = (
        [Paragraph(f"As of {numbers.moment(report.time)}", "muted")] if report else []
    )
    parts += [Paragraph(own + ".", "warn", "Cannot tell:") for own in status["problems"]]
    if len(reports) > 1:
        parts.append(_overview(reports, models))
    if report:
        details = {own["name"]: own for own in status["models"]}
        for own in reports[:_DRAWN_MODELS]:
            parts += _model(
                models[own.model], own, details[own.model], report.time, settings, store, curves
            )
    if status["rejected"]:
        rejected = [[reason, numbers.count(count)] for reason, count in status["rejected"].items()]
        parts += [
            Heading("Rejected since this process started"),
            Table(["Reason", *numeric("Records")], rejected),
        ]
    if health.joins:
        parts += [Heading("Joins"), _joins(health)]
    refresh = max(round(2 * settings.evaluate_every), 10)
    return page(Document("fairmon" if only is None else f"fairmon: {only}", parts, refresh=refresh))


def _badge(state: State | None) -> Cell:
    return Badge(state.replace("_", " "), _TONES.get(state, "warn")) if state else ""


def _summary(report: ModelReport) -> Badge:
    if report.firing:
        return Badge(
            numbers.plural(len({own.signal for own in report.firing}), "signal") + " firing", "bad"
        )
    states = [own.state for own in report.verdicts if own.signal == "di_drift"]
    if State.OK in states:
        return Badge("nothing is firing", "good")
    return Badge(f"cannot tell: {states[0].replace('_', ' ')}", "warn")


def _overview(reports: list[ModelReport], models: dict[str, Model]) -> Table:
    rows: list[list[Cell]] = [
        [
            Link(own.model, f"/models/{quote(own.model, safe='')}"),
            models[own.model].owner,
            _summary(own),
            ", ".join(sorted({incident.signal for incident in own.firing})),
        ]
        for own in reports
    ]
    return Table(["Model", "Owner", "State", "Firing"], rows)


def _model(
    model: Model,
    report: ModelReport,
    details: Json,
    now: float,
    settings: Settings,
    store: Store,
    curves: Curves,
) -> Iterator[Part]:
    summary = _summary(report)
    yield Heading(model.name)
    yield Paragraph(f"Owner: {model.owner}.", summary.tone, summary.text.capitalize() + ".")
    firsts, rest = _first_of_each_signal(report.firing)
    if firsts:
        yield alerts_table(firsts)
    window = _window_to_draw(report, details, settings, model.min_sample)
    span = min(window * _WINDOWS_DRAWN, 8 * WEEK)
    incidents = incidents_of(store, model.name, now - max(span, WEEK))
    drawn = curves(model.name, np.linspace(now - span, now, _POINTS + 1), window)
    in_view = [own for own in incidents if (own.end or now) > now - span]
    charts = band_charts(drawn, model.floor, in_view)
    if charts.figures:
        yield Heading(f"DI over the last {format_duration(window)}, in its band", 3)
        yield charts
        yield Paragraph("The dashed line is the floor. Red marks an alert. Times are UTC.", "muted")
    if rest:
        yield Heading("Also firing", 3)
        yield alerts_table(rest)
    if details["groups"]:
        yield Heading("Groups", 3)
        yield _groups(details, [format_duration(own) for own in settings.windows])
    if ended := [own for own in incidents if own.end is not None]:
        yield Heading("Alerts that have ended", 3)
        yield alerts_table(ended[::-1][:20])
    card = Link("Model card", f"/models/{quote(model.name, safe='')}/card.yaml")
    yield Table([""] * 3, [[card, Link("Runbook", "/runbook"), Link("As JSON", "/v1/status")]])


def _first_of_each_signal(firing: Sequence[Incident]) -> tuple[list[Incident], list[Incident]]:
    """And the rest. One fault shows in many groups, so the first alert stands for the others."""
    firsts: dict[str, Incident] = {}
    rest = []
    for own in sorted(firing, key=lambda own: (own.severity != "page", own.start)):
        if own.signal in firsts:
            rest.append(own)
        else:
            firsts[own.signal] = own
    return list(firsts.values()), rest


def _window_to_draw(report: ModelReport, details: Json, settings: Settings, least: int) -> float:
    """The nearest to a firing alert's, or else the shortest in which most groups have enough."""
    if drifts := [own.evidence.window for own in report.firing if own.signal == "di_drift"]:
        return min(settings.windows, key=lambda own: abs(np.log(own / min(drifts))))
    for window in settings.windows:
        sizes = [
            own["windows"].get(format_duration(window), {}).get("n") or 0
            for own in details["groups"]
        ]
        if window >= DAY or (sizes and np.median(sizes) >= 4 * least):
            return window
    return settings.windows[-1]


def _groups(details: Json, windows: list[str]) -> Table:
    rows: list[list[Cell]] = []
    for own in sorted(details["groups"], key=lambda own: (own["attribute"], own["group"])):
        states, is_reference = own["states"], own["group"] == own["reference"]
        row: list[Cell] = [own["attribute"], own["group"]]
        for window in windows:
            seen = own["windows"].get(window, {})
            row += ["reference" if is_reference else numbers.ratio(seen.get("di"))]
            row += [numbers.count(seen.get("n"))]
        rows.append(
            [*row, *(_badge(states.get(name)) for name in ("di_drift", "di_floor", "sample_size"))]
        )
    headings = [own for window in windows for own in numeric(f"DI {window}", f"n {window}")]
    return Table(["Attribute", "Group", *headings, "Drift", "Floor", "Volume"], rows)


def _joins(health: Health) -> Table:
    headings = ["Model", "Kind", *numeric("Matched", "Decisions waiting", "Records waiting")]
    headings += numeric("Decisions never matched", "Records never matched")
    rows = [
        [
            own.model,
            own.kind,
            *map(numbers.count, (own.matched, own.decisions_waiting, own.records_waiting)),
            *map(numbers.count, (own.decisions_expired, own.records_expired)),
        ]
        for own in health.joins
    ]
    return Table(headings, rows)
