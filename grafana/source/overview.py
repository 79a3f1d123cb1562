"""All models at a glance."""

from grafana.source.panels import board, graph, hidden, link, number, states, table
from grafana.source.variables import JOB, fired_first

_INSTALL = "${datasource:queryparam}&${job:queryparam}&${namespace:queryparam}&${__url_time_range}"
_UNJUDGED = 'signal=~"di_drift|measure_gap", state=~"learning|too_few|undefined|stale"'
_PAGING = "di_drift|version_gap|outcome_rate|measure_gap|sample_size|no_data"
# The signals whose panels are not on the dashboard "model".
_DASHBOARD_OF = {
    "version_gap": "releases",
    "measure_gap": "measures",
    "score_drift": "scores",
    "review_agreement": "reviews",
    "error_rate_gap": "outcomes",
}


def replicas():
    query = f"sum(up{{{JOB}}})"
    return number("Replicas up", "With none, no model is watched.", query, {0: "red", 1: "green"})


def evaluation_age():
    return number(
        "Since the last evaluation",
        "Of the replica that is furthest behind. What is shown is this old.",
        f"time() - min(fairmon_last_evaluation_timestamp_seconds{{{JOB}}})",
        {0: "green", 180: "red"},
        unit="s",
    )


def incidents(selector, width=24):
    """A row for each incident, with links to its page and its charts on the window that fired."""
    rows = f"max by (model, signal, severity, incident) (fairmon_incident_open{{{selector}}})"
    for metric, label in (("incident_info", "headline"), ("alert_info", "shown_window")):
        facts = f"max by (incident, {label}) (fairmon_{metric}{{{selector}}})"
        rows = f"({rows} * on (incident) group_left ({label}) topk by (incident) (1, {facts}))"
    rows = f'label_replace({rows}, "dashboard", "model", "", "")'
    for signal, name in _DASHBOARD_OF.items():
        rows = f'label_replace({rows}, "dashboard", "{name}", "signal", "{signal}")'
    figures = {"now": "value", "lower": "band_lower", "upper": "band_upper", "alerts": "alerts"}
    columns = {
        heading: f"{rows} * on (incident) group_left ()"
        f" max by (incident) (fairmon_incident_{name}{{{selector}}})"
        for heading, name in figures.items()
    }
    page = "http://127.0.0.1:11980/incidents/${__value.text:percentencode}"
    charts = (
        "/d/fairmon-${__data.fields.dashboard}?var-model=${__data.fields.model:percentencode}"
        "&var-window=${__data.fields.shown_window}&var-incident=${__data.fields.incident}&"
    )
    return (
        table(
            "Open incidents",
            "Each event that notifies, with its present figures. None shows while fairmon is down.",
            ["model", "headline", "severity", "incident", "signal", "shown_window", "dashboard"],
            columns,
            empty="none",
            width=width,
        )
        .override_by_name("incident", link("Its cause and next steps", page))
        .override_by_name("headline", link("Its charts", charts + _INSTALL))
        .override_by_name("shown_window", hidden())
        .override_by_name("dashboard", hidden())
    )


def overview():
    window = f'{JOB}, window="$window"'
    alerts = f"max by (model, signal, attribute, group) (fairmon_alert_active{{{JOB}}})"
    comparisons = f"max by (model, attribute, group, state) (fairmon_state{{{JOB}, {_UNJUDGED}}})"
    counted = f"rate(fairmon_decisions_total{{{JOB}}}[$__rate_interval])"
    reported = f"0 * fairmon_model_info{{{JOB}}}"
    models = table(
        "Models",
        "Follow a name to its dashboard.",
        ["model"],
        {
            "alerts": f"sum by (model) ({alerts})",
            "lowest DI": f"min by (model) (fairmon_disparate_impact{{{window}}})",
            "floor": f"max by (model) (fairmon_floor{{{JOB}}})",
            "groups not judged": f"sum by (model) ({comparisons} or {reported})",
        },
        empty="undefined",
    ).override_by_name(
        "model",
        link("Open", "/d/fairmon-model?var-model=${__value.text:percentencode}&" + _INSTALL),
    )
    return (
        board("overview", "All models")
        .with_variable(fired_first("window", f"fairmon_group_decisions{{{JOB}}}", JOB))
        .with_panel(
            number("Alerts firing", "Over all models.", f"sum({alerts})", {0: "green", 1: "red"})
        )
        .with_panel(
            number(
                "Groups not judged",
                "Groups that are learning, too few, undefined or stale. They cannot page.",
                f"sum({comparisons} or {reported})",
                {0: "green", 1: "blue"},
            )
        )
        .with_panel(replicas())
        .with_panel(evaluation_age())
        .with_panel(incidents(JOB))
        .with_panel(models)
        .with_panel(
            states(
                "Paging signals",
                "Each model's worst state over the signals that can page.",
                f'{JOB}, signal=~"{_PAGING}"',
                ["model"],
            )
        )
        .with_panel(
            graph(
                "Lowest DI",
                "Over each model's groups. A small group swings widely: its own band tells more.",
                {"{{model}}": f"min by (model) (fairmon_disparate_impact{{{window}}})"},
                width=12,
            )
        )
        .with_panel(
            graph(
                "Decisions a second",
                "As they are counted.",
                {"{{model}}": f"sum by (model) ({counted})"},
                width=12,
            )
        )
    )
