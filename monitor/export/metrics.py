"""A Report as metrics. Labels rarely change, so each set is written once and kept."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from monitor.config.durations import HOUR, format_duration
from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.export import links
from monitor.export.exposition import Gauges, Text, written
from monitor.export.reports.alerts import headline, measure_name, within, worse_before
from monitor.export.reports.status import (
    VERDICTS,
    is_judged,
    nearest_window,
    releases_of,
)
from monitor.incidents.incident import Incident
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
from monitor.signals.scope import Scope
from monitor.signals.windows import FINE
from monitor.stats.arrays import Floats
from monitor.store.record import Entry

_ALERT = ("signal", "attribute", "group")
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
    gauges = Gauges()
    for drill in notices.drills:
        labels = {"incident": f"drill-{drill.id}", "sender": drill.by}
        gauges.add_one("drill", "A test of the pager.", drill.model, labels, 1)
    for alert in notices.unwatched:
        labels = {"incident": alert.id, "headline": headline(alert)}
        gauges.add_one("incident_unwatched", "It ended by an edit.", alert.model, labels, 1)
    for model in settings.models:
        _add_settings(gauges, model)
    for model_report in report.models if report else ():
        _add_readings(gauges, model_report)
        _add_verdicts(gauges, model_report)
        _add_releases(gauges, model_report)
        _add_patterns(gauges, model_report)
    reports = {one.model: one for one in report.models} if report else {}
    for incident in incidents:
        _add_incident(gauges, incident, reports.get(incident.leader.model), settings.windows)
        for alert in incident.alerts:
            _add_alert(gauges, alert, incident, settings.windows)
    return gauges.render()


def _add_settings(gauges: Gauges, model: Model) -> None:
    gauges.add_one("model_info", "A model that is watched.", model.name, {"owner": model.owner}, 1)
    gauges.add_one("floor", "The DI under which di_floor fires.", model.name, {}, model.floor)


def _add_readings(gauges: Gauges, report: ModelReport) -> None:
    model = report.model
    for name, description, value in (
        ("baseline_version", "The DI baseline in use.", report.baseline_version),
        ("model_evaluation_ok", "Whether it could be evaluated.", report.failure is None),
        ("model_last_decision_timestamp_seconds", "Its latest decision.", report.last_decision),
    ):
        gauges.add_one(name, description, model, {}, value)
    for attribute, reference in report.references.items():
        named = {"attribute": attribute, "reference": reference}
        gauges.add_one(
            "reference_info", "The group that others are compared with.", model, named, 1
        )
    for metric, readings in report.readings.items():
        for reading in readings:
            labels = _of_reading(model, metric.labels, reading.labels)
            for (name, description), values in zip(
                gauges_of(metric), reading.figures, strict=False
            ):
                gauges.add(name, description, labels, values)


@cache
def gauges_of(metric: Metric) -> list[tuple[str, str]]:
    """The name and description of its values, and of their band's edges."""
    edges = [(f"{metric.name}_band_{side}", f"The {side} edge of the band.") for side in _SIDES]
    return [(metric.name, metric.description), *edges]


@lru_cache(maxsize=65_536)
def _of_reading(model: str, names: tuple[str, ...], labels: Labels) -> pa.StringArray:
    return written(model, names, labels.listed())


def _add_verdicts(gauges: Gauges, report: ModelReport) -> None:
    model = report.model
    firing = tuple((alert.signal, alert.attribute, alert.group) for alert in report.firing)
    states, alerts, active = _of_verdicts(model, report.verdicts, firing)
    gauges.add("state", "The present state of a comparison.", states, np.ones(len(states)))
    gauges.add("alert_active", "Whether the alert fires.", alerts, active)
    judged = is_judged(report)
    gauges.add_one("model_judged", "Whether any DI or measure is judged now.", model, {}, judged)


@lru_cache(maxsize=2048)
def _of_verdicts(
    model: str, verdicts: tuple[Verdict, ...], firing: tuple[tuple[str, ...], ...]
) -> tuple[pa.StringArray, pa.StringArray, Floats]:
    """The labels of the states, and those of the alerts with their values."""
    states = [verdict[:4] for verdict in verdicts]
    active = dict.fromkeys((state[:3] for state in states), 0.0) | dict.fromkeys(firing, 1.0)
    return (
        written(model, (*_ALERT, "state"), states),
        written(model, _ALERT, active),
        np.array([*active.values()]),
    )


def _add_releases(gauges: Gauges, report: ModelReport) -> None:
    for release in releases_of(report):
        labels = {name: getattr(release, name) for name in ("attribute", "group", "old", "new")}
        labels["shadow"] = _flag(release.shadow)
        for verdict in VERDICTS:
            gauges.add_one(
                "version_verdict",
                "1 for the present verdict on the new version.",
                report.model,
                labels | {"verdict": verdict, "quantity": release.quantity},
                verdict == release.verdict,
            )
        old, new = release.old_di, release.new_di
        lower, upper = release.ci or (None, None)
        for name, description, value in (
            (
                "di_ratio",
                "The new DI over the old.",
                new / old if old and new is not None else None,
            ),
            ("di_ratio_ci_lower", "The lower limit of that ratio.", lower),
            ("di_ratio_ci_upper", "The upper limit of that ratio.", upper),
            ("decisions_needed", "About how many more would settle it.", release.needed),
        ):
            gauges.add_one(f"version_{name}", description, report.model, labels, value)


def _add_patterns(gauges: Gauges, report: ModelReport) -> None:
    """Dashboards select by these, since no format of Grafana's escapes every character."""
    keys = frozenset(series.labels.keys for parts in report.readings.values() for series in parts)
    versions = frozenset(name for release in report.releases for name in (release.old, release.new))
    labels = _of_patterns(report.model, keys, versions)
    description = "A regular expression that matches only this name."
    gauges.add("name_pattern_info", description, labels, np.ones(len(labels)))


@lru_cache(maxsize=2048)
def _of_patterns(model: str, keys: frozenset[Keys], versions: frozenset[str]) -> pa.StringArray:
    names = {key.group for its_keys in keys for key in its_keys} | versions
    pairs = [(name, links.pattern_of(name)) for name in sorted(names) if name]
    return written(model, ("name", "pattern"), pairs)


def _add_incident(
    gauges: Gauges, incident: Incident, report: ModelReport | None, windows: Sequence[float]
) -> None:
    """`incident_open` has only labels that last, since Alertmanager notifies when one changes."""
    leader, evidence = incident.leader, incident.present or incident.foremost.evidence

    def add(name: str, description: str, value: float | None, **labels: str) -> None:
        named = {"incident": leader.id} | labels
        gauges.add_one(f"incident_{name}", description, leader.model, named, value)

    if incident.notifies:
        lasting = _identity(leader) | {"severity": incident.severity}
        add("open", "An event that notifies.", 1, escalation=str(incident.escalation), **lasting)
    words = {"headline": headline(incident.foremost), "measure": measure_name(evidence)}
    words |= _context(evidence, windows) | {"missed": _flag(incident.end is not None)}
    words |= {"present": _flag(incident.present is not None), "within": within(incident)}
    words["charts"] = links.of_alert(incident.foremost, report, windows)
    add("info", "What an event is about.", 1, **words)
    add("acknowledged", "Whether reminders are stopped.", incident.acknowledgement is not None)
    add("alerts", "The alerts that it consists of.", len(incident.alerts))
    add("start_timestamp_seconds", "When its first alert began.", incident.start)
    if incident.told_by:
        teller = {"told_by": incident.told_by, "severity": incident.severity}
        add("shared", "Another's notification stands for it.", 1, **teller)
    if impact := incident.impact:
        unit = Scope.of(incident.harms[0]).quantity if impact.unfavorable is None else ""
        add(
            "lost", "The favourable decisions lost, or a measure's excess.", impact.lost, field=unit
        )
        for side, limit in zip(_SIDES, impact.lost_ci, strict=True):
            add(f"lost_ci_{side}", f"The {side} limit of that.", limit)
        among = impact.decisions if impact.unfavorable is None else impact.unfavorable
        add("candidates", "The decisions among which it was lost.", among)
    if worst := worse_before(incident, incident.foremost, evidence):
        add("worst", "Its figure at the worst, if that is not now.", worst.value)
    if incident.cause:
        add(
            "cause",
            "Its likeliest cause.",
            1,
            cause=incident.cause.cause,
            text=incident.cause.finding,
        )
    for name, value in _figures(evidence).items():
        add(name, f"As it stands now: {name.replace('_', ' ')}.", value)


def _add_alert(gauges: Gauges, alert: Alert, incident: Incident, windows: Sequence[float]) -> None:
    labels = _identity(alert) | {"incident": alert.id}
    facts = _context(alert.evidence, windows) | {
        "severity": alert.severity,
        "part_of": alert.part_of or "",
        "acknowledged": _flag(incident.acknowledgement is not None),
        "planned": _flag(alert.planned),
        "missed": _flag(alert.end is not None),
    }
    gauges.add_one("alert_info", "The incident of an alert.", alert.model, labels | facts, 1)
    for name, value in _figures(alert.evidence).items():
        description = f"When the alert began: {name.replace('_', ' ')}."
        gauges.add_one(f"alert_{name}", description, alert.model, labels, value)


def _identity(alert: Alert) -> dict[str, str]:
    return {name: getattr(alert, name) for name in _ALERT}


def _context(evidence: Evidence, windows: Sequence[float]) -> dict[str, str]:
    window = evidence.window if evidence.window <= FINE else round(evidence.window / HOUR) * HOUR
    return {
        "window": format_duration(window),
        "shown_window": format_duration(nearest_window(windows, evidence.window)),
        "reference": evidence.reference or "",
    }


def _figures(evidence: Evidence) -> dict[str, float | None]:
    return {name: getattr(evidence, field) for name, field in _EVIDENCE.items()}


def _flag(value: bool) -> str:
    return "true" if value else "false"
