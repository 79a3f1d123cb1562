"""What the monitor sees now, as `/v1/status` and the pages give it."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from monitor.config.durations import MINUTE
from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.counting.counts import OVERFLOW
from monitor.export.health import Health
from monitor.export.rendering import numbers
from monitor.export.rendering.json import rfc3339
from monitor.export.reports.alerts import alert_json, evidence_json, headline, signal_name
from monitor.incidents.events import Event
from monitor.signals.report import (
    DISPARATE_IMPACT,
    GROUP_DECISIONS,
    GROUP_FAVORABLE,
    Metric,
    ModelReport,
    Release,
    Report,
    State,
    Verdict,
)

Json = dict[str, Any]

_OF_CHANGE = ("di_drift", "measure_gap")
OF_GAPS = (*_OF_CHANGE, "di_floor")
"""The signals that compare groups. Nothing is green unless they are judged."""
JUDGED = (State.OK, State.RECOVERED, State.OUT_OF_BAND, State.INCONCLUSIVE)
VERDICTS = ("worse", "inconclusive", "no_worse")
"""On a release, the gravest first."""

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
    def band(self) -> list[float | None] | None:
        return None if self.lower is self.upper is None else [self.lower, self.upper]


class Standing(NamedTuple):
    """A model in a few words. Only one whose groups are all judged and in their bands is `good`."""

    label: str
    tone: str
    reason: str = ""
    judged: bool = True


def status_of(
    settings: Settings, report: Report | None, events: Sequence[Event], health: Health
) -> Json:
    models = {model.name: model for model in settings.models}
    reports = [each for each in report.models if each.model in models] if report else []
    present = {name: now for each in reports for name, now in each.present.items()}
    return {
        "time": report and rfc3339(report.time),
        "problems": problems_of(report, health),
        "alerts": [
            alert_json(alert, event.record)
            | {
                "headline": headline(alert),
                "present": evidence_json(present[alert.id]) if alert.id in present else None,
                "acknowledged": event.acknowledgement is not None,
                "cause": event.cause,
            }
            for event in events
            for alert in event.alerts
        ],
        "models": [_model_json(models[each.model], each) for each in reports],
        "decisions": {model: round(count) for model, count in health.decisions.items()},
        "rejected": {reason: count for reason, count in health.rejected.items() if count},
        "joins": [join._asdict() for join in health.joins],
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
    lags = kafka and not kafka.problem and (health.event_time_lag or 0) > _LAGGING
    if kafka and lags and kafka.client == "kafka-python" and any(kafka.lag.values()):
        problems.append(
            "counting has fallen behind Kafka. With `client: confluent` under `source.kafka`,"
            " fairmon reads about three times faster; it needs the `confluent` extra"
        )
    if not health.reload_ok:
        problems.append("the settings file was refused, and the old settings are in force")
    if not health.settings_agree:
        problems.append("the running replicas have different settings, and the latest are in force")
    return problems


def reason_of(verdict: Verdict) -> str:
    return verdict.reason or _REASONS.get(verdict.state, "")


def standing_of(report: ModelReport, events: Sequence[Event]) -> Standing:
    """`events` are the model's open ones, the most urgent first."""
    if report.failure:
        return Standing("Failed", "bad", report.failure, False)
    judged, doubts = is_judged(report), doubts_among(report.verdicts)
    reason = _why_in_doubt(report, doubts, judged)
    if events:
        first = events[0]
        if first.planned:
            return Standing("Planned change", "", reason, judged)
        label, tone = ("Paging", "bad") if first.severity == "page" else ("Ticket open", "warn")
        return Standing(label, tone, reason, judged)
    if not judged:
        return Standing("Cannot tell", "warn", reason, False)
    if not doubts:
        return Standing("OK", "good")
    if doubts[0].state in JUDGED:
        return Standing("Inconclusive", "warn", reason)
    return Standing("Partly judged", "warn" if doubts[0].group == OVERFLOW else "", reason)


def is_judged(report: ModelReport) -> bool:
    """Whether a change in any group's DI or measure would be seen now."""
    return any(each.signal in _OF_CHANGE and each.state in JUDGED for each in report.verdicts)


def doubts_among(verdicts: Iterable[Verdict]) -> list[Verdict]:
    """What stands in the way of green: an overflow, a signal past its limit, an unjudged gap."""
    doubts = [
        verdict
        for verdict in verdicts
        if verdict.state in (State.INCONCLUSIVE, State.OUT_OF_BAND)
        or (verdict.state not in JUDGED and verdict.signal in OF_GAPS)
    ]

    def rank(doubt: Verdict) -> tuple[bool, bool, bool]:
        return doubt.group != OVERFLOW, doubt.state not in JUDGED, doubt.signal not in _OF_CHANGE

    return sorted(doubts, key=rank)


def _why_in_doubt(report: ModelReport, doubts: Sequence[Verdict], judged: bool) -> str:
    for alert in report.firing:
        if alert.signal == "no_data":
            return f"Decisions stopped at {numbers.moment(alert.onset or report.last_decision)}."
    if not judged:
        reasons = Counter(reason_of(each) for each in doubts if each.signal in _OF_CHANGE)
        return reasons.most_common(1)[0][0] if reasons else "No group can be compared yet."
    explained = [verdict for verdict in doubts if reason_of(verdict)]
    if not explained:
        return ""
    first, others = explained[0], len({verdict[1:3] for verdict in explained}) - 1
    more = f" {numbers.plural(others, 'more group')} in doubt." if others else ""
    whom = f"{first.attribute} = {first.group}" if first.attribute else first.group or "the model"
    return f"{signal_name(first.signal)} of {whom}: {reason_of(first)}{more}"


def releases_of(report: ModelReport) -> list[Release]:
    """None while the model is stale, so that no rollout goes on by an old verdict."""
    stale = all(verdict.state is State.STALE for verdict in report.verdicts)
    return [] if stale else sorted(report.releases, key=lambda each: VERDICTS.index(each.verdict))


def release_json(report: ModelReport, version: str | None = None) -> Json:
    """The gravest verdict over all groups. With nothing to compare, it is `inconclusive`."""
    releases = [release for release in releases_of(report) if version in (None, release.new)]
    needed = [release.needed for release in releases if release.needed is not None]
    return {
        "model": report.model,
        "verdict": releases[0].verdict if releases else "inconclusive",
        "needed": max(needed, default=None),
        "versions": [release._asdict() for release in releases],
    }


def nearest_window(windows: Sequence[float], length: float) -> float:
    return min(windows, key=lambda window: abs(math.log(window / length)))


def readings_of(
    report: ModelReport, metric: Metric, window: str | None = None
) -> dict[tuple[str, ...], BandedValue]:
    """By attribute, group, window and the metric's further labels."""
    return {
        labels: BandedValue(*[figure if math.isfinite(figure) else None for figure in figures])
        for series in report.readings.get(metric, ())
        for labels, figures in series.by_labels().items()
        if window in (None, labels[2])
    }


def _model_json(model: Model, report: ModelReport) -> Json:
    verdicts: dict[tuple[str, str], list[Verdict]] = {}
    for verdict in report.verdicts:
        verdicts.setdefault((verdict.attribute, verdict.group), []).append(verdict)
    ratios, sizes = readings_of(report, DISPARATE_IMPACT), readings_of(report, GROUP_DECISIONS)
    favorable, absent = readings_of(report, GROUP_FAVORABLE), BandedValue()
    windows: dict[tuple[str, str], Json] = {}
    for labels in sizes | ratios:
        attribute, group, window = labels
        ratio, size = ratios.get(labels, absent), sizes.get(labels, absent)
        windows.setdefault((attribute, group), {})[window] = {
            "di": ratio.value,
            "band": ratio.band,
            "n": size.value,
            "n_band": size.band,
            "favorable": favorable.get(labels, absent).value,
        }
    groups = [
        {"attribute": attribute, "group": group, "reference": report.references.get(attribute)}
        | _states_json(verdicts.get((attribute, group), []))
        | {"windows": by_window}
        for (attribute, group), by_window in windows.items()
    ]
    return {
        "name": model.name,
        "owner": model.owner,
        "floor": model.floor,
        "baseline_version": report.baseline_version,
        "failure": report.failure,
        "last_decision": report.last_decision and rfc3339(report.last_decision),
        **_states_json(verdicts.get(("", ""), [])),
        "groups": groups,
        "release": release_json(report),
    }


def _states_json(verdicts: Sequence[Verdict]) -> Json:
    reasons = {verdict.signal: reason_of(verdict) for verdict in verdicts}
    return {
        "states": {verdict.signal: verdict.state for verdict in verdicts},
        "reasons": {signal: reason for signal, reason in reasons.items() if reason},
    }
