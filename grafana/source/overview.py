"""All models at a glance. No panel draws a line for each, since there may be hundreds."""

from grafana.source.panels import (
    board,
    during_step,
    graph,
    hidden,
    link,
    number,
    table,
    timeline,
)
from grafana.source.variables import JOB, one_of, with_past

_INSTALL = "${datasource:queryparam}&${job:queryparam}&${namespace:queryparam}"
_TROUBLES = {"cannot tell": "orange", "ticket": "yellow", "page": "red"}
_WORST_OFF = 5


def replicas():
    query = f"sum(up{{{JOB}}})"
    return number("Replicas up", "With none, no model is watched.", query, {0: "red", 1: "green"})


def evaluation_age():
    return number(
        "Evaluation overdue by",
        "Beyond three times `evaluate_every`, in the replica that is furthest behind.",
        f"max(clamp_min(time() - fairmon_last_evaluation_timestamp_seconds{{{JOB}}}"
        f" - 3 * fairmon_evaluate_every_seconds{{{JOB}}}, 0))",
        {0: "green", 1: "red"},
        unit="s",
    )


def _open(selector):
    """While fairmon is down, the rules hold what was firing."""
    either = (
        f"fairmon_incident_open{{{selector}}} or on (incident) fairmon:alert_firing{{{selector}}}"
    )
    return f"max by (model, severity, incident) ({either})"


def incidents(selector, width=24):
    """A row for each incident, with links to its page and to its own charts."""
    info = f"fairmon_incident_info{{{selector}}}"
    facts = (
        f"max by (incident, headline, charts) ({info} or on (incident) last_over_time({info}[1d]))"
    )
    rows = (
        f"({_open(selector)} * on (incident) group_left (headline, charts)"
        f" topk by (incident) (1, {facts}) or on (incident) {_open(selector)})"
    )
    figures = {"now": "value", "lower": "band_lower", "upper": "band_upper", "lost": "lost"}
    columns = {"": rows} | {
        heading: f"{rows} * on (incident) group_left ()"
        f" max by (incident) (fairmon_incident_{name}{{{selector}}})"
        for heading, name in figures.items()
    }
    page = "http://127.0.0.1:11980/incidents/${__value.text:percentencode}"
    return (
        table(
            "Open incidents",
            "Each event that notifies. While fairmon is down, they stay, without figures.",
            ["model", "headline", "severity", "incident", "charts"],
            columns,
            empty="-",
            width=width,
        )
        .override_by_name("incident", link("Its cause and next steps", page))
        .override_by_name(
            "headline", link("Its charts", "/d/${__data.fields.charts:raw}&" + _INSTALL)
        )
        .override_by_name("charts", hidden())
    )


def _models(window):
    reported = f"0 * max by (model) (fairmon_model_info{{{JOB}}})"

    def incidents_of(severity):
        severe = _open(f'{JOB}, severity="{severity}"')
        return f"(count by (model) ({severe}) or {reported})"

    unjudged = f"(1 - max by (model) (fairmon_model_judged{{{JOB}}}) or {reported} + 1)"
    pages, tickets = incidents_of("page"), incidents_of("ticket")
    opened = "var-model=${__value.text:percentencode}&var-group=%24__all&var-incident="
    return (
        table(
            "Models",
            "Those that need attention come first. Follow a name to its dashboard.",
            ["model"],
            {
                "pages": pages,
                "cannot tell": unjudged,
                "tickets": tickets,
                "lowest DI": f"min by (model) (fairmon_disparate_impact{{{window}}})",
                "decisions": f"max by (model) (fairmon_model_decisions{{{window}}})",
                "attention": f"100 * {pages} + 10 * {unjudged} + {tickets}",
            },
            empty="-",
            worst="attention",
        )
        .override_by_name(
            "model", link("Open", f"/d/fairmon-model?{opened}&{_INSTALL}&${{__url_time_range}}")
        )
        .override_by_name("attention", hidden())
    )


def _troubles():
    unjudged = f"min_over_time(fairmon_model_judged{{{JOB}}}[$__rate_interval]) == 0"
    ranked = [
        f"{rank} * " + during_step(f'fairmon_incident_open{{{JOB}, severity="{severity}"}}')
        for rank, severity in ((1, "ticket"), (2, "page"))
    ]
    return timeline(
        "Models that needed attention",
        "The worst of each step. A model without an incident, which was always judged, has no row.",
        {"{{model}}": f"max by (model) ({' or '.join([*ranked, unjudged])})"},
        _TROUBLES,
    ).no_value("nothing reported")


def overview():
    window, group = f'{JOB}, window="$window"', "model, attribute, group"
    latest = f"last_over_time(fairmon_disparate_impact{{{window}}}[4h] @ end())"
    worst_off = f"bottomk({_WORST_OFF}, min by ({group}) ({latest}))"
    return (
        board("overview", "All models")
        .with_variable(one_of("window", f"fairmon_model_decisions{{{JOB}}}"))
        .with_panel(
            number(
                "Incidents",
                "Pages and tickets, over all models.",
                f"count({_open(JOB)}) or 0 * count(fairmon_model_judged{{{JOB}}})",
                {0: "green", 1: "red"},
            )
        )
        .with_panel(
            number(
                "Models not judged",
                "All their groups are learning, too few, undefined or stale. No drift would page.",
                f"sum(1 - max by (model) (fairmon_model_judged{{{JOB}}}))",
                {0: "green", 1: "orange"},
            )
        )
        .with_panel(replicas())
        .with_panel(evaluation_age())
        .with_panel(incidents(JOB))
        .with_panel(_models(window))
        .with_panel(_troubles())
        .with_panel(
            graph(
                f"The {_WORST_OFF} lowest DIs",
                "At the range's end. A small group swings widely: its band tells more.",
                {
                    "{{model}}: {{attribute}} = {{group}}": with_past(
                        "disparate_impact", window, group
                    )
                    + f" and {worst_off}"
                },
                width=12,
            )
        )
        .with_panel(
            graph(
                "Decisions",
                "In the window, over all models.",
                {"all models": f"sum({with_past('model_decisions', window, 'model')})"},
                width=12,
            )
        )
    )
