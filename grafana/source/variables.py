"""The dashboards' variables, and the selectors that read them."""

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models import dashboard as parts
from grafana_foundation_sdk.models.common import DataSourceRef

# File provisioning does not resolve __inputs, so the data source is a variable.
SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")


def chosen(label):
    """Matches a name from the settings. Grafana leaves quotes unescaped, so it is a raw string."""
    return f"{label}=~`${{{label}:regex}}`"


def named(label, variable=None):
    """Matches a name from the data, through a variable that `one_name` or `all_names` made."""
    return f"{label}=~`${{{variable or label}:pipe}}`"


JOB = 'job="$job", namespace="$namespace"'
MODEL = f"{JOB}, {chosen('model')}"
ATTRIBUTE = f"{MODEL}, {chosen('attribute')}"
GROUPS = f'{ATTRIBUTE}, {named("group")}, window="$window"'
WHOLE_MODEL = f'{MODEL}, attribute="", window="$window"'


def one_of(label, series):
    """Offers the label's values in `series`."""
    return _query(label, f"label_values({series}, {label})").sort(parts.VariableSort.NATURAL_ASC)


def one_name(label, series):
    """Offers the label's values in `series`, which come from the data and may hold any character.

    No format of Grafana's escapes them all. So the variable shows the name, and its value is the
    regular expression that fairmon exports for that name.
    """
    patterns = f"max_over_time(fairmon_name_pattern_info{{{MODEL}}}[$__range])"
    seen = f"max_over_time({series}[$__range])"
    names = f'label_replace({seen}, "name", "$1", "{label}", "(?s)(.*)")'
    return (
        _query(label, f"query_result(group by (name, pattern) ({patterns}) and on (name) {names})")
        .regex(r'/name="(?<text>[\s\S]*)",\s*pattern="(?<value>[^"]*)"/')
        .sort(parts.VariableSort.NATURAL_ASC)
    )


def all_names(label, series):
    everything = parts.VariableOption(text="All", value="$__all")
    return one_name(label, series).multi(True).include_all(True).current(everything)


def fired_first(label, series, alerts):
    """Offers the label's values in `series`. Grafana opens on the first, which is what fired.

    `alerts` selects the alerts that count. The one that a link names ranks highest, then a page
    that fires now, then whatever fired in the time range.
    """
    leaders = f'{alerts}, part_of=""'
    ranks = {
        3: f'max_over_time(fairmon_alert_info{{{alerts}, incident="$incident"}}[$__range])',
        2: f'fairmon_alert_info{{{leaders}, severity="page"}}',
        1: f"max_over_time(fairmon_alert_info{{{leaders}}}[$__range])",
    }
    if label == "window":  # an alert's own window need not be one of those that are exported
        ranks = {
            rank: f'label_replace({query}, "window", "$1", "shown_window", "(.*)")'
            for rank, query in ranks.items()
        }
    fired = " or ".join(f"{rank} * group by ({label}) ({query})" for rank, query in ranks.items())
    offered = f"group by ({label}) (max_over_time({series}[$__range]))"
    query = f"query_result(sort_desc(({fired}) and {offered} or 0 * {offered}))"
    return _query(label, query).regex(f'/{label}="(.*)"}}/').sort(parts.VariableSort.DISABLED)


def _query(name, query):
    return (
        dashboard.QueryVariable(name)
        .datasource(SOURCE)
        .query(query)
        .refresh(parts.VariableRefresh.ON_TIME_RANGE_CHANGED)
    )
