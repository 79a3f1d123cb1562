"""Versions that run side by side, as a canary or a shadow."""

import pandas as pd
import pytest

from benchmarks import canaries
from monitor.config.durations import HOUR
from tests.cases.logs import day, decisions, during, fallen, some
from tests.cases.product import having, pages

pytestmark = pytest.mark.slow

VERSIONED = {"fields": {"version": "version"}}
SHADOWED = VERSIONED | {"shadow": {"role": "shadow"}}


def with_canary(old, new, fall):
    log = decisions(18, 6000).assign(version=old)
    log.loc[some(during(log, day(14)), 0.2), "version"] = new
    return fallen(log, during(log, day(14), group="a", version=new), fall)


def verdicts(daemon):
    found = daemon.samples("fairmon_version_verdict", group="a")
    return [tuple(s.labels[name] for name in ("old", "new", "verdict")) for s in found if s.value]


@pytest.mark.parametrize(("old", "new"), [("1.1", "1.10"), ("1.9", "2.0")])
def test_a_worse_canary_pages_once_with_its_version_as_written(daemon_at, old, new):
    log = with_canary(old, new, 0.4)
    daemon = daemon_at(day(14), log, **VERSIONED)
    daemon.run(log, day(17), 6 * HOUR)
    assert verdicts(daemon) == [(old, new, "worse")]
    (page,) = pages(daemon.firing(), part_of=None)
    assert (page.signal, page.group, page.evidence["detail"]) == ("version_gap", "a", new)


def test_a_change_that_hits_both_versions_is_not_laid_on_the_canary(backtest):
    log = with_canary("1", "2", 0)
    result = backtest(fallen(log, during(log, day(14), group="a"), 0.4), **VERSIONED)
    assert [page.signal for page in pages(result["alerts"])] == ["di_drift"]
    found = {version["verdict"] for version in result["models"][0]["versions"]}
    assert found
    assert "worse" not in found


def with_shadow():
    live = decisions(17).assign(version="1", role="live")
    shadow = live[during(live, day(14))].assign(version="2", role="shadow")
    return live, pd.concat([live, fallen(shadow, shadow.group == "a", 0.5)])


def test_a_worse_shadow_is_a_ticket_and_nothing_else(backtest):
    result = backtest(with_shadow()[1], **SHADOWED)
    assert [(a.signal, a.group, a.severity) for a in result["alerts"]] == [
        ("version_gap", "a", "ticket")
    ]
    (worse,) = [row for row in result["models"][0]["versions"] if row["verdict"] == "worse"]
    assert (worse["group"], worse["new"], worse["shadow"]) == ("a", "2", True)


def test_a_shadow_is_never_counted_as_live(daemon_at):
    live, both = with_shadow()
    daemon = daemon_at(day(14), both, **SHADOWED)
    daemon.run(both, day(16), 12 * HOUR)
    week = live[during(live, day(9), day(16), group="a")]
    labels = {"group": "a", "window": "7d"}
    assert daemon.value("fairmon_group_decisions", **labels) == pytest.approx(len(week), rel=0.01)
    assert daemon.value("fairmon_group_favorable", **labels) == pytest.approx(
        week.approved.sum(), 0.01
    )
    assert verdicts(daemon) == [("1", "2", "worse")]
    assert pages(daemon.firing()) == []
    daemon.run(both[both.role == "shadow"], day(16, 12), 3 * HOUR)
    assert having(daemon.firing(), signal="no_data")


def test_a_small_canary_pages_within_three_days_and_sooner_than_drift(tmp_path):
    by_version, by_drift = canaries.median_days(tmp_path, releases=9)
    assert by_version <= 3
    assert by_version < by_drift


def test_a_release_that_is_no_worse_is_seldom_called_worse(tmp_path):
    assert canaries.called_worse(tmp_path, releases=20) <= 2
