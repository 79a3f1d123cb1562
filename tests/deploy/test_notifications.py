"""Who is told what, through real Prometheus and Alertmanager, as an incident's state changes."""

import time
from collections import Counter

import pytest

from tests.services.exporter import Exporter
from tests.services.programs import wait_for
from tests.services.stack import DEPLOY, alerting

pytestmark = pytest.mark.slow

REMINDERS = (r"repeat_interval: \w+", "repeat_interval: 2s")


def test_an_incident_from_its_first_page_to_its_end(webhook, tmp_path):
    incidents = {"first": {"escalation": "0", "acknowledged": 0}}

    def samples():
        yield "last_evaluation_timestamp_seconds", {}, time.time()
        for name, state in incidents.copy().items():
            key = {"model": "loans", "incident": name}
            alert = {"signal": "di_drift", "attribute": "sex", "group": "f", "severity": "page"}
            yield "incident_open", key | alert | {"escalation": state["escalation"]}, 1
            yield "incident_acknowledged", key, state["acknowledged"]

    def told(status="firing"):
        return Counter(
            (alert["labels"]["incident"], alert["labels"]["escalation"])
            for _, alerts in webhook.notifications(status)
            for alert in alerts
        )

    with (
        Exporter(samples) as exporter,
        alerting(tmp_path, exporter.address, webhook, routes=[REMINDERS]) as prometheus,
    ):
        wait_for(lambda: told()["first", "0"] >= 2, "a reminder")

        incidents["first"] = {"escalation": "0", "acknowledged": 1}
        wait_for(lambda: prometheus.query('ALERTS{alertname="FairmonRemindersOff"}'))
        incidents["second"] = {"escalation": "0", "acknowledged": 0}
        wait_for(lambda: told()["second", "0"], "the second fall of the same group")
        reminded = told()["first", "0"]
        wait_for(lambda: told()["second", "0"] >= 3, "the second fall's reminders")
        assert told()["first", "0"] == reminded
        assert not told("resolved")

        incidents["first"] = {"escalation": "1", "acknowledged": 0}
        wait_for(lambda: told()["first", "1"], "word that it has got worse")
        assert not told("resolved")

        incidents["first"] = {"escalation": "1", "acknowledged": 1}
        wait_for(lambda: prometheus.query('ALERTS{alertname="FairmonRemindersOff"}'))
        del incidents["first"]
        wait_for(lambda: told("resolved")["first", "1"], "its end")
    assert {len(alerts) for _, alerts in webhook.notifications()} == {1}
    assert {path for path, _ in webhook.received} == {"/operators/page"}


def test_a_ticket_that_a_page_takes_over_during_its_wait_is_never_sent(webhook, tmp_path):
    tickets, pages = ["early", "other"], []

    def samples():
        yield "last_evaluation_timestamp_seconds", {}, time.time()
        for severity, names in (("ticket", tickets), ("page", pages)):
            for name in names:
                yield (
                    "incident_open",
                    {"signal": "di_drift", "incident": name, "severity": severity},
                    1,
                )
        for name in pages:
            yield "alert_info", {"incident": "early", "part_of": name}, 1

    wait = ("group_wait: 30m", "group_wait: 10000ms")
    with (
        Exporter(samples) as exporter,
        alerting(tmp_path, exporter.address, webhook, routes=[wait]) as prometheus,
    ):
        wait_for(prometheus.firing, "the tickets")
        tickets, pages = ["other"], ["page"]
        wait_for(lambda: webhook.alerts("/operators/ticket"), "the other ticket")
        time.sleep(1)
    told = [(path, body["groupLabels"]["incident"]) for path, body in webhook.received]
    assert told == [("/operators/page", "page"), ("/operators/ticket", "other")]


@pytest.mark.parametrize("template", ["title", "text", "slack.title", "slack.text"])
def test_the_templates_show_what_fires_and_keep_names_as_text(amtool, write, template):
    alerts = """{"GroupLabels": {"namespace": "production"}, "Status": "firing", "Alerts": [
        {"Status": "resolved", "Annotations": {"summary": "before it got worse"}},
        {"Status": "firing", "Annotations": {"summary": "loans: <!channel> fell"}}]}"""
    text = amtool(
        "template",
        "render",
        f"--template.glob={DEPLOY}/alertmanager/fairmon.tmpl",
        f"--template.data={write('alerts.json', alerts)}",
        f'--template.text={{{{ template "fairmon.{template}" . }}}}',
    )
    assert ("&lt;!channel&gt; fell" if "slack" in template else "<!channel> fell") in text
    assert "before it got worse" not in text
    assert ("production" in text) == ("title" in template)
