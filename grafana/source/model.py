"""One model: each group's DI and size inside their bands, then a row for each other signal."""

from grafana_foundation_sdk.builders.dashboard import AnnotationQuery, Row
from grafana_foundation_sdk.models.dashboard import VariableOption

from grafana.source import outcomes
from grafana.source.measures import (
    ATTRIBUTE,
    MODEL,
    each_group,
    signal_states,
)
from grafana.source.overview import evaluation_age, firing
from grafana.source.panels import JOB, SOURCE, board, table, variable


def _disparate_impact():
    return [
        each_group(
            "DI",
            "The group's favourable rate over the reference's. The band is what history predicts"
            " at the present group sizes. A gap in the line means that DI is undefined.",
            "disparate_impact",
            floor=f"max(fairmon_floor{{{MODEL}}})",
        ),
        signal_states("di_drift", "Against the band, over all windows.", 8),
        signal_states("di_floor", "Against the floor, with statistical confidence.", 8),
        signal_states("di_trend", "A steady move over weeks.", 8),
    ]


def _volume():
    return [
        each_group(
            "Decisions",
            "In the window, with the band for this hour of the week.",
            "group_decisions",
        ),
        signal_states("sample_size", "Whether a group's volume is below its band.", 12),
        signal_states("no_data", "Whether the model's decisions have stopped.", 12),
    ]


def _mix():
    return [
        each_group("Share", "Of the attribute's decisions.", "group_share", "percentunit"),
        signal_states("group_mix", "By group."),
    ]


def _quality():
    return [signal_states("data_quality", "By kind of fault.")]


def model():
    alerts = f"max by (signal, attribute, group) (fairmon_alert_active{{{MODEL}}} == 1)"
    references = f"max by (attribute, reference) (fairmon_reference_info{{{MODEL}}})"
    groups = variable("group", f"fairmon_group_decisions{{{ATTRIBUTE}}}").multi(True)
    dashboard = (
        board("model", "One model")
        .with_variable(variable("model", f"fairmon_model_info{{{JOB}}}"))
        .with_variable(variable("attribute", f'fairmon_group_decisions{{{MODEL}, attribute!=""}}'))
        .with_variable(groups.include_all(True).current(VariableOption(text="All", value="$__all")))
        .with_variable(variable("window", f"fairmon_group_decisions{{{MODEL}}}"))
        .annotation(
            AnnotationQuery()
            .name("Alerts")
            .datasource(SOURCE)
            .icon_color("red")
            .expr(alerts)
            .title_format("{{signal}}")
            .text_format("{{attribute}} {{group}}")
        )
        .with_panel(firing(MODEL, width=15).height(6))
        .with_panel(
            table(
                "References",
                "The group that the others are compared with.",
                ["attribute", "reference"],
                {"": references},
                empty="none yet",
                width=5,
            ).height(6)
        )
        .with_panel(evaluation_age().span(4).height(6))
    )
    for title, panels in {"Disparate Impact": _disparate_impact(), "Volume": _volume()}.items():
        dashboard.with_row(Row(title))
        for panel in panels:
            dashboard.with_panel(panel)
    folded = {
        "Group mix": _mix(),
        "Data quality": _quality(),
        "Scores": outcomes.scores(),
        "Reviews": outcomes.reviews(),
        "True outcomes": outcomes.true_outcomes(),
    }
    for title, panels in folded.items():
        row = Row(title)
        for panel in panels:
            row.with_panel(panel)
        dashboard.with_row(row)
    return dashboard
