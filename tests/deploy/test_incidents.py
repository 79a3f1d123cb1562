"""A day on which each model meets another fault, as the pager and the dashboards show it.

The real daemon runs on a clock that the test moves, with real Prometheus and Alertmanager.
"""

import re
import time
from contextlib import closing
from html import unescape
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from monitor.config.durations import DAY, HOUR, MINUTE
from monitor.demo.traffic import applicants
from monitor.store.store import Store
from tests.services.clocked import ClockedDaemon, settings_in
from tests.services.grafana import Dashboard
from tests.services.programs import wait_for
from tests.services.stack import alerting
from tests.services.webhook import Webhook
from tests.simulation import load

pytestmark = pytest.mark.slow

PER_MINUTE = 8
VICTIM = 'tier "3" (it\'s `a\\b` | é)'
MODEL = {
    "fields": {"time": "ts", "version": "version", "score": "score"},
    "outcome": {"field": "decision", "favorable": ["approved"]},
    "attributes": [
        {"field": "gender", "reference": "male"},
        {"field": "tier", "reference": "tier_1"},
    ],
    "strata": ["income_band"],
}
EVERY_SIGNAL = {
    "outcome": {"field": "step", "order": ["declined", "referred", "approved"]},
    "measures": [{"field": "apr", "better": "lower"}],
    "truth": {"field": "repaid", "favorable": [1]},
    "review": {
        "verdict": {"field": "review_verdict", "favorable": ["approved"]},
        "rating": "review_rating",
    },
}

SOUND, FAULTY = (
    kinds.assign(
        tier=kinds["city_tier"].replace("tier_3", VICTIM),
        apr=20 - 10 * kinds["score"],
        step=kinds["decision"].mask(kinds["score"] == 0.45, "referred"),
    )
    for kinds in (applicants(faulty=False), applicants(faulty=True))
)
HALVED = {"share": SOUND["share"] / 2}
DRAWN_IN = (SOUND["tier"] == VICTIM) & (SOUND["income_band"] == "lower")
# The kinds of applicant that each model meets on the day. Shares add up to its volume.
FAULTS = {
    "quiet": SOUND,
    "release": pd.concat([SOUND.assign(**HALVED), FAULTY.assign(**HALVED)]),
    "campaign": SOUND.assign(share=SOUND["share"] * np.where(SOUND["tier"] == VICTIM, 3, 1)),
    "poorer_campaign": SOUND.assign(share=SOUND["share"] * np.where(DRAWN_IN, 6, 1)),
    "lost_field": SOUND.assign(gender=None),
    "outage": SOUND.assign(share=0.0),
    "two_faults": FAULTY.assign(version=SOUND["version"]).assign(gender=None),
}
STEPS = [*range(0, 2 * HOUR, 10 * MINUTE), *range(2 * HOUR, DAY + 1, 2 * HOUR)]

# Alertmanager holds a ticket for 30 minutes. This does the same on the daemon's clock.
YOUNG_TICKETS = (
    'fairmon_incident_open{severity="ticket"} and on (incident)'
    " fairmon_incident_start_timestamp_seconds"
    " > scalar(max(fairmon_model_last_decision_timestamp_seconds)) - 1800"
)
TICKETS_WAIT = (r"fairmon_incident_open\{.*\}", rf"\g<0> unless ({YOUNG_TICKETS})")


def decisions(kinds, start, end, rng):
    counts = rng.poisson(kinds["share"] * PER_MINUTE * (end - start) / MINUTE)
    people = kinds.iloc[np.repeat(np.arange(len(kinds)), counts)]
    return people.assign(ts=rng.uniform(start, end, len(people))).reset_index(drop=True)


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("day"), np.random.default_rng(0)
    start = time.time() // DAY * DAY - DAY
    models = [
        MODEL | {"name": name, "owner": name} | (EVERY_SIGNAL if name == "release" else {})
        for name in FAULTS
    ]
    settings = settings_in(folder, {"models": models})
    with closing(Store(settings.store)) as store:
        load(store, settings, decisions(SOUND, start - 28 * DAY, start, rng), start)

    with (
        Webhook() as webhook,
        ClockedDaemon(settings, start) as daemon,
        alerting(folder, daemon.address, webhook, rules=[TICKETS_WAIT]) as prometheus,
    ):
        daemon.move_to(start)
        live = {"ts": start, "decision": "approved", "gender": "male", "tier": "tier_1"}
        assert daemon.request("POST", "/v1/decisions", json=[live]).is_success
        for since, until in pairwise(start + step for step in STEPS):
            for model in settings.models:
                made = decisions(FAULTS[model.name], since, until, rng)
                if len(made):
                    alone = settings.model_copy(update={"models": (model,)})
                    load(daemon.store, alone, made, until)
            daemon.move_to(until)
            if any(
                incident.leader.id not in told(webhook) for incident in daemon.evaluation.incidents
            ):
                wait_until_told(daemon, prometheus, webhook)
        wait_until_told(daemon, prometheus, webhook)
        yield SimpleNamespace(daemon=daemon, prometheus=prometheus, webhook=webhook)


def told(webhook):
    return {alerts[0]["labels"].get("incident") for _, alerts in webhook.notifications()}


def wait_until_told(daemon, prometheus, webhook):
    daemon.wait_for_rules(prometheus)
    due = {sample["metric"]["incident"] for sample in prometheus.query("fairmon:incident_open")}
    wait_for(lambda: due <= told(webhook), "a notification of each open incident")


def notifications(day, model):
    sent = [alerts for _, alerts in day.webhook.notifications()]
    assert {len(alerts) for alerts in sent} == {1}
    return [alert for (alert,) in sent if alert["labels"].get("model") == model]


@pytest.mark.parametrize(
    ("model", "attributes", "cause"),
    [
        ("quiet", [], ""),
        ("release", ["tier"], "2.1.0"),
        ("campaign", ["tier"], ""),
        ("lost_field", ["gender"], "unknown"),
        ("outage", [""], ""),
        ("two_faults", ["gender", "tier"], ""),
    ],
)
def test_each_fault_sends_one_notification_whose_links_lead_to_it(day, model, attributes, cause):
    sent = notifications(day, model)
    assert sorted(alert["labels"].get("attribute", "") for alert in sent) == attributes, [
        alert["annotations"]["summary"] for alert in sent
    ]
    for alert in sent:
        labels, annotations = alert["labels"], alert["annotations"]
        # One of the two faults pages on under 60 decisions, which single out no stratum.
        unknown = "|No likely cause is known yet" * (model == "two_faults")
        told = rf"^Now, over the last .* (Likeliest cause: .*{cause}{unknown})"
        assert re.search(told, annotations["description"])
        incident = annotations["incident_url"].removeprefix("http://127.0.0.1:11980")
        page = unescape(day.daemon.request("GET", incident).text)
        assert incident.endswith(labels["incident"])
        assert annotations["summary"].removeprefix(f"{model}: ") in page
        path, anchor = annotations["runbook_url"].removeprefix("http://127.0.0.1:11980").split("#")
        entry = day.daemon.request("GET", path).text.split(f'id="{anchor}"')[1].split("<h3")[0]
        assert f"<code>{labels['signal']}</code>" in entry


def test_a_campaign_that_lowers_di_hours_later_turns_its_ticket_into_one_page(day):
    ticket, page = (alert["labels"] for alert in notifications(day, "poorer_campaign"))
    assert (ticket["severity"], page["severity"], page["group"]) == ("ticket", "page", VICTIM)
    assert day.prometheus.query(
        f'fairmon_alert_info{{part_of="{page["incident"]}", signal="group_mix"}}'
    )


def test_the_release_raises_many_alerts_behind_its_one_page(day):
    (alert,) = notifications(day, "release")
    assert (alert["labels"]["severity"], alert["labels"]["group"]) == ("page", VICTIM)
    assert len(day.prometheus.query('fairmon_alert_info{model="release", part_of!=""}')) > 3


@pytest.mark.parametrize("name", ["model", "evidence"])
def test_a_models_dashboards_have_no_empty_panel_whatever_its_groups_are_called(day, name):
    (alert,) = notifications(day, "release")
    linked = {"model": "release", "attribute": "tier", "incident": alert["labels"]["incident"]}
    dashboard = Dashboard(name, day.prometheus, **linked)
    assert any(title.endswith(VICTIM) for title in dashboard.panels())
    assert dashboard.empty_panels() == set()


def test_the_reference_has_a_panel_of_its_decisions_and_none_of_di(day):
    titles = Dashboard("model", day.prometheus, model="quiet", attribute="gender").panels()
    assert {"DI: female", "Decisions: male"} <= set(titles)
    assert "DI: male" not in titles


def test_the_overview_lists_each_incident_with_its_link_and_the_quiet_model_last(day):
    overview = Dashboard("overview", day.prometheus)
    assert overview.empty_panels() == set()
    panels = overview.panels()
    rows = [sample["metric"] for sample in panels["Open incidents"][0]]
    assert {row["model"] for row in rows} == set(FAULTS) - {"quiet"}
    for row in rows:
        opened = Dashboard.at(f"/d/{row['charts']}", day.prometheus)
        assert (opened.values["model"], opened.values["incident"]) == (
            [row["model"]],
            [row["incident"]],
        )
    attention = {one["metric"]["model"]: float(one["value"][1]) for one in panels["Models"][-1]}
    assert [model for model, weight in attention.items() if not weight] == ["quiet"]
    troubled = {one["metric"]["model"] for one in panels["Models that needed attention"][0]}
    assert troubled >= set(FAULTS) - {"quiet"}


def test_a_notifications_link_opens_its_own_figure(day):
    for model in set(FAULTS) - {"quiet"}:
        alert = notifications(day, model)[-1]
        opened = Dashboard.at(alert["annotations"]["dashboard_url"], day.prometheus)
        assert opened.values["incident"] == [alert["labels"]["incident"]]
        assert opened.panels()["The linked incident"][0]


def test_the_health_dashboard_is_empty_only_where_there_is_no_kafka_or_join_or_fault(day):
    unused = {"Kafka up", "Lag", "Silence", "Gaps", "Joined", "Waiting", "Expired"}
    empty = Dashboard("health", day.prometheus).empty_panels()
    assert empty - unused == {"Alerts about the monitor"}
