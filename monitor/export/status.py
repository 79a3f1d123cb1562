"""What the monitor sees now: its own health, its models' states and their baselines."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client import Metric as Family
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from monitor.config.durations import MINUTE, format_duration
from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.counting.counts import NO_GROUP
from monitor.counting.joins import JoinStatus
from monitor.export.alerts import VERDICTS, change_json, evidence_json, headline, incident_json
from monitor.export.document import rfc3339
from monitor.incidents.incident import Incident
from monitor.signals import stored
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
from monitor.signals.state import Learned
from monitor.signals.table import SIGNALS
from monitor.stats.arrays import defined
from monitor.stats.families import Ratio
from monitor.store.store import Store

Labelled = Mapping[tuple[str, ...], float]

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


@dataclass
class KafkaHealth:
    client: str = ""
    problem: str | None = "not connected yet"
    lag: Labelled = field(default_factory=dict)
    silent: Labelled = field(default_factory=dict)
    gaps: Labelled = field(default_factory=dict)
    last_gap: Labelled = field(default_factory=dict)
    dead_letters_lost: int = 0


@dataclass(eq=False)
class Health(Collector):
    """Mappings are replaced and never changed, so that any thread may read them."""

    started: float
    evaluate_every: float
    kafka: KafkaHealth | None = None
    decisions: Mapping[str, float] = field(default_factory=dict)
    rejected: Mapping[str, int] = field(default_factory=dict)
    last_evaluation: float | None = None
    evaluation_seconds: float | None = None
    evaluation_failures: int = 0
    event_time_lag: float | None = None
    current: bool = False
    """Whether the last evaluation is recent, and saw recent counts."""
    store_problems: Mapping[str, str] = field(default_factory=dict)
    """By the kind of work that met it: a full disk still serves reads."""
    reload_ok: bool = True
    settings_agree: bool = True
    joins: Sequence[JoinStatus] = ()

    def note_store(self, work: str, problem: str | None) -> None:
        others = {kind: text for kind, text in self.store_problems.items() if kind != work}
        self.store_problems = others | {work: problem} if problem else others

    def render(self) -> bytes:
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        return generate_latest(registry)

    def collect(self) -> Iterator[Family]:
        decisions: Labelled = {(model,): count for model, count in self.decisions.items()}
        rejected: Labelled = {(reason,): count for reason, count in self.rejected.items()}
        yield _family("decisions_total", "Decisions counted.", decisions, "model")
        yield _family("records_rejected_total", "Records not counted.", rejected, "reason")
        for name, description, value in (
            ("start_time_seconds", "When the daemon started.", self.started),
            ("evaluate_every_seconds", "The time between evaluations.", self.evaluate_every),
            ("last_evaluation_timestamp_seconds", "The last to succeed.", self.last_evaluation),
            ("evaluation_duration_seconds", "How long the last took.", self.evaluation_seconds),
            ("evaluation_failures_total", "Evaluations that failed.", self.evaluation_failures),
            ("event_time_lag_seconds", "How far the counts are behind.", self.event_time_lag),
            ("store_up", "Whether the store can be read and written.", not self.store_problems),
            ("settings_reload_ok", "Whether the last reload was taken.", self.reload_ok),
            ("settings_agree", "Whether all replicas have the same models.", self.settings_agree),
        ):
            if value is not None:
                yield _family(name, description, {(): value})
        yield from _join_families(self.joins)
        if self.kafka:
            yield from _kafka_families(self.kafka)


def _kafka_families(kafka: KafkaHealth) -> Iterator[Family]:
    place, gap = ("topic", "partition"), ("topic", "kind")
    yield _family("kafka_up", "Whether all topics can be read.", {(): not kafka.problem})
    yield _family("kafka_client_info", "The client in use.", {(kafka.client,): 1}, "client")
    yield _family("kafka_lag_records", "Offsets still to be read.", kafka.lag, *place)
    yield _family("kafka_partition_silent_seconds", "Since its last record.", kafka.silent, *place)
    yield _family("kafka_gaps_total", "Times that unread records were lost.", kafka.gaps, *gap)
    yield _family("kafka_last_gap_timestamp_seconds", "The last such time.", kafka.last_gap, *gap)
    lost: Labelled = {(): kafka.dead_letters_lost}
    yield _family("dead_letters_lost_total", "Rejected records that could not be copied.", lost)


def _join_families(joins: Sequence[JoinStatus]) -> Iterator[Family]:
    """These come from the store, so every replica shows the same."""
    if not joins:
        return
    matched: Labelled = {(join.model, join.kind): join.matched for join in joins}
    yield _family(
        "join_matched_total", "Records joined to their decision.", matched, "model", "kind"
    )
    for name, state, description in (
        ("join_waiting", "waiting", "Waiting for their other side."),
        ("join_expired_total", "expired", "Whose other side never came."),
    ):
        sides: Labelled = {
            (join.model, join.kind, side): getattr(join, f"{side}s_{state}")
            for join in joins
            for side in ("decision", "record")
        }
        yield _family(name, description, sides, "model", "kind", "side")


def _family(name: str, description: str, values: Labelled, *labels: str) -> Family:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"fairmon_{name}", description, labels=labels)
    for series, value in values.items():
        family.add_metric(series, value)
    return family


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


def baselines_json(store: Store, model: Model) -> Json:
    state = stored.load(store, model).state
    baseline = state.baseline
    statistics = baseline.statistics if baseline else {}
    impact = statistics.get(DISPARATE_IMPACT.name)
    return {
        "model": model.name,
        "version": baseline and baseline.version,
        "disparate_impact": _usual_ratios(impact) if impact else [],
        "baselines": [
            {
                "of": name,
                "version": baseline.version,
                "start": rfc3339(float(learned.accepted_start.min())),
                "end": rfc3339(min(float(learned.accepted_end.max()), baseline.time)),
                "frozen": bool(learned.frozen.all()),
            }
            for name, learned in sorted(statistics.items())
            if baseline
        ],
        "accepted": [
            {
                "time": rfc3339(accepted.time),
                "start": rfc3339(accepted.start),
                "end": accepted.end and rfc3339(accepted.end),
                "reason": accepted.reason,
            }
            for accepted in state.acceptances
        ],
    }


@np.errstate(all="ignore")
def _usual_ratios(learned: Learned) -> list[Json]:
    ratios, sizes = Ratio().value(learned.accepted[:4]).tolist(), learned.accepted[0].tolist()
    return [
        {
            "attribute": key.attribute,
            "group": key.group,
            "di": defined(ratios[place]),
            "decisions": sizes[place],
            "dispersion": 1 + float(learned.noise.excess[place, 0]),
            "frozen": bool(learned.frozen[place]),
        }
        for place, key in enumerate(learned.keys)
        if key.group not in NO_GROUP
    ]
