"""All models at a glance."""

from grafana.source.panels import JOB, board, graph, link, number, states, table, variable

_TO_MODEL = "/d/fairmon-model?${datasource:queryparam}&${job:queryparam}&${__url_time_range}"
_UNJUDGED = 'signal="di_drift", state!~"ok|out_of_band"'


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


def firing(selector, width=24):
    labels = ["model", "signal", "attribute", "group", "window", "incident"]
    by = ", ".join(labels)
    incidents = f"max by ({by}) (fairmon_alert_info{{{selector}}})"
    key = ", ".join(labels[:4])
    figures = {"value": "value", "lower": "band_lower", "upper": "band_upper", "n": "decisions"}
    columns = {
        heading: f"{incidents} * on ({key}) group_left ()"
        f" max by ({key}) (fairmon_alert_{name}{{{selector}}})"
        for heading, name in figures.items()
    }
    incident = "http://127.0.0.1:11980/incidents/${__value.text:percentencode}"
    return table(
        "Firing now",
        "Each open incident, with its figures at the start. Empty too while fairmon is down.",
        labels,
        columns,
        empty="none",
        width=width,
    ).override_by_name("incident", link("Why it fired", incident))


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
        "model", link("Open", _TO_MODEL + "&var-model=${__value.text:percentencode}")
    )
    return (
        board("overview", "All models")
        .with_variable(variable("window", f"fairmon_group_decisions{{{JOB}}}"))
        .with_panel(
            number("Alerts firing", "Over all models.", f"sum({alerts})", {0: "green", 1: "red"})
        )
        .with_panel(
            number(
                "Groups not judged",
                "Groups whose DI is learning, too few, undefined or stale. They cannot page.",
                f"sum({comparisons} or {reported})",
                {0: "green", 1: "blue"},
            )
        )
        .with_panel(replicas())
        .with_panel(evaluation_age())
        .with_panel(firing(JOB))
        .with_panel(models)
        .with_panel(
            states(
                "Paging signals",
                "Each model's worst state over di_drift, sample_size and no_data.",
                f'{JOB}, signal=~"di_drift|sample_size|no_data"',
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
