import pytest

from tests.simulation import MODEL, Traffic

LONDON = {
    "name": "london",
    "fields": {"time": "Date"},
    "outcome": {"field": "Outcome", "favorable": ["Arrest"]},
    "attributes": ["Officer-defined ethnicity"],
}


@pytest.fixture
def backtest(fairmon, write):
    groups = {"r": (300, 0.5), "<script>": (150, 0.47), "=1+1": (1, 0.4)}
    frame = Traffic(12 * 168, groups).change("<script>", 10 * 168, 11 * 168, rate=0.5).frame()
    data, config = write("log.csv", frame.to_csv(index=False)), write("f.yaml", {"models": [MODEL]})
    return lambda *flags: fairmon("backtest", data, "-c", config, *flags)


def test_it_answers_what_an_owner_asks(backtest):
    result = backtest("--format", "json", "--inject", "<script>:30%@2024-02-20").json
    (model,), drift = (
        result["models"],
        [own for own in result["alerts"] if own["signal"] == "di_drift"],
    )
    assert [(own["group"], own["start"][:10], own["end"][:10]) for own in drift] == [
        ("<script>", "2024-03-11", "2024-03-18")
    ]
    assert (model["pages"], model["drift_page_days"]) == (1, 8)
    assert model["four_fifths_page_days"] >= 7
    large, tiny = model["smallest_fall"]
    assert 0.02 < large["week"] < large["day"] < 0.2
    assert (tiny["day"] or 1) > 0.8
    assert 0 < model["injected"][0]["median_hours"] <= 12


def test_the_report_draws_bands_and_keeps_names_as_text(backtest, tmp_path, page):
    done = backtest("--html", tmp_path / "report.html")
    assert "1 page and" in done.out
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator("script").count() == 0
    assert page.locator("svg").count() == 4
    assert "group = <script>" in page.inner_text("main")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--inject", "nobody:50%"], "no attribute has the group 'nobody'"),
        (["--inject", "r"], "write GROUP:FALL"),
        (["--inject", "=1+1:50%@2030-01-01"], "not within"),
        (["--every", "soon"], "not a duration"),
    ],
)
def test_a_wrong_flag_is_refused_with_its_fix(backtest, flags, message):
    done = backtest(*flags)
    assert (done.status, done.out) == (2, "")
    assert message in done.error


def test_the_london_log(fairmon, write, shared_data):
    config, log = write("f.yaml", {"models": [LONDON]}), shared_data / "london_stop_search.csv.gz"
    result = fairmon(
        "backtest", log, "-c", config, "--format", "json", "--inject", "Black:50%"
    ).json

    def starts(signal):
        return [own["start"] for own in result["alerts"] if own["signal"] == signal]

    assert [start[:10] for start in starts("no_data")] == ["2022-12-18"]
    assert len(starts("sample_size")) <= 2
    assert sum(not start.startswith("2022-08") for start in starts("di_drift")) <= 4
    assert result["models"][0]["injected"][0]["median_hours"] <= 168
