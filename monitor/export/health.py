"""Metrics about the monitor itself. Counters are this process's own, and start at zero."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client import Metric as Family
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from monitor.counting.joining.status import JoinStatus

Labelled = Mapping[tuple[str, ...], float]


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
