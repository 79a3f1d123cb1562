"""The few kinds of panel that the dashboards are made of."""

from string import ascii_uppercase

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, statetimeline
from grafana_foundation_sdk.builders import table as tables
from grafana_foundation_sdk.builders import timeseries as lines
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models import dashboard as parts
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from grafana.source.variables import SOURCE, one_of

# Worst last. Only `ok` is green.
STATES = {
    "ok": "green",
    "recovered": "#6ed0e0",
    "learning": "blue",
    "too_few": "#8e9297",
    "undefined": "#5f6368",
    "inconclusive": "yellow",
    "stale": "orange",
    "out_of_band": "red",
}


_INSTALLS = '__name__=~"up|fairmon_model_info"'


def board(name, title, since="now-7d"):
    others = dashboard.DashboardLink("fairmon").type(parts.DashboardLinkType.DASHBOARDS)
    linked_incident = dashboard.TextBoxVariable("incident").hide(parts.VariableHide.HIDE_VARIABLE)
    return (
        dashboard.Dashboard(f"fairmon / {title}")
        .uid(f"fairmon-{name}")
        .tags(["fairmon"])
        .refresh("30s")
        .time(since, "now")
        .tooltip(parts.DashboardCursorSync.CROSSHAIR)
        .link(others.tags(["fairmon"]).keep_time(True).include_vars(True).as_dropdown(True))
        .with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
        .with_variable(one_of("job", f'{{{_INSTALLS}, job=~"fairmon.*"}}'))
        .with_variable(one_of("namespace", f'{{{_INSTALLS}, job="$job"}}'))
        .with_variable(linked_incident)
    )


def add_rows(target, rows):
    """`rows` maps each row's title to its panels."""
    for title, panels in rows.items():
        target.with_row(dashboard.Row(title))
        for panel in panels:
            target.with_panel(panel)
    return target


def graph(title, description, series, unit="none", width=8):
    """`series` maps each legend to its query."""
    return (
        _titled(lines.Panel(), title, description, width)
        .targets(_queries(series))
        .unit(unit)
        .span_nulls(False)
        .legend(common.VizLegendOptions().show_legend(True))
        .tooltip(common.VizTooltipOptions().mode(kinds.TooltipDisplayMode.MULTI))
    )


def banded(title, description, name, query, unit="none", width=8, floor=None):
    """One series in its shaded band. `query(suffix)` reads the metric with that ending."""
    series = {name: query(""), "upper": query("_band_upper"), "lower": query("_band_lower")}
    edge = {"color": _fixed("blue"), "custom.lineWidth": 0, "custom.showPoints": "never"}
    shade = {"custom.fillBelowTo": "lower", "custom.fillOpacity": 15}
    panel = (
        graph(title, description, series | ({"floor": floor} if floor else {}), unit, width)
        .override_by_name(name, _properties({"color": _fixed("text"), "custom.lineWidth": 2}))
        .override_by_name("upper", _properties(edge | shade))
        .override_by_name("lower", _properties(edge))
    )
    dashed = {"color": _fixed("red"), "custom.lineStyle": {"fill": "dash", "dash": [8, 6]}}
    return panel.override_by_name("floor", _properties(dashed)) if floor else panel


def number(title, description, query, colours, unit="none", width=6):
    """`colours` maps the value at which each begins to a colour. No value is never green."""
    steps = [parts.Threshold(None, "orange"), *(parts.Threshold(*step) for step in colours.items())]
    return (
        _titled(stat.Panel(), title, description, width)
        .height(4)
        .with_target(_queries({"": query})[0].instant())
        .unit(unit)
        .no_value("not reported")
        .graph_mode(kinds.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(dashboard.ThresholdsConfig().mode(parts.ThresholdsMode.ABSOLUTE).steps(steps))
    )


def table(title, description, labels, columns, empty, width=24, worst=None):
    """A row for each set of `labels`. `columns` maps each heading to its query.

    The rows with the most in the column `worst` come first.
    """
    queries = [query.instant().format(PromQueryFormat.TABLE) for query in _queries(columns)]
    # Grafana adds the query's letter only where there are several.
    values = [f"Value #{letter}" for letter in ascii_uppercase] if len(columns) > 1 else ["Value"]
    headings = dict(zip(values, columns, strict=False))
    arrangement = {
        "excludeByName": {"Time": True}
        | {value: True for value in headings if not headings[value]},
        "indexByName": {name: place for place, name in enumerate([*labels, *headings])},
        "renameByName": headings,
    }
    return (
        _titled(tables.Panel(), title, description, width)
        .targets(queries)
        .no_value(empty)
        .sort_by([common.TableSortByFieldState().display_name(worst).desc(True)] if worst else [])
        .with_transformation(parts.DataTransformerConfig("merge", options={}))
        .with_transformation(parts.DataTransformerConfig("organize", options=arrangement))
    )


def link(title, url):
    """The properties that make a table's column a link."""
    return _properties({"links": [{"title": title, "url": url}]})


def hidden():
    """The properties of a column that only links read."""
    return _properties({"custom.hidden": True, "custom.hideFrom.viz": True})


def states(title, description, selector, by, width=24):
    """The worst state over time, a line for each value of the labels `by`."""
    ranked = " or ".join(
        f"{rank} * " + during_step(f'fairmon_state{{{selector}, state="{state}"}}')
        for rank, state in enumerate(STATES)
    )
    # A legend shows the name of a label that is missing, as those of a whole model are.
    sources = ", ".join(f'"{label}"' for label in by)
    named = f'label_join(max by ({", ".join(by)}) ({ranked}), "name", " ", {sources})'
    named = f'label_replace({named}, "name", "whole model", "name", " ")'
    return timeline(title, description, {"{{name}}": named}, STATES, width)


def during_step(series):
    """A chart of 30 days has a point every 40 minutes or so, and nothing may fall between two."""
    return f"max_over_time({series}[$__rate_interval])"


def timeline(title, description, series, colours, width=24):
    """The values of `series` are places in `colours`, which maps each state's name to its own."""
    names = {
        str(rank): parts.ValueMappingResult(text=state, color=colour, index=rank)
        for rank, (state, colour) in enumerate(colours.items())
    }
    return (
        _titled(statetimeline.Panel(), title, description, width)
        .targets(_queries(series))
        .mappings([parts.ValueMap(options=names)])
        .color_scheme(dashboard.FieldColor().mode(parts.FieldColorModeId.FIXED).fixed_color("gray"))
        .legend(common.VizLegendOptions().show_legend(True))
        .show_value(kinds.VisibilityMode.AUTO)
    )


def _titled(panel, title, description, width):
    return panel.title(title).description(description).datasource(SOURCE).span(width).height(8)


def _queries(series):
    return [
        prometheus.Dataquery().ref_id(letter).expr(query).legend_format(legend).range()
        for letter, (legend, query) in zip(ascii_uppercase, series.items(), strict=False)
    ]


def _properties(values):
    return [parts.DynamicConfigValue(name, value) for name, value in values.items()]


def _fixed(colour):
    return {"mode": "fixed", "fixedColor": colour}
