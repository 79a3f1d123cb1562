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


def with_past(metric, selector, by=""):
    """What was scraped, or else what `fairmon history` wrote, whose samples lie an hour apart."""
    largest = f"max by ({by}) " if by else "max"
    past = f'last_over_time(fairmon_{metric}{{{selector}, instance="history"}}[1h])'
    return f"({largest}(fairmon_{metric}{{{selector}}}) or {largest}({past}))"


def one_of(label, series):
    """Offers the label's values in `series`."""
    return _query(label, f"label_values({series}, {label})").sort(parts.VariableSort.NATURAL_ASC)


def one_name(label, series):
    """Offers the label's values in the range's last day. They may hold any character.

    No format of Grafana's escapes them all. So the variable shows the name, and its value is the
    regular expression that fairmon exports for that name.
    """
    patterns = f"last_over_time(fairmon_name_pattern_info{{{MODEL}}}[1d])"
    seen = f"group by ({label}) (last_over_time({series}[1d]))"
    names = f'label_replace({seen}, "name", "$1", "{label}", "(?s)(.*)")'
    return (
        _query(label, f"query_result(group by (name, pattern) ({patterns}) and on (name) {names})")
        .regex(r'/name="(?<text>[\s\S]*)",\s*pattern="(?<value>[^"]*)"/')
        .sort(parts.VariableSort.NATURAL_ASC)
    )


def all_names(label, series):
    everything = parts.VariableOption(text="All", value="$__all")
    return one_name(label, series).multi(True).include_all(True).current(everything)


def _query(name, query):
    return (
        dashboard.QueryVariable(name)
        .datasource(SOURCE)
        .query(query)
        .refresh(parts.VariableRefresh.ON_TIME_RANGE_CHANGED)
    )
