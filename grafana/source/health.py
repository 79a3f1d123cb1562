"""The monitor's own health."""

from grafana.source.overview import evaluation_age, replicas
from grafana.source.panels import add_rows, board, graph, number, table
from grafana.source.variables import JOB

_WORKS = {0: "red", 1: "green"}


def _now(metric, by, across="max", test=""):
    return f"{across} by ({by}) (fairmon_{metric}{{{JOB}}}{test})"


def _rate(metric, by, across="sum"):
    return f"{across} by ({by}) (rate(fairmon_{metric}{{{JOB}}}[$__rate_interval]))"


def _flag(title, description, metric):
    return number(title, description, _now(metric, "job", "min"), _WORKS, "bool", width=4)


def _replicas():
    age = f"time() - {_now('start_time_seconds', 'instance')}"
    failures = f"sum by (instance) (increase(fairmon_evaluation_failures_total{{{JOB}}}[30m]))"
    return [
        graph(
            "Scraped", "1 while Prometheus reaches the replica.", {"{{instance}}": f"up{{{JOB}}}"}
        ),
        graph("Uptime", "Each drop is a restart.", {"{{instance}}": age}, "s"),
        graph("Failed evaluations", "In the last 30 minutes.", {"{{instance}}": failures}),
        graph(
            "Models that fail",
            "Those whose evaluation fails are not being watched.",
            {"{{instance}}": _now("model_evaluation_ok", "instance", "sum", " == bool 0")},
        ),
        graph(
            "Settings agree",
            "0 while running replicas have different models.",
            {"{{instance}}": _now("settings_agree", "instance")},
        ),
        graph(
            "Evaluation time",
            "It must stay under the interval.",
            {
                "{{instance}}": _now("evaluation_duration_seconds", "instance"),
                "interval": _now("evaluate_every_seconds", "job"),
            },
            "s",
        ),
        graph(
            "CPU",
            "In cores.",
            {"{{instance}}": f"rate(process_cpu_seconds_total{{{JOB}}}[$__rate_interval])"},
        ),
        graph(
            "Memory",
            "Resident.",
            {"{{instance}}": f"process_resident_memory_bytes{{{JOB}}}"},
            "bytes",
        ),
    ]


def _records():
    return [
        graph("Counted", "Decisions a second.", {"all models": _rate("decisions_total", "job")}),
        graph(
            "Rejected",
            "Records a second. `fairmon rejected` lists their positions.",
            {
                "{{reason}}": _rate("records_rejected_total", "reason"),
                "not dead-lettered": _rate("dead_letters_lost_total", "job"),
            },
        ),
        graph(
            "Time behind",
            "Past 5 minutes, results are stale and no alert starts or ends.",
            {"{{instance}}": _now("event_time_lag_seconds", "instance")},
            "s",
        ),
    ]


def _kafka():
    place, legend = "topic, partition", "{{topic}}/{{partition}}"
    panels = [
        graph("Lag", "Offsets still to be read.", {legend: _now("kafka_lag_records", place)}),
        graph(
            "Silence",
            "Since each partition's last record.",
            {legend: _now("kafka_partition_silent_seconds", place, "min")},
            "s",
        ),
        graph(
            "Gaps",
            "Times that records left Kafka before they were counted.",
            {"{{topic}} {{kind}}": _now("kafka_gaps_total", "topic, kind")},
        ),
    ]
    return [panel.no_value("fairmon is not reading from Kafka") for panel in panels]


def _joins():
    # These come from the store, so replicas show the same figures and must not be summed.
    sides, legend = "model, kind, side", "{{model}} {{kind}} {{side}}"
    matched = _rate("join_matched_total", "model, kind", "max")
    panels = [
        graph("Joined", "Records a second.", {"{{model}} {{kind}}": matched}),
        graph("Waiting", "For their other side.", {legend: _now("join_waiting", sides)}),
        graph(
            "Expired",
            "Records a second whose other side never came.",
            {legend: _rate("join_expired_total", sides, "max")},
        ),
    ]
    return [panel.no_value("No model has joins") for panel in panels]


def health():
    alerts = f'ALERTS{{{JOB}, alertname=~"Fairmon.*", incident=""}}'
    dashboard = (
        board("health", "The monitor", since="now-6h")
        .with_panel(replicas())
        .with_panel(evaluation_age())
        .with_panel(_flag("Store up", "For every replica.", "store_up"))
        .with_panel(_flag("Kafka up", "Not reported without a Kafka source.", "kafka_up"))
        .with_panel(_flag("Settings taken", "False after a refused reload.", "settings_reload_ok"))
        .with_panel(
            table(
                "Alerts about the monitor",
                "From Prometheus's rules.",
                ["alertname", "model", "alertstate", "severity"],
                {"alerts": f"count by (alertname, model, alertstate, severity) ({alerts})"},
                empty="none",
            ).height(5)
        )
    )
    rows = {"Records": _records(), "Kafka": _kafka(), "Replicas": _replicas(), "Joins": _joins()}
    return add_rows(dashboard, rows)
