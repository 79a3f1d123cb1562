"""One model's dashboards: what people get, and the evidence beside it."""

from grafana_foundation_sdk.builders.dashboard import AnnotationQuery
from grafana_foundation_sdk.models.dashboard import VariableHide

from grafana.source.overview import evaluation_age, incidents
from grafana.source.panels import add_rows, banded, board, during_step, graph, states, table
from grafana.source.variables import (
    ATTRIBUTE,
    GROUPS,
    JOB,
    MODEL,
    SOURCE,
    WHOLE_MODEL,
    all_names,
    chosen,
    named,
    one_name,
    one_of,
    with_past,
)

_SELECTED = " Reviewed cases are a selected sample."
_DUE = " Positive is a favourable decision. Only outcomes that are due count."
_NO_FIGURE = "No figure: decisions were too few or had stopped, or fairmon was down"


def model():
    references = with_past("reference_info", MODEL, "attribute, reference")
    rows = {
        "Disparate Impact": [
            _each_compared(
                "DI",
                "The group's favourable rate over the reference's. The band is what history"
                " predicts at the present group sizes. A gap means that DI is undefined.",
                "disparate_impact",
                floor=with_past("floor", MODEL),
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
            _whole("Favourable rate", "Of all decisions.", "favorable_rate", "percentunit", 16),
            _states("outcome_rate", "Whether the odds have halved or doubled.", 8),
        ],
        "Volume": [
            _whole("All decisions", "In the window, with the band.", "model_decisions", width=16),
            _states("no_data", "Whether the model's decisions have stopped.", 8),
            _each_group("Decisions", "In the window, with the band.", "group_decisions"),
            _each_group("Share", "Of the attribute's decisions.", "group_share", "percentunit"),
            _states("sample_size", "Whether a group's volume is below its band.", 8),
            _states("group_mix", "By group.", 8),
            _states("data_quality", "By kind of fault.", 8),
        ],
        "Versions that run side by side": _needing("versions side by side", _releases()),
        "Measure $field": _needing("`measures`", _measures()),
        "Step $step of the outcome": _needing("`outcome.order`", _steps()),
    }
    verdicts = f"fairmon_version_verdict{{{MODEL}"
    return add_rows(
        _board("model", "One model")
        .with_variable(one_name("new", f"{verdicts}}}"))
        .with_variable(one_name("old", f"{verdicts}, {named('new')}}}"))
        .with_variable(one_of("field", f"fairmon_measure_gap{{{MODEL}}}"))
        .with_variable(one_of("step", f"fairmon_disparate_impact_at_step{{{MODEL}}}")),
        rows,
    )


def evidence():
    rows = {
        "Scores": _needing("`fields.score`", _scores()),
        "Reviews": _needing("`review`", _reviews()),
        "True outcomes": _needing("`truth`", _outcomes()),
    }
    return add_rows(_board("evidence", "Scores, reviews and true outcomes"), rows)


def _releases():
    compared = f"{ATTRIBUTE}, {named('group')}"
    ratio = banded(
        "New DI over old: $compared",
        "Under 1, the new version is worse for the group. The shade is the interval, which holds"
        " however often it is looked at.",
        "ratio",
        lambda suffix: (
            f"max(fairmon_version_di_ratio{suffix.replace('band', 'ci')}{{{ATTRIBUTE},"
            f" {named('group', 'compared')}, {named('old')}, {named('new')}}})"
        ),
    )
    labels = ["group", "old", "new", "shadow", "verdict", "quantity"]
    verdicts = f"max by ({', '.join(labels)}) (fairmon_version_verdict{{{compared}}} == 1)"
    needed = f"max by (group, old, new) (fairmon_version_decisions_needed{{{compared}}})"
    columns = {
        "": verdicts,
        "decisions needed": f"{verdicts} * on (group, old, new) group_left () {needed}",
    }
    return [
        table("Verdicts", "On the period that they share.", labels, columns, empty="-", width=16),
        _states("version_gap", "By group.", 8),
        _repeated(ratio, "compared"),
    ]


def _measures():
    field = f", {chosen('field')}"
    gap = "The group's mean minus the reference's, in the field's own units."
    everyone = f'{ATTRIBUTE}, window="$window"{field}'
    return [
        _lines("Means", "Of every group.", "measure_mean", ["group"], everyone).span(16),
        _states("measure_gap", "By group, over all measures.", 8),
        _each_compared("Gap", gap, "measure_gap", where=field),
    ]


def _steps():
    description = "The group's rate of reaching this step or a better one, over the reference's."
    step = f", {chosen('step')}"
    return [_each_compared("DI at the step", description, "disparate_impact_at_step", where=step)]


def _scores():
    shift = "The mean move from the baseline, in standard deviations."
    spread = "The relative change of their standard deviation."
    return [
        _whole("Shift", shift, "score_shift"),
        _whole("Spread", spread, "score_spread"),
        _lines("Percentiles", "Of all scores.", "score_percentile", ["percent"], WHOLE_MODEL),
        _each_group("Shift", shift, "score_shift"),
        _each_group("Spread", spread, "score_spread"),
        _lines("Stability index", "PSI against the baseline.", "score_psi", ["group"]),
        _lines(
            "DI at other thresholds",
            "What DI would be if the threshold moved.",
            "disparate_impact_at_threshold",
            ["group", "threshold"],
        ),
        _states("score_drift", "By group, and for the whole model.", 8),
    ]


def _reviews():
    panels = [
        _lines("Reviews", "Verdicts in the window.", "reviews", ["group"]).span(6),
        _lines("Kappa", "Of the two verdicts." + _SELECTED, "review_kappa", ["group"]).span(6),
        _lines("ICC", "Of the ratings." + _SELECTED, "review_icc", ["group", "form"]).span(6),
        _lines(
            "DI before and after review",
            _SELECTED.strip(),
            "review_disparate_impact",
            ["group", "stage"],
        ).span(6),
    ]
    share = "The share of reviewed decisions." + _SELECTED
    figures = [
        ("Overridden to favourable", share, "override_rate", "percentunit", "to_favorable"),
        ("Overridden to unfavourable", share, "override_rate", "percentunit", "to_unfavorable"),
        ("Offset", "The mean rating minus score.", "review_offset", "none", ""),
        ("Disagreement", "Its mean square.", "review_disagreement", "none", ""),
    ]
    for of in (_whole, _each_group):
        for *figure, direction in figures:
            panel = of(*figure, where=f', direction="{direction}"')
            panels.append(panel.span(6) if of is _whole else panel)
    return [*panels, _states("review_agreement", "By group, and for the whole model.")]


def _outcomes():
    rates = {
        "True positive rate": "true_positive_rate",
        "False positive rate": "false_positive_rate",
    }
    gap = "The group's minus the reference's." + _DUE
    return [
        _lines("True outcomes", "Known in the window.", "true_outcomes", ["group"]),
        *(
            _lines(title, _DUE.strip(), name, ["group"]).unit("percentunit")
            for title, name in rates.items()
        ),
        *(
            _each_compared(f"{title} gap", gap, f"{name}_gap", "percentunit")
            for title, name in rates.items()
        ),
        _states("error_rate_gap", "By group."),
    ]


def _board(name, title):
    """`compared` has the chosen groups that are held against a reference."""
    sizes = "fairmon_group_decisions"
    gaps = (
        '{__name__=~"fairmon_(disparate_impact|measure_gap)", ' + f"{ATTRIBUTE}, {named('group')}}}"
    )
    alerts = (
        AnnotationQuery()
        .name("Incidents")
        .datasource(SOURCE)
        .icon_color("red")
        .expr(f"max by (incident, headline) ({during_step(f'fairmon_incident_info{{{MODEL}}}')})")
        .title_format("{{headline}}")
        .text_format("Incident {{incident}}")
    )
    linked = banded(
        "The linked incident",
        "The very figure that fires, in its expected range, since it was raised.",
        "value",
        lambda suffix: (
            f'max(fairmon_incident{suffix or "_value"}{{{MODEL}, incident="$incident"}})'
        ),
    )
    return (
        board(name, title)
        .with_variable(one_of("model", f"fairmon_model_info{{{JOB}}}"))
        .with_variable(one_of("attribute", f"{sizes}{{{MODEL}}}"))
        .with_variable(all_names("group", f"{sizes}{{{ATTRIBUTE}}}"))
        .with_variable(all_names("group", gaps).name("compared").hide(VariableHide.HIDE_VARIABLE))
        .with_variable(one_of("window", f"{sizes}{{{MODEL}}}"))
        .annotation(alerts)
        .with_panel(incidents(MODEL, width=13))
        .with_panel(linked.no_value("Follow an incident's headline, and its figure is drawn here"))
        .with_panel(evaluation_age().span(3).height(8))
    )


def _needing(what, panels):
    """Says so in the graphs, which stay empty for a model that lacks it."""
    for panel in panels:
        if panel.build().type_val == "timeseries":
            panel.no_value(f"{_NO_FIGURE}. Or the model has no {what}")
    return panels


def _in_band(title, description, metric, selector, unit, width=8, floor=None):
    def query(suffix):
        return with_past(metric + suffix, selector)

    return banded(title, description, "value", query, unit, width, floor).no_value(_NO_FIGURE)


def _whole(title, description, metric, unit="none", width=8, where=""):
    return _in_band(title, description, metric, WHOLE_MODEL + where, unit, width)


def _each_group(title, description, metric, unit="none", where="", floor=None, of="group"):
    """A band is shaded between two series named exactly, so each group has its own panel."""
    selector = f'{ATTRIBUTE}, {named("group", of)}, window="$window"{where}'
    return _repeated(_in_band(f"{title}: ${of}", description, metric, selector, unit, 8, floor), of)


def _each_compared(*figure, **options):
    return _each_group(*figure, **options, of="compared")


def _repeated(panel, variable):
    return panel.span(24).repeat(variable).repeat_direction("h").max_per_row(3)


def _lines(title, description, metric, by, selector=GROUPS):
    legend = " ".join(f"{{{{{label}}}}}" for label in by)
    query = f"max by ({', '.join(by)}) (fairmon_{metric}{{{selector}}})"
    return graph(title, description, {legend: query})


def _states(signal, description, width=24):
    selector = f'{MODEL}, signal="{signal}"'
    by = ["attribute", "group"]
    return states(f"State of {signal}", description, selector, by, width).no_value("not reported")
