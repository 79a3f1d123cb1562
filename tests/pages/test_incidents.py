"""Incidents, acknowledgements, and the metrics that notifications are made of."""

from dataclasses import replace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from monitor.config.durations import DAY, HOUR
from monitor.explaining.cause import Cause
from monitor.export.metrics import render_report
from monitor.export.status import release_json
from monitor.incidents.incident import Incident, departure, each_fall_once
from monitor.incidents.stored import incidents_of, open_incidents
from monitor.signals import privacy
from monitor.signals.report import ModelReport, Release, Report, State, Verdict
from monitor.store.record import Entry
from monitor.web.standings import standing_of
from tests.pages.alerts import EVIDENCE, alert, store_alerts
from tests.pages.lender import settings_in
from tests.simulation import MONDAY

LEADER = alert()
MEMBER = alert(id="a2", signal="di_floor", part_of="a1", severity="ticket")
JUDGED = (Verdict("di_drift", "region", "Midlands", State.OK),)
RELEASE = Release("region", "Midlands", "1", "2", False, 1.0, 0.6, (0.5, 0.7), "worse", None)


def entry(action, seen=None):
    return Entry(
        MONDAY + 60, "loans", "on-call", action, "why", "a1", value=seen and departure(seen)
    )


def model_report(firing=(), verdicts=JUDGED, **fields):
    return ModelReport("loans", {}, {}, verdicts, list(firing), 1, **fields)


@pytest.fixture
def exported(tmp_path):
    def samples(incidents, name, **fields):
        report = Report(MONDAY, [model_report(**fields)])
        text = b"".join(render_report(report, incidents, settings_in(tmp_path))).decode()
        found = [each for family in text_string_to_metric_families(text) for each in family.samples]
        return [(each.labels, each.value) for each in found if each.name == f"fairmon_{name}"]

    return samples


@pytest.mark.parametrize(
    ("now", "worse"), [(0.6, False), (0.45, False), (0.35, True), (0.9, False), (2, False)]
)
def test_an_acknowledged_alert_is_worse_only_when_it_moves_much_further(now, worse):
    seen = entry("ack", EVIDENCE._replace(value=0.6))
    assert Incident(LEADER, [LEADER], [seen], EVIDENCE._replace(value=now)).has_got_worse() is worse


def test_a_volume_is_not_worse_because_the_day_gets_busier():
    night = EVIDENCE._replace(measure="model_decisions", value=5, lower=8, upper=None, expected=10)
    noon = night._replace(value=500, lower=900, expected=1000)
    incident = Incident(LEADER, [LEADER], [entry("ack", night)], noon)
    assert not incident.has_got_worse()
    assert replace(incident, present=noon._replace(value=100)).has_got_worse()


def test_a_tickets_acknowledgement_does_not_silence_the_page_that_takes_it_in():
    ticket, page = replace(LEADER, severity="ticket", part_of="a2"), alert(id="a2")
    assert Incident(page, [page, ticket], [entry("ack")]).acknowledgement is None


def test_two_replicas_that_both_see_it_get_worse_escalate_once():
    incident = Incident(LEADER, [LEADER], list(map(entry, ["ack", "worse", "worse"])))
    assert (incident.escalation, incident.acknowledgement) == (1, None)


def falls(record, **second):
    """An incident, now far worse than it was acknowledged at, and an alert of a later fall."""
    first = Incident(LEADER, [LEADER], record, EVIDENCE._replace(value=0.2))
    later = alert(**{"id": "a3", "onset": MONDAY + HOUR, "start": MONDAY + 2 * HOUR} | second)
    return each_fall_once([first, Incident(later, [later])])


def test_a_further_fall_that_raises_its_own_alert_first_does_not_escalate_too():
    first, second = falls([entry("ack", EVIDENCE)])
    assert (first.has_got_worse(), second.notifies) == (False, True)


@pytest.mark.parametrize(
    "other", [{"group": "Midlands"}, {"planned": True}, {"severity": "ticket"}, {"value": 1.5}]
)
def test_an_alert_that_does_not_page_for_that_fall_leaves_the_escalation(other):
    first, _ = falls([entry("ack", EVIDENCE)], **other)
    assert first.has_got_worse()


def test_a_further_fall_that_escalated_first_is_told_again_only_once_that_incident_is_over():
    first, second = falls([entry("ack", EVIDENCE), entry("worse"), entry("ack", EVIDENCE)])
    assert (first.notifies, first.has_got_worse(), second.notifies) == (True, True, False)
    assert each_fall_once([second])[0].notifies


def test_a_fall_long_after_an_escalation_is_news():
    _, third = falls([entry("ack"), entry("worse")], onset=MONDAY + DAY, start=MONDAY + 2 * DAY)
    assert third.notifies


def test_an_incident_keeps_its_id_when_its_leader_ends(store, tmp_path):
    store_alerts(store, settings_in(tmp_path), replace(LEADER, end=MONDAY + 1))
    (incident,) = incidents_of(store, [MEMBER], {})
    assert (incident.leader.id, incident.foremost.id, incident.severity) == ("a1", "a2", "ticket")


def test_a_page_ranks_above_newer_tickets_and_planned_changes(store):
    ticket = alert(id="ticket", severity="ticket", start=MONDAY + 9)
    planned = alert(id="planned", planned=True, start=MONDAY + 9)
    incidents = open_incidents(
        store, Report(MONDAY, [model_report([planned, ticket, MEMBER, LEADER])])
    )
    assert [incident.leader.id for incident in incidents] == ["a1", "ticket", "planned"]


def test_new_figures_a_cause_and_an_acknowledgement_leave_the_notifying_series_as_it_is(exported):
    first = Incident(LEADER, [LEADER])
    cause = Cause("feature", "A broken feature", 1, 'It is "gone".')
    later = Incident(LEADER, [LEADER, MEMBER], [entry("ack")], EVIDENCE._replace(value=0.35), cause)
    assert exported([first], "incident_open") == exported([later], "incident_open") != []
    assert exported([later], "incident_value")[0][1] == 0.35
    assert exported([later], "incident_acknowledged")[0][1] == 1
    assert exported([later], "incident_cause")[0][0]["text"] == cause.finding
    assert [labels["part_of"] for labels, _ in exported([later], "alert_info")] == ["", "a1"]


def test_a_planned_alert_is_exported_and_does_not_notify(exported):
    planned = alert(planned=True)
    assert exported([Incident(planned, [planned])], "incident_open") == []
    assert exported([Incident(planned, [planned])], "alert_info")[0][0]["planned"] == "true"


def test_an_alert_of_a_tiny_group_exports_only_its_size(exported):
    tiny = privacy.of_alert(alert(n=3, favorable=0, value=0))
    names = ("alert_value", "alert_favorable", "incident_value", "alert_decisions")
    assert [len(exported([Incident(tiny, [tiny])], name)) for name in names] == [0, 0, 0, 1]


def test_every_kind_of_series_passes_promtool(tmp_path, promtool):
    second_fall = alert(id="a3")
    incidents = [Incident(LEADER, [LEADER, MEMBER]), Incident(second_fall, [second_fall])]
    report = Report(MONDAY, [model_report([LEADER, MEMBER, second_fall], releases=[RELEASE])])
    text = b"".join(render_report(report, incidents, settings_in(tmp_path))).decode()
    promtool("check", "metrics", input=text)
    series = [line.rpartition(" ")[0] for line in text.splitlines() if not line.startswith("#")]
    assert len(series) == len(set(series))


def test_a_release_is_as_bad_as_its_worst_group_and_unknown_while_stale(exported):
    releases = [RELEASE._replace(group="F", verdict="no_worse"), RELEASE]
    assert release_json(model_report(releases=releases))["verdict"] == "worse"
    assert release_json(model_report(releases=releases), "3")["verdict"] == "inconclusive"
    stale = {"releases": releases[:1], "verdicts": (JUDGED[0]._replace(state=State.STALE),)}
    assert release_json(model_report(**stale))["verdict"] == "inconclusive"
    assert exported([], "version_verdict", **stale) == []


@pytest.mark.parametrize("signal", ["di_drift", "di_floor", "measure_gap"])
@pytest.mark.parametrize("state", [state for state in State if state not in ("ok", "recovered")])
def test_a_model_is_green_only_if_every_group_is_judged_and_in_its_band(signal, state):
    assert standing_of(model_report(), []).tone == "good"
    verdicts = (*JUDGED, Verdict(signal, "sex", "F", state, "The reason."))
    standing = standing_of(model_report(verdicts=verdicts), [])
    assert standing.tone != "good"
    assert "The reason." in standing.reason
