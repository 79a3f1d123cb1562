"""The floor divides by the best-off group, and an alert names the group that lost."""

import pandas as pd
import pytest

from monitor.config.durations import HOUR
from tests.cases.logs import counted, day, decisions, during, fallen, hourly
from tests.cases.product import command, having, pages

WOMEN_ARE_MORE = {"Female": (0.6, 0.51), "Male": (0.4, 0.72)}


@pytest.mark.parametrize("attribute", ["group", {"field": "group", "reference": "highest"}])
def test_the_largest_group_gets_a_floor_ticket_if_it_is_worse_off(daemon_at, attribute):
    daemon = daemon_at(day(14), decisions(14, groups=WOMEN_ARE_MORE), attributes=[attribute])
    (ticket,) = daemon.firing()
    assert (ticket.signal, ticket.group, ticket.severity) == ("di_floor", "Female", "ticket")
    assert ticket.evidence["reference"] == "Male"
    assert ticket.evidence["value"] == pytest.approx(0.71, abs=0.1)
    assert "ok" in daemon.states("di_drift").values()


@pytest.mark.parametrize("reference", [None, "Female", "Male"])
def test_the_page_names_the_group_whose_rate_fell(backtest, reference):
    log = decisions(24, groups=WOMEN_ARE_MORE)
    log = fallen(log, during(log, day(21), group="Female"), 0.5)
    alerts = backtest(log, attributes=[{"field": "group", "reference": reference}])["alerts"]
    (page,) = pages(alerts, signal="di_drift")
    assert page.group == "Female"
    assert page.evidence["value"] < page.evidence["lower"]
    assert day(21) < page.start <= day(21, 8)


def test_a_fall_injected_into_the_reference_is_caught(backtest):
    log = hourly(decisions(42, groups=WOMEN_ARE_MORE))
    result = backtest(log, "--inject", "group=Female:50%@2024-01-29", attributes=["group"])
    assert result["models"][0]["injected"][0]["median_hours"] <= 8


def test_a_rare_harm_is_judged_by_the_ratio_of_unfavourable_rates(backtest):
    log = decisions(14, groups={"r": (0.6, 0.99), "a": (0.2, 0.944), "b": (0.2, 0.99)})
    assert [(a.signal, a.group, a.end) for a in backtest(log)["alerts"]] == [
        ("di_floor", "a", None)
    ]


def test_a_tiny_group_whose_interval_settles_it_is_below_the_floor(daemon_at):
    log = counted(day(0, 1), r=(2500, 5000), big=(2000, 4000), tiny=(0, 45))
    daemon = daemon_at(day(0, 1) + 60, log)
    assert [(alert.signal, alert.group) for alert in daemon.firing()] == [("di_floor", "tiny")]


def test_the_monitor_and_the_audit_agree_on_a_group_just_under_the_floor(daemon_at):
    weeks = [counted(day(0, hour), r=(30, 50), a=(23, 50)) for hour in range(3, 84 * 24, 7)]
    daemon = daemon_at(day(84), pd.concat(weeks))
    audit = command("audit", daemon.config.with_name("history.parquet"), "-c", daemon.config)
    assert "below_floor" in str(audit)
    assert [alert.group for alert in having(daemon.firing(), signal="di_floor")] == ["a"]
    assert daemon.states("di_floor")["a"] == "out_of_band"


def test_what_could_be_chance_is_not_called_too_few(daemon_at):
    daemon = daemon_at(day(0, 1), counted(day(0, 1) - HOUR / 2, r=(720, 1200), a=(565, 1200)))
    assert daemon.states("di_floor")["a"] == "inconclusive"
