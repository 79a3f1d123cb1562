"""A young canary's incident, as the demo shows it. These tests look only at the pages."""

import pytest

from monitor.config.durations import MINUTE
from tests.cases.logs import day, decisions, during, fallen, hourly, some

pytestmark = pytest.mark.slow

ONSET = day(3, 16) + 47 * MINUTE


@pytest.fixture(params=[1, 20], ids=["in its first minute", "in its second hour"])
def paging(request, daemon_at, page):
    """The overview of a daemon whose canary refuses most of group a."""
    log = decisions(1, 1_000_000, start=day(3, 16)).assign(version="2.0.3")
    log = log[log.ts < ONSET + 20 * MINUTE]
    log.loc[some(during(log, ONSET), 0.3), "version"] = "2.1.0"
    log = fallen(log, during(log, ONSET, group="a", version="2.1.0"), 0.9)
    daemon = daemon_at(ONSET, fields={"version": "version"})
    daemon.backfill(hourly(decisions(3, 100_000, start=day(0, 16)).assign(version="2.0.3")))
    daemon.post(log[log.ts < ONSET])
    daemon.run(log, ONSET + request.param * MINUTE, MINUTE)
    page.goto(str(daemon.http.base_url))
    return page


def test_the_canary_began_when_it_began(paging):
    assert "since 16:47 UTC" in paging.inner_text("article")
    paging.get_by_role("link", name="Open the incident").click()
    assert "16:47" in paging.locator(".tiles div", has_text="Began").inner_text()


@pytest.mark.parametrize("link", ["Overview", "loans", "Open the incident"])
def test_each_page_draws_the_canary_under_its_band_and_under_the_older_version(paging, link):
    paging.get_by_role("link", name=link).first.click()
    chart = paging.locator("figure", has_text="Until now: DI of a, by version")
    band, old, new = chart.locator("path").evaluate_all(
        "paths => paths.map(path => path.getBoundingClientRect().toJSON())"
    )
    assert min(new["width"], band["width"]) > old["width"] / 5 > 0
    assert new["bottom"] > band["bottom"] > old["bottom"]
    assert any(":" in label for label in chart.locator("text").all_text_contents())


def test_the_models_row_and_page_tell_of_the_group_that_pages(paging):
    row = paging.locator("tr", has_text="Paging").inner_text()
    figure = paging.inner_text("article").partition("Now: ")[2].partition(".\n")[0]
    assert "Version 2.1.0 is worse for group = a" in row
    assert figure.startswith("DI 0.")
    assert figure in row
    assert "group = b" not in row
    paging.get_by_role("link", name="loans").first.click()
    assert "has ended" not in paging.inner_text("main")
    assert (
        "OK"
        in paging.locator("table.short tr", has=paging.get_by_text("b", exact=True)).inner_text()
    )
