"""Which alerts are one incident. Each row of a table is some alerts, and who leads each."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from monitor.config.durations import DAY, HOUR
from monitor.signals.lifecycle import follow, review
from monitor.signals.report import Evidence, Key
from monitor.signals.rules import Breach
from monitor.signals.state import ModelState, plans_among
from monitor.store.record import Entry
from tests.simulation import MONDAY, settings_of

(MODEL,) = settings_of().models


def alert(signal, who="", hour=0, severity="page", value=0.5):
    attribute, _, group = who.partition("=")
    evidence = Evidence(HOUR, value, 0.9, 1.1, 100, 30, least_change=value - 1, expected=1)
    time = float(MONDAY + hour * HOUR)
    return Breach(signal, Key(attribute, group), time, evidence, time - HOUR, time - HOUR, severity)


def ticket(signal, who="", hour=0):
    return alert(signal, who, hour, "ticket")


def situation(now=MONDAY, plans=()):
    return SimpleNamespace(model=MODEL, state=ModelState(plans=plans), now=now)


def followed(breaches, plans=()):
    """The alert of each."""
    known = []
    for time in sorted({breach.time for breach in breaches}):
        due = [breach for breach in breaches if breach.time == time]
        known = follow(known, due, situation(plans=plans))
    raised = {(alert.signal, alert.group, alert.start): alert for alert in known}
    return [raised[breach.signal, breach.key.group, breach.time] for breach in breaches]


@pytest.mark.parametrize(
    ("alerts", "leaders"),
    [
        ([alert("di_drift", "sex=f"), ticket("di_floor", "sex=f", 48)], [0, 0]),
        ([ticket("score_drift", "sex=f"), alert("di_drift", "sex=f", 1)], [1, 1]),
        ([alert("di_drift", "sex & race=f & b"), alert("di_drift", "sex=f")], [1, 1]),
        ([alert("di_drift", "sex=f"), alert("di_drift", "race=b", value=0.9)], [0, 0]),
        ([alert("di_drift", "sex=f"), alert("di_drift", "race=b")], [0, 1]),
        ([alert("di_drift", "race=a"), alert("di_drift", "race=b", value=0.9)], [0, 1]),
        ([alert("di_drift", "sex=f"), alert("sample_size", "race=b")], [0, 1]),
        ([alert("sample_size", "race=b"), alert("no_data")], [1, 1]),
        ([alert("no_data"), alert("di_drift", "sex=f", 1)], [0, 1]),
        ([alert("no_data"), ticket("di_floor", "sex=f", 1)], [0, 1]),
        ([ticket("data_quality", "=clock"), ticket("di_floor", "sex=f", 1)], [0, 1]),
        ([alert("di_drift", "sex=f"), ticket("group_mix", "race=b", 72)], [0, 1]),
        ([alert("di_drift", "sex=f"), alert("di_drift", "sex=f", 1)], [0, 1]),
    ],
)
def test_an_alert_joins_the_incident_that_accounts_for_it(alerts, leaders):
    alerts = followed(alerts)
    assert [alert.part_of or alert.id for alert in alerts] == [
        alerts[leader].id for leader in leaders
    ]


def test_an_alert_that_outlasts_its_leader_leads():
    page, floor = followed([alert("di_drift", "sex=f"), ticket("di_floor", "sex=f")])
    alerts = [replace(page, end=MONDAY + DAY), floor]
    assert review(alerts, situation(MONDAY + DAY))[1].part_of == page.id
    assert review(alerts, situation(MONDAY + DAY + HOUR))[1].part_of is None


def test_a_ticket_that_outlasts_its_leader_takes_no_page_with_it():
    leader, page = followed([alert("outcome_rate"), alert("di_drift", "sex=f")])
    (clock,) = followed([ticket("data_quality", "=clock")])
    page = replace(page, evidence=page.evidence._replace(window=DAY))
    alerts = [replace(leader, end=MONDAY + DAY), page, replace(clock, part_of=leader.id)]
    leaders = [one.part_of for one in review(alerts, situation(MONDAY + DAY + 2 * HOUR))]
    assert leaders == [None, leader.id, None]


def test_a_planned_alert_is_told_once_it_outlasts_the_plan():
    plans = plans_among([Entry(0, "m", "me", "plan", "why", None, MONDAY - DAY, MONDAY + DAY)])
    (planned,) = followed([alert("di_drift", "sex=f")], plans)
    assert planned.planned
    assert review([planned], situation(MONDAY + DAY, plans)) == [planned]
    assert review([planned], situation(MONDAY + 2 * DAY, plans)) == [
        replace(planned, planned=False)
    ]
