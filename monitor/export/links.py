"""Links to Grafana. It keeps a variable's value while that is valid, so a link sets them all."""

import re
from collections.abc import Mapping, Sequence
from urllib.parse import quote, urlencode

from monitor.config.durations import HOUR, format_duration
from monitor.export.status import nearest_window
from monitor.signals.incidents import Scope
from monitor.signals.report import DI, Alert, ModelReport
from monitor.signals.table import Topic, signal_named

_ALL = "$__all"
_OF_EVIDENCE = Topic.SCORES, Topic.REVIEWS, Topic.ERRORS
"""These have a dashboard of their own."""


def pattern_of(name: str) -> str:
    """A regular expression for just this name. No format of Grafana's escapes every character."""
    return re.sub(r"[^\w ]", lambda found: rf"\x{{{ord(found[0]):x}}}", name)


def of_model(model: str) -> str:
    """A dashboard's id with its query, to stand after `/d/`."""
    return _link("model", {"model": model, "group": _ALL, "incident": ""})


def of_alert(alert: Alert, report: ModelReport | None, windows: Sequence[float]) -> str:
    scope = Scope.of(alert)
    evidence = report.present.get(alert.id, alert.evidence) if report else alert.evidence
    window = nearest_window(windows, evidence.window)
    references = report.references if report else {}
    # The reference has no figure of its own: its loss shows in all the others'.
    has_figure = scope.attribute and not (
        evidence.reference and references.get(scope.attribute) == scope.group
    )
    variables = {
        "model": alert.model,
        "attribute": scope.attribute or next(iter(references), ""),
        "group": pattern_of(scope.group) if has_figure else _ALL,
        "window": format_duration(window),
        "incident": alert.part_of or alert.id,
    }
    if scope.quantity != DI:
        variables["field" if alert.is_of_measure else "step"] = scope.quantity
    for release in report.releases if report else ():
        if release.new == scope.version:
            variables |= {"new": pattern_of(release.new), "old": pattern_of(release.old)}
    since = alert.onset - 3 * max(alert.evidence.window, window)
    until = "now" if alert.end is None else f"{(alert.end + 6 * HOUR) * 1000:.0f}"
    name = "evidence" if signal_named(alert.signal).topic in _OF_EVIDENCE else "model"
    return f"{_link(name, variables)}&from={since * 1000:.0f}&to={until}"


def in_grafana(url: str | None, link: str) -> str | None:
    """The settings' `grafana_url` may have a query, such as the install's job."""
    if not url:
        return None
    address, _, query = url.partition("?")
    return f"{address.rstrip('/')}/d/{link}{'&' if query else ''}{query}"


def _link(dashboard: str, variables: Mapping[str, str]) -> str:
    query = {f"var-{name}": value for name, value in variables.items()}
    return f"fairmon-{dashboard}?{urlencode(query, quote_via=quote)}"
