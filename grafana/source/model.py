"""One model's dashboards. Each offers only the models that have its subject, so none is empty."""

from grafana_foundation_sdk.builders.dashboard import AnnotationQuery
from grafana_foundation_sdk.models.dashboard import VariableHide

from grafana.source.overview import evaluation_age, incidents
from grafana.source.panels import add_rows, banded, board, graph, states, table
from grafana.source.variables import (
    ATTRIBUTE,
    GROUPS,
    JOB,
    MODEL,
    SOURCE,
    WHOLE_MODEL,
    all_names,
    chosen,
    fired_first,
    named,
    one_name,
    one_of,
)

_SELECTED = " Reviewed cases are a selected sample."
_DUE = " Positive is a favourable decision. Only outcomes that are due count."


def model():
    references = f"max by (attribute, reference) (fairmon_reference_info{{{MODEL}}})"
    rows = {
        "Disparate Impact": [
            _each_group(
                "DI",
                "The group's favourable rate over the reference's. The band is what history"
                " predicts at the present group sizes. A gap means that DI is undefined.",
                "disparate_impact",
                floor=f"max(fairmon_floor{{{MODEL}}})",
            ),
            _states("di_drift", "Against the band, over all windows.", 6),
            _states("di_floor", "Against the floor, with statistical confidence.", 6),
            _states("di_trend", "A move from the accepted level.", 6),
            table(
                "References",
                "The group that the others are compared with.",
                ["attribute", "reference"],
                {"": references},
                empty="none yet",
                width=6,
            ),
        ],
        "Everybody's outcomes": [
            _whole("Favourable rate", "Of all decisions.", "favorable_rate", "percentunit", 16),
            _states("outcome_rate", "Whether the odds have halved or doubled.", 8),
        ],
        "Volume": [
            _each_group("Decisions", "In the window, with the band.", "group_decisions"),
            _states("sample_size", "Whether a group's volume is below its band.", 12),
            _states("no_data", "Whether the model's decisions have stopped.", 12),
        ],
        "Group mix and data quality": [
            _each_group("Share", "Of the attribute's decisions.", "group_share", "percentunit"),
            _states("group_mix", "By group.", 12),
            _states("data_quality", "By kind of fault.", 12),
        ],
    }
    return _fill(_board("model", "One model", "group_decisions"), rows, "outcome")


def releases():
    compared = f"{ATTRIBUTE}, {named('group')}"
    ratio = banded(
        "New DI over old: $version_di_ratio",
        "Under 1, the new version is worse for the group. The shade is the interval, which holds"
        " however often it is looked at.",
        "ratio",
        lambda suffix: (
            f"max(fairmon_version_di_ratio{suffix.replace('band', 'ci')}{{{ATTRIBUTE},"
            f" {named('group', 'version_di_ratio')}, {named('old')}, {named('new')}}})"
        ),
    )
    labels = ["group", "old", "new", "shadow", "verdict", "quantity"]
    verdicts = f"max by ({', '.join(labels)}) (fairmon_version_verdict{{{compared}}} == 1)"
    needed = f"max by (group, old, new) (fairmon_version_decisions_needed{{{compared}}})"
    columns = {
        "": verdicts,
        "decisions needed": f"{verdicts} * on (group, old, new) group_left () {needed}",
    }
    rows = {
        "Versions that run side by side": [
            table("Verdicts", "On the period that they share.", labels, columns, empty="none"),
            _repeated(ratio, "version_di_ratio"),
            _states("version_gap", "By group."),
        ]
    }
    dashboard = _board("releases", "Releases", "version_di_ratio", windowed=False)
    dashboard.with_variable(one_name("new", f"fairmon_version_di_ratio{{{MODEL}}}"))
    dashboard.with_variable(one_name("old", f"fairmon_version_di_ratio{{{MODEL}, {named('new')}}}"))
    selector = f"{compared}, {named('old')}, {named('new')}"
    return _fill(dashboard, rows, "fields.version", selector)


def measures():
    field = f", {chosen('field')}"
    rows = {
        "$field": [
            _each_group(
                "Gap",
                "The group's mean minus the reference's, in the field's own units.",
                "measure_gap",
                where=field,
            ),
            _each_group(
                "Standardized gap", "The same in standard deviations.", "measure_smd", where=field
            ),
            _states("measure_gap", "By group, over all measures."),
        ]
    }
    dashboard = _board("measures", "Measures", "measure_gap")
    dashboard.with_variable(one_of("field", f"fairmon_measure_gap{{{MODEL}}}"))
    return _fill(dashboard, rows, "measures", GROUPS + field)


def steps():
    step = f", {chosen('step')}"
    description = "The group's rate of reaching this step or a better one, over the reference's."
    rows = {"$step": [_each_group("DI", description, "disparate_impact_at_step", where=step)]}
    dashboard = _board("steps", "Ordered outcomes", "disparate_impact_at_step")
    dashboard.with_variable(one_of("step", f"fairmon_disparate_impact_at_step{{{MODEL}}}"))
    return _fill(dashboard, rows, "outcome.order", GROUPS + step)


def scores():
    shift = "The mean move from the baseline, in standard deviations."
    rows = {
        "Scores": [
            _whole("Shift", shift, "score_shift"),
            _whole("Spread", "The relative change of their standard deviation.", "score_spread"),
            _lines("Percentiles", "Of all scores.", "score_percentile", ["percent"], WHOLE_MODEL),
            _each_group("Shift", shift, "score_shift"),
            _lines("Stability index", "PSI against the baseline.", "score_psi", ["group"]).span(12),
            _lines(
                "DI at other thresholds",
                "What DI would be if the threshold moved.",
                "disparate_impact_at_threshold",
                ["group", "threshold"],
            ).span(12),
            _states("score_drift", "By group, and for the whole model."),
        ]
    }
    return _fill(_board("scores", "Scores", "score_shift"), rows, "fields.score")


def reviews():
    overrides = [
        _each_group(
            f"Overridden to {name}",
            "The share of reviewed decisions." + _SELECTED,
            "override_rate",
            "percentunit",
            where=f', direction="{direction}"',
        )
        for name, direction in (("favourable", "to_favorable"), ("unfavourable", "to_unfavorable"))
    ]
    rows = {
        "Reviews": [
            _lines("Reviews", "Verdicts in the window.", "reviews", ["group"]),
            _lines("Kappa", "Of the two verdicts." + _SELECTED, "review_kappa", ["group"]),
            _lines(
                "DI before and after review",
                _SELECTED.strip(),
                "review_disparate_impact",
                ["group", "stage"],
            ),
            *overrides,
            _lines("ICC", "Of the ratings." + _SELECTED, "review_icc", ["group", "form"]).span(12),
            _whole("Offset", "The mean rating minus score.", "review_offset", width=12),
            _states("review_agreement", "By group, and for the whole model."),
        ]
    }
    return _fill(_board("reviews", "Reviews", "reviews"), rows, "review")


def outcomes():
    rates = {
        "True positive rate": "true_positive_rate",
        "False positive rate": "false_positive_rate",
    }
    gap = "The group's minus the reference's." + _DUE
    rows = {
        "True outcomes": [
            _lines("True outcomes", "Known in the window.", "true_outcomes", ["group"]),
            *(
                _lines(title, _DUE.strip(), name, ["group"]).unit("percentunit")
                for title, name in rates.items()
            ),
            *(
                _each_group(f"{title} gap", gap, f"{name}_gap", "percentunit")
                for title, name in rates.items()
            ),
            _states("error_rate_gap", "By group."),
        ]
    }
    return _fill(_board("outcomes", "True outcomes", "true_outcomes"), rows, "truth")


def _board(name, title, metric, windowed=True):
    """A dashboard that offers the models, attributes and groups which have `metric`."""
    series = f"fairmon_{metric}"
    alerts = (
        AnnotationQuery()
        .name("Incidents")
        .datasource(SOURCE)
        .icon_color("red")
        .expr(f"max by (incident, headline) (fairmon_incident_info{{{MODEL}}})")
        .title_format("{{headline}}")
        .text_format("Incident {{incident}}")
    )
    dashboard = (
        board(name, title)
        .with_variable(fired_first("model", f"{series}{{{JOB}}}", JOB))
        .with_variable(fired_first("attribute", f'{series}{{{MODEL}, attribute!=""}}', MODEL))
        .with_variable(all_names("group", f"{series}{{{ATTRIBUTE}}}"))
        .annotation(alerts)
        .with_panel(incidents(MODEL, width=20).height(6))
        .with_panel(evaluation_age().span(4).height(6))
    )
    if windowed:
        dashboard.with_variable(fired_first("window", f"{series}{{{MODEL}}}", MODEL))
    return dashboard


def _fill(dashboard, rows, setting, selector=GROUPS):
    """Adds the rows, and for each repeated panel the variable that lists the groups with a value.

    So the reference gets no panel of DI. `setting` is the key that a model needs for these panels.
    """
    panels = [panel for row in rows.values() for panel in row]
    for metric in sorted({panel.build().repeat for panel in panels} - {None}):
        groups = all_names("group", f"fairmon_{metric}{{{selector}}}")
        dashboard.with_variable(groups.name(metric).hide(VariableHide.HIDE_VARIABLE))
    for panel in panels:
        if panel.build().type_val != "table":  # a table would say it in each empty cell
            panel.no_value(f"Too few decisions so far, or the model's settings have no {setting}")
    return add_rows(dashboard, rows)


def _in_band(title, description, metric, selector, unit, width=8, floor=None):
    def query(suffix):
        return f"max(fairmon_{metric}{suffix}{{{selector}}})"

    return banded(title, description, "value", query, unit, width, floor)


def _whole(title, description, metric, unit="none", width=8):
    return _in_band(title, description, metric, WHOLE_MODEL, unit, width)


def _each_group(title, description, metric, unit="none", where="", floor=None):
    """A band is shaded between two series named exactly, so each group has its own panel."""
    selector = f'{ATTRIBUTE}, {named("group", metric)}, window="$window"{where}'
    panel = _in_band(f"{title}: ${metric}", description, metric, selector, unit, floor=floor)
    return _repeated(panel, metric)


def _repeated(panel, metric):
    return panel.span(24).repeat(metric).repeat_direction("h").max_per_row(3)


def _lines(title, description, metric, by, selector=GROUPS):
    legend = " ".join(f"{{{{{label}}}}}" for label in by)
    query = f"max by ({', '.join(by)}) (fairmon_{metric}{{{selector}}})"
    return graph(title, description, {legend: query})


def _states(signal, description, width=24):
    selector = f'{MODEL}, signal="{signal}"'
    return states(f"State of {signal}", description, selector, ["attribute", "group"], width)
