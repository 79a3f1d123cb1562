"""Panels over the measures of the chosen model, attribute and window."""

from grafana.source.panels import JOB, banded, graph, states

MODEL = f'{JOB}, model="$model"'
ATTRIBUTE = f'{MODEL}, attribute="$attribute"'
GROUPS = f'{ATTRIBUTE}, window="$window"'
WHOLE_MODEL = f'{MODEL}, attribute="", window="$window"'
# Grafana escapes a variable of many values as a regular expression, so it needs =~.
GROUP = f'{GROUPS}, group=~"$group"'


def in_band(title, description, metric, selector, unit="none", **options):
    def query(suffix):
        return f"max(fairmon_{metric}{suffix}{{{selector}}})"

    return banded(title, description, "value", query, unit, **options)


def each_group(title, description, metric, unit="none", where="", **options):
    """A band is shaded between two series named exactly, so each group has its own panel."""
    panel = in_band(f"{title}: $group", description, metric, GROUP + where, unit, **options)
    return panel.span(24).repeat("group").repeat_direction("h").max_per_row(3)


def lines(title, description, metric, *by, selector=GROUPS, unit="none", width=8):
    legend = " ".join(f"{{{{{label}}}}}" for label in by) or title
    query = f"max by ({', '.join(by)}) (fairmon_{metric}{{{selector}}})"
    return graph(title, description, {legend: query}, unit, width)


def signal_states(signal, description, width=24):
    selector = f'{MODEL}, signal="{signal}"'
    return states(f"State of {signal}", description, selector, ["attribute", "group"], width)
