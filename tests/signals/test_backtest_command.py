import re
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from monitor.backtest.injection import added_pages
from monitor.config.model import days_off
from monitor.counting.holidays import notice_holidays
from monitor.export.document import software
from tests.cases.logs import day, decisions, during, fallen, hourly
from tests.cases.product import MODEL

LONDON = {
    "name": "london",
    "fields": {"time": "Date"},
    "timezone": "Europe/London",
    "outcome": {"field": "Outcome", "favorable": ["Arrest"]},
    "attributes": ["Officer-defined ethnicity"],
}


@pytest.fixture(scope="module")
def log():
    """Twelve weeks, of which the eleventh halves one group's approvals."""
    rows = decisions(84, 10_000, {"r": (300, 0.5), "<script>": (150, 0.47), "=1+1": (1, 0.4)})
    return hourly(fallen(rows, during(rows, day(70), day(77), group="<script>"), 0.5))


@pytest.fixture
def backtest(fairmon, write, log):
    data, config = write("log.csv", log.to_csv(index=False)), write("f.yaml", {"models": [MODEL]})
    return lambda *flags: fairmon("backtest", data, "-c", config, *flags)


def test_it_answers_what_an_owner_asks(backtest):
    result = backtest("--format", "json", "--inject", "<script>:30%@2024-02-20").json
    (model,) = result["models"]
    drift = [alert for alert in result["alerts"] if alert["signal"] == "di_drift"]
    assert [(alert["group"], alert["start"][:10], alert["end"][:10]) for alert in drift] == [
        ("<script>", "2024-03-11", "2024-03-18")
    ]
    assert model["pages"] == 1
    assert model["drift_page_days"] in (7, 8)
    large, tiny = model["smallest_fall"]
    assert 0.02 < large["week"] < large["day"] < 0.2
    assert (tiny["day"] or 1) > 0.6
    assert 0 < model["injected"][0]["median_hours"] <= 12
    assert (model["outcome_values"]["favorable"], model["proposed"]) == (["1"], None)


def test_the_four_fifths_rules_days_are_those_of_a_recount(backtest, log):
    sums = log.assign(favorable=log.n * log.approved).groupby(["ts", "group"]).sum()
    days = sums.unstack(fill_value=0).rolling(24, min_periods=1).sum()
    rates = days.favorable / days.n
    below = (rates.div(rates["r"], axis=0) < 0.8) & (days.n >= 50)
    expected = []
    for hour in below.index[below.any(axis=1)]:
        if not expected or hour >= expected[-1] + 86_400:
            expected.append(hour)
    (model,) = backtest("--format", "json").json["models"]
    assert model["four_fifths_page_days"] == len(expected) >= 7


def test_a_slight_fall_just_before_a_real_page_is_not_credited_with_it(backtest):
    flags = "--inject", "<script>:1%@2024-03-10", "--inject", "<script>:60%@2024-03-10"
    slight, large = backtest("--format", "json", *flags).json["models"][0]["injected"]
    assert slight["trials"] == [
        {"start": "2024-03-10T00:00:00Z", "hours": None, "pages_anyway": True}
    ]
    assert large["median_hours"] <= 4


@pytest.mark.parametrize(
    ("raised", "anyway", "added"),
    [
        ([28], [28], []),
        ([20], [28], []),
        ([5], [28], [5]),
        ([27, 50], [28], [50]),
        ([300], [28], [300]),
    ],
)
def test_a_real_page_accounts_for_the_injected_one_near_it(raised, anyway, added):
    raised, anyway = ([SimpleNamespace(start=hour) for hour in hours] for hours in (raised, anyway))
    assert [page.start for page in added_pages(raised, anyway, 0)] == added


@pytest.mark.parametrize("group", ["<script>", "r"])
def test_the_report_is_whole_on_a_phone_and_keeps_names_as_text(backtest, tmp_path, page, group):
    done = backtest("--html", tmp_path / "report.html", "--inject", f"{group}:30%@2024-02-20")
    assert "1 page and" in done.out
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator("script").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    text = page.inner_text("main")
    for told in ("group = <script> fell", "log.csv", "approved is 1", software(), "It pages after"):
        assert told in text
    assert page.locator("figure", has_text="The fall begins").locator("path.value").count() == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--inject", "nobody:50%"], "no attribute has the group 'nobody'"),
        (["--inject", "r"], "write GROUP:FALL"),
        (["--inject", "=1+1:50%@2030-01-01"], "not within"),
        (["--every", "soon"], "not a duration"),
        (["--query", "SELECT 1"], "needs a database's URL"),
    ],
)
def test_a_wrong_flag_is_refused_with_its_fix(backtest, flags, message):
    done = backtest(*flags)
    assert (done.status, done.out) == (2, "")
    assert message in done.error


@pytest.mark.parametrize("name", ["log.csv", "f.yaml"])
def test_the_report_never_overwrites_an_input(backtest, tmp_path, name):
    before = (tmp_path / name).read_bytes()
    done = backtest("--html", tmp_path / name)
    assert (done.status, (tmp_path / name).read_bytes()) == (2, before)
    assert "would overwrite" in done.error


def test_a_query_gives_what_its_file_gives(backtest, fairmon, log, tmp_path):
    with closing(sqlite3.connect(tmp_path / "warehouse.db")) as database:
        log.to_sql("decisions", database)
    source = f"sqlite:///{tmp_path}/warehouse.db", "--query", "SELECT * FROM decisions"
    queried = fairmon("backtest", *source, "-c", tmp_path / "f.yaml", "--format", "json")
    assert queried.json == backtest("--format", "json").json


def weekdays_but(quiet, days=365):
    dates = pd.date_range("2024-01-01 12:00", periods=days)
    usual = 1000 * (dates.day_of_week < 5) * np.where(np.isin(dates.date, list(quiet)), 0.35, 1)
    return dates.as_unit("s").astype(int).to_numpy(), np.random.default_rng(0).poisson(usual)


@pytest.mark.parametrize("calendar", ["US", "GB-ENG", "DE", "FR", "IN", "JP", "BR"])
def test_a_countrys_holidays_are_told_from_the_others(calendar):
    noticed = notice_holidays(*weekdays_but(days_off([calendar], range(2024, 2025))))
    assert noticed.setting == calendar.removesuffix("-ENG")  # whose days are those of most of GB


def test_one_holiday_is_enough_only_where_the_time_zone_names_the_country():
    times, n = weekdays_but([pd.Timestamp("2024-05-27").date()], days=165)
    assert notice_holidays(times[70:], n[70:]) is None
    assert notice_holidays(times[70:], n[70:], "America/Chicago").setting == "US"


def test_quiet_days_that_follow_no_calendar_propose_nothing():
    quiet = pd.date_range("2024-01-10", periods=9, freq="37D").date
    assert notice_holidays(*weekdays_but(quiet)) is None
    assert notice_holidays(np.empty(0), np.empty(0)) is None


@pytest.mark.slow
def test_the_london_log(fairmon, write, shared_data):
    config, log = write("f.yaml", {"models": [LONDON]}), shared_data / "london_stop_search.csv.gz"
    flags = "--format", "json", "--inject", "Black:50%", "--inject", "Black:1%@2022-08-24"
    result = fairmon("backtest", log, "-c", config, *flags).json

    def starts(signal):
        pages = [alert for alert in result["alerts"] if alert["severity"] == "page"]
        return [alert["start"] for alert in pages if alert["signal"] == signal]

    # The log has no decision in the hour that repeated when London's clocks went back.
    assert [start[:10] for start in starts("no_data")] == ["2022-12-18"]
    assert len(starts("sample_size")) <= 2
    assert sum(not start.startswith("2022-08") for start in starts("di_drift")) <= 4
    large, slight = result["models"][0]["injected"]
    assert large["median_hours"] <= 168
    assert slight["median_hours"] is None
    assert not any("2022-12-11" < trial["start"] < "2023-01-01" for trial in large["trials"])


@pytest.mark.slow
def test_the_london_report_reads_as_one(fairmon, write, shared_data, tmp_path, page):
    config, log = write("f.yaml", {"models": [LONDON]}), shared_data / "london_stop_search.csv.gz"
    fairmon("backtest", log, "-c", config, "--inject", "Black:50%", "--html", tmp_path / "r.html")
    page.goto((tmp_path / "r.html").as_uri())
    text = page.inner_text("main")
    assert re.search(r"pages a year, real changes included, beside a budget of 1 a year", text)
    assert page.locator(".key", has_text="No decisions").count() == 3
    assert "White against Black" not in text
    for value, *edges in re.findall(r"DI ([\d.]+) over [^,]+, expected ([\d.]+) to ([\d.]+)", text):
        assert value not in edges
    listed = set(re.findall(r"\d{4}-\d\d-\d\d \d\d:\d\d UTC", page.inner_text("table:has(.badge)")))
    charted = page.locator("h3:text('What raised each page') + .grid figcaption").all_inner_texts()
    assert {caption.partition(": ")[0] for caption in charted} == listed
