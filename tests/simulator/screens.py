"""The checks that need no truth about the faults. Each yields (check, text) for what is wrong."""

import pandas as pd

from monitor.config.durations import DAY, HOUR
from tests.pages import reading
from tests.simulator.lives import REFERENCES


def still_open(alerts):
    return [alert for alert in alerts if alert.end is None]


def labels_of(seen, name, value=1):
    return [
        one.labels for one in seen.samples if (one.name, one.value) == (f"fairmon_{name}", value)
    ]


def is_inside(evidence):
    """Strictly, since a figure that is rounded may come to lie on an edge."""
    value, lower, upper = ((evidence or {}).get(name) for name in ("value", "lower", "upper"))
    if value is None or lower is upper is None:
        return False
    return (lower is None or lower < value) and (upper is None or value < upper)


def contradictions(seen):
    failed = labels_of(seen, "model_evaluation_ok", 0) + labels_of(seen, "settings_reload_ok", 0)
    if failed or not labels_of(seen, "evaluation_failures_total", 0):
        yield "nothing_fails", "an evaluation or a reload failed; the replay logs why"
        return  # what is shown is old
    for alert in seen.alerts:
        if alert.end and not alert.ended_as:
            yield "ending_is_named", alert.name
        if is_inside(alert.evidence):
            yield "range_excludes_figure", f"{alert.name} began at {alert.evidence}"
    listed = {alert.id for alert in still_open(seen.alerts)}
    shown = {alert["id"] for alert in seen.status["alerts"] if not alert["end"]}
    exported = {one["incident"] for one in labels_of(seen, "alert_info") if one["missed"] != "true"}
    if not listed == shown == exported:
        yield "screens_agree", f"list {listed}, status {shown}, metrics {exported}"
    for text in wrongly_green(seen, still_open(seen.alerts)):
        yield "never_green", text
    if seen.is_news:
        for text in reading.contradictions(seen.daemon, seen.status):
            yield "pages_agree", text


def wrongly_green(seen, firing):
    states, verdicts = labels_of(seen, "state"), labels_of(seen, "version_verdict")
    green = {(one["signal"], one["group"]) for one in states if one["state"] == "ok"}
    green |= {(one["new"], one["group"]) for one in verdicts if one["verdict"] == "no_worse"}
    for alert in firing:
        if green & {(alert.signal, alert.group or ""), (alert.evidence["detail"], alert.group)}:
            yield f"{alert.name} fires, and is ok"
    for outside in seen.daemon.ok_outside_band(seen.samples):
        yield f"ok outside its band: {outside}"


def miscounts(rows, stored, report, first, now):
    rows = rows.assign(day=rows.ts // DAY, favorable=rows.n * (rows.decision == "approve"))
    stored["day"] = (stored.time - pd.Timestamp(0, tz="UTC")).dt.days
    for attribute in rows.columns.intersection([*REFERENCES]):
        mine = rows.groupby(["day", attribute], observed=True)[["n", "favorable"]].sum()
        theirs = stored[stored.attribute == attribute]
        theirs = theirs.groupby(["day", "group"])[["n", "favorable"]].sum()
        if mine.to_dict() != theirs.to_dict():
            yield "counts_equal", f"{theirs.n.sum()} are stored, of {mine.n.sum()}"
    (model,) = [model for model in report["models"] if model["name"] == "loans"]
    reported = sum(month["decisions"] for month in model["months"])
    # The report may end on either side of the unfinished hour.
    least, most = (rows.n[rows.ts.between(first, now + by)].sum() for by in (-HOUR, HOUR))
    if not least <= reported <= most:
        yield "counts_equal", f"the report has {reported}, not {least} to {most}"
