"""What the monitor sees now: `/v1/status`, and what the pages and metrics share with it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from monitor.config.durations import MINUTE, format_duration
from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.export.health import Health
from monitor.export.rendering.json import rfc3339
from monitor.export.reports.alerts import (
    VERDICTS,
    change_json,
    evidence_json,
    headline,
    incident_json,
)
from monitor.incidents.incident import Incident
from monitor.signals.report import (
    DISPARATE_IMPACT,
    GROUP_DECISIONS,
    GROUP_FAVORABLE,
    Alert,
    Evidence,
    Metric,
    ModelReport,
    Release,
    Report,
    State,
    Verdict,
)
from monitor.signals.table import SIGNALS

Json = dict[str, Any]

OF_CHANGE = [signal.name for signal in SIGNALS if signal.sees_gaps]
"""The signals that see a gap between groups change."""
JUDGED = (State.OK, State.RECOVERED, State.OUT_OF_BAND, State.INCONCLUSIVE)

_LAGGING = 2 * MINUTE
_REASONS = {
    State.LEARNING: "There is not yet enough history for a band.",
    State.TOO_FEW: "There are too few decisions.",
    State.UNDEFINED: "The group or its reference is absent, or the reference's rate is zero.",
    State.STALE: "Counting is behind, or decisions have stopped.",
    State.INCONCLUSIVE: "It is past the limit, but that could be chance.",
    State.RECOVERED: "It is back to normal, while a longer window still holds the fault.",
}


class BandedValue(NamedTuple):
    value: float | None = None
    lower: float | None = None
    upper: float | None = None

    @property
    def band(self) -> tuple[float | None, float | None] | None:
        return None if self.lower is None and self.upper is None else (self.lower, self.upper)


def status_of(
    settings: Settings, report: Report | None, incidents: Sequence[Incident], health: Health
) -> Json:
    models = {model.name: model for model in settings.models}
    reports = [each for each in report.models if each.model in models] if report else []
    present = {name: now for each in reports for name, now in each.present.items()}
    windows = list(map(format_duration, settings.windows))
    return {
        "time": report and rfc3339(report.time),
        "problems": problems_of(report, health),
        "alerts": [
            _open_alert_json(alert, incident, present.get(alert.id))
            for incident in incidents
            for alert in incident.alerts
        ],
        "models": [_model_json(models[each.model], each, windows) for each in reports],
        "decisions": {model: round(count) for model, count in health.decisions.items()},
        "rejected": {reason: count for reason, count in health.rejected.items() if count},
        "joins": [join._asdict() for join in health.joins],
    }


def _open_alert_json(alert: Alert, incident: Incident, present: Evidence | None) -> Json:
    return incident_json(incident, alert) | {
        "headline": headline(alert),
        "present": evidence_json(present) if present else None,
        "acknowledged": incident.acknowledgement is not None,
        "cause": incident.cause,
    }


def problems_of(report: Report | None, health: Health) -> list[str]:
    """Why the monitor itself may not be believed."""
    problems = sorted(set(health.store_problems.values()))
    kafka = health.kafka
    if kafka and kafka.problem:
        problems.append(kafka.problem)
    if report is None:
        problems.append("nothing has been evaluated yet")
    elif not health.current:
        problems.append("the counts are not up to date, so no alert starts or ends")
    if _default_client_lags(health):
        problems.append(
            "counting has fallen behind Kafka. With `client: confluent` under `source.kafka`,"
            " fairmon reads about three times faster; it needs the `confluent` extra"
        )
    if not health.reload_ok:
        problems.append("the settings file was refused, and the old settings are in force")
    if not health.settings_agree:
        problems.append("the running replicas have different settings, and the latest are in force")
    return problems


def _default_client_lags(health: Health) -> bool:
    kafka = health.kafka
    if kafka is None or kafka.problem or kafka.client != "kafka-python":
        return False
    return any(kafka.lag.values()) and (health.event_time_lag or 0) > _LAGGING


def reason_of(verdict: Verdict) -> str:
    return verdict.reason or _REASONS.get(verdict.state, "")


def is_judged(report: ModelReport) -> bool:
    """Whether a change in any group's DI or measure would be seen now."""
    seeing = (each.signal in OF_CHANGE and each.state in JUDGED for each in report.verdicts)
    return not report.stopped and any(seeing)


def releases_of(report: ModelReport) -> list[Release]:
    """The gravest first. A stale model has none, so that no rollout goes on by an old verdict."""
    stale = all(verdict.state is State.STALE for verdict in report.verdicts)
    gravity = list(VERDICTS).index
    return [] if stale else sorted(report.releases, key=lambda each: gravity(each.verdict))


def release_json(report: ModelReport, version: str | None = None) -> Json:
    """The gravest verdict over all groups. With nothing to compare, it is `inconclusive`."""
    releases = [release for release in releases_of(report) if version in (None, release.new)]
    needed = [release.needed for release in releases if release.needed is not None]
    return {
        "model": report.model,
        "verdict": releases[0].verdict if releases else "inconclusive",
        "quantity": releases[0].quantity if releases else None,
        "needed": max(needed, default=None),
        "versions": [release._asdict() for release in releases],
    }


def nearest_window(windows: Sequence[float], length: float) -> float:
    return min(windows, key=lambda window: abs(math.log(window / length)))


def readings_of(report: ModelReport, metric: Metric, window: str) -> dict[Any, BandedValue]:
    """The metric's values in that window, by attribute, group and any further labels."""
    found = {}
    for reading in report.readings.get(metric, ()):
        keys, columns = reading.labels
        for column, (its_window, *others) in enumerate(columns):
            if its_window == window:
                figures = reading.figures[:, :, column].T
                defined = figures.astype(object)
                defined[~np.isfinite(figures)] = None
                for key, values in zip(keys, defined.tolist(), strict=True):
                    found[key.attribute, key.group, *others] = BandedValue(*values)
    return found


def verdicts_by_group(report: ModelReport) -> dict[tuple[str, str], list[Verdict]]:
    verdicts: dict[tuple[str, str], list[Verdict]] = {}
    for verdict in report.verdicts:
        verdicts.setdefault((verdict.attribute, verdict.group), []).append(verdict)
    return verdicts


def _model_json(model: Model, report: ModelReport, lengths: Sequence[str]) -> Json:
    verdicts, absent = verdicts_by_group(report), BandedValue()
    windows: dict[tuple[str, str], Json] = {}
    for window in lengths:
        ratios = readings_of(report, DISPARATE_IMPACT, window)
        sizes = readings_of(report, GROUP_DECISIONS, window)
        favorable = readings_of(report, GROUP_FAVORABLE, window)
        for key in sizes | ratios:
            ratio, size = ratios.get(key, absent), sizes.get(key, absent)
            windows.setdefault(key, {})[window] = {
                "di": ratio.value,
                "band": ratio.band,
                "n": size.value,
                "n_band": size.band,
                "favorable": favorable.get(key, absent).value,
            }
    sights: dict[tuple[str, str], list[Json]] = {}
    for sight in report.sights:
        seen = {"quantity": sight.quantity, "day": sight.day, "week": sight.week}
        sights.setdefault(sight[:2], []).append(seen)
    groups = [
        {
            "attribute": attribute,
            "group": group,
            "reference": report.references.get(attribute),
            **_states_json(verdicts.get((attribute, group), [])),
            "windows": by_window,
            "smallest_fall": sights.get((attribute, group), []),
        }
        for (attribute, group), by_window in windows.items()
    ]
    return {
        "name": model.name,
        "owner": model.owner,
        "floor": model.floor,
        "page_below": model.paging_floor,
        "baseline_version": report.baseline_version,
        "failure": report.failure,
        "last_decision": report.last_decision and rfc3339(report.last_decision),
        **_states_json(verdicts.get(("", ""), [])),
        "groups": groups,
        "release": release_json(report),
        "plans": [change_json(one.entry._replace(end=one.end)) for one in report.plans],
    }


def _states_json(verdicts: Sequence[Verdict]) -> Json:
    reasons = {verdict.signal: reason_of(verdict) for verdict in verdicts}
    return {
        "states": {verdict.signal: verdict.state for verdict in verdicts},
        "reasons": {signal: reason for signal, reason in reasons.items() if reason},
    }
