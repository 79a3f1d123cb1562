"""A report as gauges in Prometheus's text format."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.config.durations import HOUR, format_duration
from monitor.config.settings import Settings
from monitor.export import links
from monitor.export.alerts import VERDICTS, headline, measure_name, within, worse_before
from monitor.export.status import is_judged, nearest_window, releases_of
from monitor.incidents.incident import Incident
from monitor.signals.incidents import Scope
from monitor.signals.report import (
    Alert,
    Evidence,
    Keys,
    Labels,
    Metric,
    ModelReport,
    Report,
    Verdict,
)
from monitor.signals.windows import FINE
from monitor.stats.arrays import Floats
from monitor.stats.rates import ratio
from monitor.store.record import Entry

Text = bytes | memoryview
_LONG = 100_000
"""Copying fewer bytes is quicker than sending them as a part of their own."""
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})

_SIDES = ("lower", "upper")
_EVIDENCE = {
    "value": "value",
    "band_lower": "lower",
    "band_upper": "upper",
    "decisions": "n",
    "favorable": "favorable",
    "reference_decisions": "reference_n",
    "reference_favorable": "reference_favorable",
}


def labels_of(model: str, /, **others: str) -> str:
    """As they stand between a metric's name and its value."""
    return _labels(model, tuple(others), tuple(others.values()))


def written(
    model: str, names: tuple[str, ...], series: Iterable[tuple[str, ...]]
) -> pa.StringArray:
    """The labels of each series, for `lines_of`."""
    return pa.array([_labels(model, names, values) for values in series], pa.string())


def _labels(model: str, names: tuple[str, ...], values: tuple[str, ...]) -> str:
    return f"{{{_pairs(('model',), (model,))[1:]}{_pairs(names, values)}}} "


@lru_cache(maxsize=16_384)
def _pairs(names: tuple[str, ...], values: tuple[str, ...]) -> str:
    """Most are the same for many metrics and models."""
    escaped = (value.translate(_ESCAPES) for value in values)
    return "".join(map(',{}="{}"'.format, names, escaped))


class Gauges:
    """Gathers each metric's lines under its header. What is not a finite number is left out.

    prometheus-client formats one sample at a time, which at 100,000 series takes longer than the
    evaluation, and holds the interpreter meanwhile.
    """

    def __init__(self) -> None:
        self._families: dict[str, list[Text]] = {}

    def add(self, name: str, description: str, labels: str, value: float | None) -> None:
        """For a metric with a few series a model, which is not worth an array."""
        if value is not None and math.isfinite(value):
            self.add_lines(name, description, line_of(name, labels, value))

    def add_lines(self, name: str, description: str, lines: Text) -> None:
        if lines and name in self._families:
            self._families[name].append(lines)
        elif lines:
            header = f"# HELP fairmon_{name} {description}\n# TYPE fairmon_{name} gauge"
            self._families[name] = [header.encode(), lines]

    def render(self) -> list[Text]:
        """In parts, since a copy of them all would take as long as writing them."""
        parts: list[Text] = []
        for family in self._families.values():
            is_long = len(family[-1]) > _LONG
            parts += [*family, b"\n"] if is_long else [b"".join([*family, b"\n"])]
        return parts


def line_of(name: str, labels: str, value: float) -> bytes:
    """It begins with its line break."""
    return f"\nfairmon_{name}{labels}{value:.15g}".encode()


def lines_of(
    name: str, labels: pa.StringArray, values: Floats, times: pa.Array | None = None
) -> Text:
    """Each begins with its line break."""
    numbers = pa.array(values, mask=~np.isfinite(values))
    if numbers.null_count == len(values):
        return b""
    stamps = () if times is None else (" ", times.cast(pa.string()))
    parts = f"\nfairmon_{name}", labels, numbers.cast(pa.string()), *stamps
    lines = pc.binary_join_element_wise(*parts, "")
    _, ends, text = lines.buffers()
    return memoryview(text)[: np.frombuffer(ends, np.int32)[len(lines)]]


class Notices(NamedTuple):
    """What an owner is to hear of, beside open incidents."""

    drills: Sequence[Entry] = ()
    unwatched: Sequence[Alert] = ()
    """They have just ended by an edit of the settings, which is no recovery."""


_NO_NOTICES = Notices()


def render_report(
    report: Report | None,
    incidents: Sequence[Incident],
    settings: Settings,
    notices: Notices = _NO_NOTICES,
) -> list[Text]:
    gauges, reports = Gauges(), {one.model: one for one in report.models} if report else {}
    for drill in notices.drills:
        labels = labels_of(drill.model, incident=f"drill-{drill.id}", sender=drill.by)
        gauges.add("drill", "A test of the pager.", labels, 1)
    for alert in notices.unwatched:
        labels = labels_of(alert.model, incident=alert.id, headline=headline(alert))
        gauges.add("incident_unwatched", "It ended by an edit.", labels, 1)
    for model in settings.models:
        labels = labels_of(model.name, owner=model.owner)
        gauges.add("model_info", "A model that is watched.", labels, 1)
        gauges.add(
            "floor", "The DI under which di_floor fires.", labels_of(model.name), model.floor
        )
    _add_readings(gauges, reports.values())
    for model_report in reports.values():
        _add_model(gauges, model_report)
        _add_releases(gauges, model_report)
    for incident in incidents:
        _add_incident(gauges, incident, reports.get(incident.leader.model), settings.windows)
        for alert in incident.alerts:
            _add_alert(gauges, alert, incident, settings.windows)
    return gauges.render()


def _add_readings(gauges: Gauges, reports: Iterable[ModelReport]) -> None:
    """A metric is written for all models at once, apart from those whose values have no band."""
    labels: dict[tuple[Metric, int], list[pa.StringArray]] = defaultdict(list)
    figures: dict[tuple[Metric, int], list[Floats]] = defaultdict(list)
    for report in reports:
        for metric, readings in report.readings.items():
            for reading in readings:
                kind = metric, len(reading.figures)
                labels[kind].append(_of_reading(report.model, metric.labels, reading.labels))
                figures[kind].append(reading.figures.reshape(kind[1], -1))
    for kind in labels:
        series, rows = pa.concat_arrays(labels[kind]), np.concatenate(figures[kind], 1)
        for (name, description), values in zip(gauges_of(kind[0]), rows, strict=False):
            gauges.add_lines(name, description, lines_of(name, series, values))


def gauges_of(metric: Metric) -> list[tuple[str, str]]:
    """The name and description of its values, and of their band's edges."""
    edges = [(f"{metric.name}_band_{side}", f"The {side} edge of the band.") for side in _SIDES]
    return [(metric.name, metric.description), *edges]


@lru_cache(maxsize=65_536)
def _of_reading(model: str, names: tuple[str, ...], labels: Labels) -> pa.StringArray:
    return written(model, names, labels.listed())


def _add_model(gauges: Gauges, report: ModelReport) -> None:
    model, labels = report.model, labels_of(report.model)
    for name, description, value in (
        ("baseline_version", "The DI baseline in use.", report.baseline_version),
        ("model_evaluation_ok", "Whether it could be evaluated.", report.failure is None),
        ("model_last_decision_timestamp_seconds", "Its latest decision.", report.last_decision),
        ("model_judged", "Whether any DI or measure is judged now.", is_judged(report)),
    ):
        gauges.add(name, description, labels, value)
    for attribute, reference in report.references.items():
        labels = labels_of(model, attribute=attribute, reference=reference)
        gauges.add("reference_info", "The group that others are compared with.", labels, 1)
    firing = tuple((alert.signal, alert.attribute, alert.group) for alert in report.firing)
    states, active = _of_verdicts(model, report.verdicts, firing)
    gauges.add_lines("state", "The present state of a comparison.", states)
    gauges.add_lines("alert_active", "Whether the alert fires.", active)
    keys = frozenset(series.labels.keys for parts in report.readings.values() for series in parts)
    versions = frozenset(name for release in report.releases for name in (release.old, release.new))
    description = "A regular expression that matches only this name."
    gauges.add_lines("name_pattern_info", description, _of_patterns(model, keys, versions))


@lru_cache(maxsize=2048)
def _of_verdicts(
    model: str, verdicts: tuple[Verdict, ...], firing: tuple[tuple[str, str, str], ...]
) -> tuple[bytes, bytes]:
    """The lines of the states, and those of the alerts."""
    active = dict.fromkeys((verdict[:3] for verdict in verdicts), 0) | dict.fromkeys(firing, 1)
    states = [labels_of(model, **_identity(*one[:3]), state=one.state) for one in verdicts]
    alerts = {labels_of(model, **_identity(*one)): fires for one, fires in active.items()}
    return (
        b"".join(line_of("state", labels, 1) for labels in states),
        b"".join(line_of("alert_active", labels, fires) for labels, fires in alerts.items()),
    )


@lru_cache(maxsize=2048)
def _of_patterns(model: str, keys: frozenset[Keys], versions: frozenset[str]) -> bytes:
    """Dashboards select by these, since no format of Grafana's escapes every character."""
    names = sorted({key.group for its_keys in keys for key in its_keys} | versions)
    series = (labels_of(model, name=name, pattern=links.pattern_of(name)) for name in names if name)
    return b"".join(line_of("name_pattern_info", labels, 1) for labels in series)


def _add_releases(gauges: Gauges, report: ModelReport) -> None:
    for release in releases_of(report):
        pair = {name: getattr(release, name) for name in ("attribute", "group", "old", "new")}
        pair["shadow"] = _flag(release.shadow)
        for verdict in VERDICTS:
            labels = labels_of(report.model, **pair, verdict=verdict, quantity=release.quantity)
            description = "1 for the present verdict on the new version."
            gauges.add("version_verdict", description, labels, verdict == release.verdict)
        labels, (lower, upper) = labels_of(report.model, **pair), release.ci or (None, None)
        for name, description, value in (
            ("di_ratio", "The new DI over the old.", ratio(release.new_di, release.old_di)),
            ("di_ratio_ci_lower", "The lower limit of that ratio.", lower),
            ("di_ratio_ci_upper", "The upper limit of that ratio.", upper),
            ("decisions_needed", "About how many more would settle it.", release.needed),
        ):
            gauges.add(f"version_{name}", description, labels, value)


def _add_incident(
    gauges: Gauges, incident: Incident, report: ModelReport | None, windows: Sequence[float]
) -> None:
    """`incident_open` has only labels that last, since Alertmanager notifies when one changes."""
    leader, evidence = incident.leader, incident.present or incident.foremost.evidence

    def add(name: str, description: str, value: float | None, **labels: str) -> None:
        series = labels_of(leader.model, incident=leader.id, **labels)
        gauges.add(f"incident_{name}", description, series, value)

    if incident.notifies:
        lasting = _identity(*leader.subject[:3]) | {"severity": incident.severity}
        add("open", "An incident that notifies.", 1, escalation=str(incident.escalation), **lasting)
    words = {"headline": headline(incident.foremost), "measure": measure_name(evidence)}
    words |= _context(evidence, windows) | {"missed": _flag(incident.end is not None)}
    words |= {"present": _flag(incident.present is not None), "within": within(incident)}
    words["charts"] = links.of_alert(incident.foremost, report, windows)
    add("info", "What an incident is about.", 1, **words)
    add("acknowledged", "Whether reminders are stopped.", incident.acknowledgement is not None)
    add("alerts", "The alerts that it consists of.", len(incident.alerts))
    add("start_timestamp_seconds", "When its first alert began.", incident.start)
    if incident.told_by:
        teller = {"told_by": incident.told_by, "severity": incident.severity}
        add("shared", "Another's notification stands for it.", 1, **teller)
    if impact := incident.impact:
        unit = Scope.of(incident.harms[0]).quantity if impact.unfavorable is None else ""
        description = "The favourable decisions lost, or a measure's excess."
        add("lost", description, impact.lost, field=unit)
        for side, limit in zip(_SIDES, impact.lost_ci, strict=True):
            add(f"lost_ci_{side}", f"The {side} limit of that.", limit)
        among = impact.decisions if impact.unfavorable is None else impact.unfavorable
        add("candidates", "The decisions among which it was lost.", among)
    if worst := worse_before(incident, incident.foremost, evidence):
        add("worst", "Its figure at the worst, if that is not now.", worst.value)
    if cause := incident.cause:
        add("cause", "Its likeliest cause.", 1, cause=cause.cause, text=cause.finding)
    for name, field in _EVIDENCE.items():
        add(name, f"As it stands now: {name.replace('_', ' ')}.", getattr(evidence, field))


def _add_alert(gauges: Gauges, alert: Alert, incident: Incident, windows: Sequence[float]) -> None:
    identity = _identity(*alert.subject[:3]) | {"incident": alert.id}
    facts = _context(alert.evidence, windows) | {
        "severity": alert.severity,
        "part_of": alert.part_of or "",
        "acknowledged": _flag(incident.acknowledgement is not None),
        "planned": _flag(alert.planned),
        "missed": _flag(alert.end is not None),
    }
    labels = labels_of(alert.model, **identity, **facts)
    gauges.add("alert_info", "The incident of an alert.", labels, 1)
    labels = labels_of(alert.model, **identity)
    for name, field in _EVIDENCE.items():
        description = f"When the alert began: {name.replace('_', ' ')}."
        gauges.add(f"alert_{name}", description, labels, getattr(alert.evidence, field))


def _identity(signal: str, attribute: str, group: str) -> dict[str, str]:
    return {"signal": signal, "attribute": attribute, "group": group}


def _context(evidence: Evidence, windows: Sequence[float]) -> dict[str, str]:
    window = evidence.window if evidence.window <= FINE else round(evidence.window / HOUR) * HOUR
    return {
        "window": format_duration(window),
        "shown_window": format_duration(nearest_window(windows, evidence.window)),
        "reference": evidence.reference or "",
    }


def _flag(value: bool) -> str:
    return "true" if value else "false"
