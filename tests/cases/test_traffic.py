"""Ordinary traffic pages nobody, and a real stop does."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.stats import poisson

from monitor.config.durations import DAY, HOUR, MINUTE
from tests.cases import product
from tests.cases.logs import (
    START,
    arrivals,
    day,
    decided_at,
    decisions,
    during,
    fallen,
    hourly,
    some,
)
from tests.cases.product import having, models_for, pages

pytestmark = pytest.mark.slow

FEDERAL_HOLIDAYS_2024 = "01-01 01-15 02-19 05-27 06-19 07-04 09-02 10-14 11-11 11-28 12-25"
HOLIDAYS = [date.fromisoformat(f"2024-{text}") for text in FEDERAL_HOLIDAYS_2024.split()]
NEW_YORK = "America/New_York"


def local(log):
    return pd.to_datetime(log.ts, unit="s", utc=True).dt.tz_convert(NEW_YORK).dt


def bank(quiet_days, volume):
    """A year of office hours on weekdays, with this part of the usual volume on the quiet days."""
    log = decisions(364, 2000)
    clock = local(log)
    log = log[(clock.day_of_week < 5) & clock.hour.between(9, 16)]
    quiet = local(log).normalize().dt.tz_localize(None).isin(pd.to_datetime(quiet_days))
    return hourly(log[~some(quiet, 1 - volume)])


@pytest.mark.parametrize("volume", [0, 0.35])
def test_holidays_page_nobody_but_the_same_fall_on_a_working_day_does(backtest, volume):
    log = bank([*HOLIDAYS, date(2024, 8, 14)], volume)
    (page,) = pages(backtest(log, holidays="US", timezone=NEW_YORK)["alerts"], part_of=None)
    assert page.signal in ("no_data", "sample_size")
    assert day(226) < page.start <= day(227)


@pytest.mark.parametrize("volume", [0, 0.35])
def test_the_backtest_proposes_holidays(backtest, volume):
    (model,) = backtest(bank(HOLIDAYS, volume))["models"]
    assert model["proposed"]["holidays"] == "US"
    assert model["proposed"]["quiet_days"] == [str(holiday) for holiday in HOLIDAYS[1:]]


def test_init_proposes_holidays(fairmon, tmp_path):
    rows = bank(HOLIDAYS, 0)
    rows = rows.loc[rows.index.repeat(rows.n // 4)]
    log = {"time": pd.to_datetime(rows.ts, unit="s"), "race": rows.group, "approved": rows.approved}
    pd.DataFrame(log).to_csv(tmp_path / "log.csv", index=False)
    assert "holidays: US" in fairmon("init", tmp_path / "log.csv").out


@pytest.mark.parametrize("weekend", [(5, 6), (4, 5), (6,)])
def test_any_weekend_pages_nobody(backtest, weekend):
    log = decisions(98, 2000)
    log = log[~((log.ts - START) // DAY % 7).isin(weekend)]
    assert pages(backtest(hourly(log))["alerts"]) == []


def batches(starts, size=2000, **settings):
    """Each batch takes twenty minutes."""
    times = np.add.outer(starts, np.linspace(0, 20 * MINUTE, size)).ravel()
    return decided_at(times, **settings)


@pytest.mark.parametrize("every", ["1h", "5m"])
def test_a_night_without_its_batch_pages_that_morning(backtest, every):
    starts = day(np.arange(70), np.random.default_rng(0).uniform(1, 4, 70))
    (page,) = pages(
        backtest(batches(np.delete(starts, 60)), "--every", every)["alerts"], part_of=None
    )
    assert page.signal in ("no_data", "sample_size")
    assert day(60, 4) < page.start <= day(60, 12)
    assert page.end <= day(61, 6)


@pytest.mark.parametrize("every", ["1h", "5m"])
def test_a_batch_that_is_seventy_minutes_late_pages_nobody(backtest, every):
    starts = day(np.arange(70), 3) + 70 * MINUTE * (np.arange(70) == 60)
    assert pages(backtest(batches(starts), "--every", every)["alerts"]) == []


def test_monthly_batches_keep_one_ticket_and_are_judged_against_each_other(backtest):
    starts = pd.date_range("2023-01-01 02:00", periods=14, freq="MS").as_unit("s").astype(int)
    log = batches(starts, 10_000, groups={"r": (0.5, 0.6), "a": (0.3, 0.6), "b": (0.2, 0.4)})
    result = backtest(hourly(fallen(log, during(log, starts[-1], group="a"), 0.15)))
    assert [(a.group, a.end) for a in having(result["alerts"], signal="di_floor")] == [("b", None)]
    assert [(page.signal, page.group, page.start) for page in pages(result["alerts"])] == [
        ("di_drift", "a", starts[-1] + HOUR)
    ]
    assert all(row["day"] < 0.2 for row in result["models"][0]["smallest_fall"])


@pytest.mark.parametrize(("every", "patience"), [("W-MON", DAY), ("MS", 7 * DAY)])
def test_a_weekly_or_monthly_batch_that_does_not_come_pages(backtest, every, patience):
    starts = pd.date_range("2023-01-01 02:00", periods=14, freq=every).as_unit("s").astype(int)
    (page,) = pages(backtest(hourly(batches(np.delete(starts, 10))))["alerts"], part_of=None)
    assert starts[10] < page.start <= starts[10] + patience


@pytest.mark.parametrize(
    "volume",
    [lambda days: 10 ** (days / 180 - 1), lambda days: 0.65 + 0.35 * np.sin(days / 29)],
    ids=["tenfold growth", "seasons"],
)
def test_volume_that_changes_slowly_pages_nobody(backtest, volume):
    log = decisions(180, 2000)
    log = log[some(log.n > 0, volume((log.ts - START) / DAY))]
    assert pages(backtest(hourly(log))["alerts"]) == []


@pytest.mark.parametrize(("zone", "at_most"), [(NEW_YORK, 0), ("UTC", 1)])
def test_office_hours_that_move_with_summer_time_do_not_page_every_day(backtest, zone, at_most):
    log = decisions(140, 2000)
    clock = local(log)
    log = hourly(log[(clock.day_of_week < 5) & clock.hour.between(9, 16)])
    found = pages(backtest(log, timezone=zone)["alerts"])
    assert sum(page.signal in ("no_data", "sample_size") for page in found) <= at_most


def test_dates_without_times_page_for_a_fall_and_for_nothing_else(backtest):
    log = decisions(98, 1000)
    log = fallen(log, during(log, day(90), group="a"), 0.4)
    log = log.assign(ts=pd.to_datetime(log.ts, unit="s").dt.strftime("%Y-%m-%d"))
    (page,) = pages(backtest(log)["alerts"])
    assert (page.signal, page.group) == ("di_drift", "a")
    assert day(90) <= page.start <= day(92)


def test_after_history_up_to_midnight_the_daemon_waits_for_the_first_live_decision(daemon_at):
    log = decisions(22)
    daemon = daemon_at(day(21, 10), log[log.ts < day(21)])
    daemon.evaluate(day(21, 11))
    assert pages(daemon.incidents()) == []
    assert "ok" not in daemon.states("no_data").values()
    assert "first live decision" in daemon.page()
    daemon.run(log, day(21, 14), HOUR / 2)
    assert pages(daemon.incidents()) == []
    assert daemon.states("no_data") == {"": "ok"}


def test_where_live_decisions_never_begin_the_page_says_when_the_history_ended(daemon_at):
    daemon = daemon_at(day(25), decisions(21))
    daemon.evaluate(day(27))
    assert [alert.signal for alert in pages(daemon.incidents())] == ["no_data"]
    assert "Decisions stopped at 2024-01-21 23:" in daemon.page()


def around_the_clock_change():
    """New York's clocks went back at 06:00 UTC on 3 November 2024, which is day 307."""
    log = decisions(22, 12_000, start=day(286))
    return log, log.assign(ts=local(log).strftime("%Y-%m-%d %H:%M:%S"))


def test_local_times_raise_nothing_live_when_clocks_go_back(daemon_at):
    log, written = around_the_clock_change()
    daemon = daemon_at(day(307, 3), hourly(log), timezone=NEW_YORK)
    for now in range(day(307, 3), day(307, 9), 10 * MINUTE):
        daemon.now = now + 10 * MINUTE
        daemon.post(written[during(log, now, daemon.now)])
        daemon.evaluate()
    assert [alert for alert in daemon.incidents() if alert.start > day(307)] == []


def test_local_times_page_nobody_in_a_backtest_when_clocks_go_back(backtest):
    _, written = around_the_clock_change()
    assert pages(backtest(written, "--every", "10m", timezone=NEW_YORK)["alerts"]) == []


def test_an_open_alert_does_not_hide_the_next_fall(backtest):
    log = decisions(105, 6000)
    log = fallen(log, during(log, day(56), group="a"), 1 / 6)
    log = fallen(log, during(log, day(98), group="a"), 0.6)
    first, second = pages(backtest(hourly(log))["alerts"], signal="di_drift", group="a")
    assert day(56) < first.start < day(59)
    assert day(98) < second.start <= day(98, 8)
    assert second.part_of is None


def test_slow_drift_never_becomes_normal(backtest):
    log = decisions(364, 2000)
    fall = np.clip((log.ts - day(56)) / (300 * DAY), 0, 1) * 0.18
    alerts = backtest(hourly(fallen(log, log.group == "a", fall)))["alerts"]
    assert [a for a in having(alerts, group="a", end=None) if a.signal in ("di_drift", "di_trend")]


def test_the_london_logs_moving_mix_opens_few_tickets(shared_data, write):
    model = {
        "name": "london",
        "fields": {"time": "Date"},
        "outcome": {"field": "Outcome", "favorable": ["Arrest"]},
        "attributes": ["Officer-defined ethnicity"],
    }
    log, config = shared_data / "london_stop_search.csv.gz", write("f.yaml", {"models": [model]})
    alerts = product.command("backtest", log, "-c", config)["alerts"]
    assert sum(alert["signal"] == "group_mix" for alert in alerts) <= 6


def test_one_wild_hour_in_history_hardly_widens_the_bands(daemon_at):
    log = decisions(14, 20_000)
    hour = during(log, day(7, 12), day(7, 13), group="a")
    wild = fallen(log, hour, 4.5 * np.sqrt(0.4 / 0.6 * 1.6 / hour.sum()))
    widths = []
    for history in (log, wild):
        daemon = daemon_at(day(14), history, windows=("5m", "1h", "1d"))
        widths.append([np.ptp(daemon.band(group="a", window=w)) for w in ("5m", "1h", "1d")])
    assert widths[1] == pytest.approx(widths[0], rel=0.15)


def wandering(seed, size, days):
    """A year of hourly counts, whose rates wander by `size` of themselves over so many days."""
    rng, hours, kept = np.random.default_rng(seed), 364 * 24, np.exp(-1 / (24 * days))
    wander = lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.normal(size=(3, hours)))
    n = rng.poisson([[250], [150], [100]], (3, hours))
    favorable = rng.binomial(n, 0.6 * (1 + size * wander))
    index = pd.MultiIndex.from_product(
        [[0, 1], list("rab"), day(0, np.arange(hours))], names=["approved", "group", "ts"]
    )
    return pd.DataFrame({"n": np.ravel([n - favorable, favorable])}, index).reset_index()


def test_slow_wander_stays_within_the_budget(tmp_path):
    kinds = [(0.01, 3), (0.02, 3), (0.02, 5)] * 4
    models, logs = models_for({f"m{i}": wandering(i, *kind) for i, kind in enumerate(kinds)})
    result = product.backtest(tmp_path, pd.concat(logs), models)
    assert sum(model["pages"] for model in result["models"]) <= poisson.ppf(0.95, len(kinds))


@pytest.mark.parametrize(
    ("days", "onset", "hit"), [(7, 5, {}), (63, 56, {}), (63, 56, {"group": "a"})]
)
def test_a_fall_in_one_region_names_it(backtest, days, onset, hit):
    times = arrivals(days, 1400)
    log = decided_at(times, {"r": (0.6, 0.65), "a": (0.4, 0.65)})
    log["region"] = np.random.default_rng(0).choice(["north", "south", "east", "west"], len(log))
    log = fallen(log, during(log, day(onset), region="east", **hit), 1 - 22 / 65)
    alerts = backtest(hourly(log), strata=["region"])["alerts"]
    assert all(alert.start > day(onset) for alert in pages(alerts))
    assert "region = east" in [alert.evidence["stratum"] for alert in alerts]
