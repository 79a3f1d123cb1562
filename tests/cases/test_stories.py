"""For one fault of each kind, the pages say who, how bad and since when, and agree."""

import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest

from monitor.config.durations import DAY, HOUR, MINUTE
from tests.cases import faults
from tests.cases.logs import counted, day, decisions, during, fallen
from tests.cases.product import model_with
from tests.pages import reading
from tests.pages.reading import cards_of, charts_of, text_of

ONSET, WHO = day(21, 6), ("--by", "on-call", "--text", "Seen")
EVERYTHING = {
    "fields": {"version": "version", "score": "score"},
    "outcome": {"field": "step", "order": ["declined", "referred", "approved"]},
    "measures": [{"field": "apr", "better": "lower"}],
    "strata": ["region"],
}
TOLD = {
    "di": r"The favourable rate of group = a fell against r .* were favourable, against 6\d%",
    "reference": r"The favourable rate of group = r fell against",
    "everybody": r"The favourable rate of all groups fell",
    "stratum": r"group = a fell against r, in region = north",
    "step": r"The chance of 'referred' or better for group = a fell",
    "price": r"The apr of group = a rose .* apr was 9\.\d+ for a and (8\.9|9\.0)\d* for r",
    "canary": r"Version v2 is worse for group = a",
    "canary's price": r"Version v2 is worse for group = a, in the gap in apr .* On average, apr",
    "outage": r"Decisions stopped .* No decisions in",
    "volume": r"Decisions for group = a fell below the usual number",
    "scores": r"The scores of .* shifted",
}


def log_with(kind):
    return faults.with_fault(decisions(22, 20_000), kind, ONSET)


def with_fault(daemon_at, kind):
    log = log_with(kind)
    daemon = daemon_at(day(21), log, **EVERYTHING)
    daemon.run(log, ONSET + 5 * HOUR + 10 * MINUTE, HOUR)
    return daemon


@pytest.mark.parametrize("kind", TOLD)
def test_whatever_fires_is_told_in_words_and_drawn_outside_its_range(daemon_at, kind):
    daemon = with_fault(daemon_at, kind)
    assert list(reading.contradictions(daemon, daemon.status())) == []
    card = cards_of(daemon.page())[0]
    assert re.search(TOLD[kind], text_of(card))
    incident = daemon.page(re.search(r'href="\.(/incidents/\w+)', card)[1])
    assert reading.leaves_its_range(charts_of(incident)[0])
    model = daemon.page("/models/loans")
    badges = re.findall(r'<figcaption class="row">.*?</figcaption>', model, re.DOTALL)
    assert ("badge bad" in "".join(badges)) == (kind in ("di", "reference")) or kind == "canary"


@pytest.mark.parametrize(
    ("kind", "told"),
    [
        ("reference", "Its reference moved The favourable rate of group = r fell"),
        ("everybody", "All groups moved The favourable rate of all groups fell"),
    ],
)
def test_a_group_says_whose_fall_it_shows_and_is_not_green(daemon_at, kind, told):
    page = with_fault(daemon_at, kind).page("/models/loans")
    groups = page.partition('<nav class="tabs')[2].partition("The floor is")[0]
    assert text_of(groups).count(told) == 2
    assert "badge good" not in groups


def test_a_table_falls_back_to_the_same_figure_as_the_card(daemon_at):
    healthy = decisions(21.25, 6000)
    log = fallen(healthy, during(healthy, day(21), group="a"), 0.3)
    log = fallen(log, during(log, day(21, 4), group="a"), 0.7)
    text = text_of(daemon_at(day(22), log).page("/models/loans"))
    worst = re.search(r"At its worst: DI (\S+)", text)[1]
    assert re.search(rf"a group {worst} .* Its DI is over the alert's worst", text)


def test_a_price_at_its_worst_has_both_means(daemon_at):
    log = decisions(21.25, 6000)
    rises = during(log, day(21), group="a") + 3.0 * during(log, day(21, 4), group="a")
    log["apr"] = np.random.default_rng(0).normal(9, 2, len(log)) + rises
    daemon = daemon_at(day(22), log, measures=EVERYTHING["measures"])
    row = r"These are over the alert's worst .*? (\S+) (\S+) \(r\) (\S+) about"
    shown = re.search(row, text_of(daemon.page("/models/loans"))).groups()
    assert list(map(float, shown)) == pytest.approx([13, 9, 4], abs=0.7)


def test_a_price_has_its_means_and_the_figure_that_fires_in_its_table(daemon_at):
    daemon = with_fault(daemon_at, "price")
    row = (
        r"a group Firing These are over the last .*? (9\.\d+) ([89]\.\d+) \(r\) (\S+) \S+ to (\S+)"
    )
    mean, other, gap, upper = map(
        float, re.search(row, text_of(daemon.page("/models/loans"))).groups()
    )
    assert mean - other == pytest.approx(gap, abs=0.05)
    assert gap == pytest.approx(0.9, abs=0.2)
    assert gap > upper
    exported = daemon.value("fairmon_measure_mean", group="a", window="1h")
    assert exported == pytest.approx(9.9, abs=0.4)


def test_a_release_is_told_in_plain_words_and_the_reference_gets_no_di(daemon_at):
    text = text_of(with_fault(daemon_at, "canary").page("/models/loans"))
    assert re.search(
        r"Under v2, DI is 0\.[45]\d \. Under v1 it is .* v2's is \d+% to \d+% lower", text
    )
    assert "r group, against all others It is the reference." in text


def test_a_recovered_or_accepted_level_is_not_called_in_its_band(daemon_at):
    healthy = decisions(23, 6000)
    log = fallen(healthy, during(healthy, ONSET, ONSET + 8 * HOUR, group="a"), 0.5)
    daemon = daemon_at(day(21), log, floor=0.1)
    daemon.run(log, day(22, 4), 2 * HOUR)
    text = text_of(daemon.page())
    assert ("Nothing is firing any more" in text, "Recovered DI drift of group = a" in text) == (
        True,
        True,
    )

    log = fallen(healthy, during(healthy, ONSET, group="a"), 0.3)
    daemon = daemon_at(day(21), log)
    daemon.run(log, day(22, 4), 2 * HOUR)
    name = daemon.firing()[0].id
    daemon.command("incident", "close", name, "--as", "intended", *WHO)
    daemon.run(log, day(22, 6), HOUR)
    text = text_of(daemon.page("/models/loans"))
    assert ("Accepted" in text, "Recovered" in text) == (True, False)
    assert "So a ticket for group = a stays open" in text_of(daemon.page(f"/incidents/{name}"))


def test_old_data_is_not_called_now(daemon_at):
    healthy = decisions(21.25, 6000)
    log = fallen(healthy, during(healthy, day(21), group="a"), 0.6)
    daemon = daemon_at(day(22), log)
    (card,), stop = cards_of(daemon.page()), "Decisions stopped at 2024-01-22 05:5"
    assert stop in daemon.page()
    assert stop in daemon.page(f"/incidents/{daemon.firing()[0].id}")
    assert daemon.value("fairmon_model_judged") == 0
    assert re.findall(r"Now:|At its \w+:", text_of(card)) in (["At its worst:"], ["At its start:"])


def test_a_shadow_is_called_one_and_a_group_within_everybodys_fall_is_named(daemon_at):
    log = log_with("canary's price").assign(mode=lambda rows: rows.version.map({"v2": "dark"}))
    daemon = daemon_at(day(21), log, **EVERYTHING, shadow={"mode": "dark"})
    daemon.run(log, ONSET + 5 * HOUR, HOUR)
    text = text_of(daemon.page(f"/incidents/{daemon.firing()[0].id}"))
    assert re.search(r"v2 is a shadow, so nobody .* Mean apr of a under v2, when raised 1\d", text)

    log = log_with("everybody")
    log = fallen(log, during(log, ONSET + HOUR / 4, group="a"), 0.9).drop(columns="step")
    daemon = daemon_at(day(21), log)
    daemon.run(log, ONSET + 5 * HOUR, HOUR)
    assert "It hits one group harder. The favourable rate of group = a fell" in daemon.page()


def test_a_count_says_since_when_and_a_group_of_one_blames_nobody(daemon_at):
    log = decisions(22, 3000, {"r": (0.5, 0.6), "a": (0.5, 0.6)})
    log = pd.concat([log[~during(log, day(21, 10), group="r")], counted(day(21, 10), b=(1, 1))])
    attributes = [{"field": "group", "reference": "r", "groups": ["a", "b"]}]
    daemon = daemon_at(day(21), log, attributes=attributes)
    daemon.run(log, day(21, 10) + MINUTE, 11 * HOUR)
    n = during(log, day(20, 11), daemon.now).sum()
    assert re.search(rf"since 21 Jan 11:00 UTC .* {n:,} ", text_of(daemon.page()))
    assert "has stopped coming" not in daemon.page("/models/loans")


def test_the_filter_takes_one_day_and_keeps_its_form_after_a_wrong_date(daemon_at):
    daemon = with_fault(daemon_at, "di")
    for asked, told in (
        ("from=2024-01-22&to=2024-01-22", "1 incident"),
        ("from=2024-01-21&to=2024-01-21", "No incident is recorded for this choice"),
        ("from=2024-01-22&to=2024-01-20", "To is earlier than From"),
        ("from=0001-01-01&to=9999-12-31", "1 incident"),
        ("from=soon", "'soon' is no time"),
    ):
        html = daemon.http.get(f"/incidents?{asked}").text
        assert (told in text_of(html), 'type="date" name="from" value="' in html) == (True, True)


def test_a_planned_incident_names_its_plan_and_a_cancellation_may_be_sent_twice(daemon_at):
    healthy = decisions(22, 6000)
    log = fallen(healthy, during(healthy, ONSET, group="a"), 0.3)
    daemon = daemon_at(day(21), log)
    period = "--from", "2024-01-22", "--to", "2024-01-24"
    plan = daemon.command(
        "plan", "--model", "loans", *period, "--by", "me", "--reason", "New rules"
    )
    daemon.run(log, day(21, 20), 4 * HOUR)
    text = text_of(daemon.page(f"/incidents/{daemon.firing()[0].id}"))
    assert re.search(rf"Plan {plan['id']} , by me until .*New rules", text)
    form = {"cancel": plan["id"], "by": "me", "text": "Not meant"}
    assert [daemon.http.post("/models/loans", data=form).status_code for _ in "12"] == [303, 303]
    assert daemon.page("/models/loans").count("Plan cancelled") == 1


def test_a_recent_edit_is_called_out_whatever_was_recorded_after_it(daemon_at):
    daemon = daemon_at(day(2), decisions(2))
    daemon.configure(models=[model_with(floor=0.7)])
    daemon.reload()
    for name in ("first", "second", "third"):
        daemon.command("drill", "--model", "loans", "--by", name)
    callouts = re.findall(r'<p class="callout">.*?</p>', daemon.page("/models/loans"))
    assert "floor from 0.8 to 0.7" in text_of("".join(callouts))


@pytest.mark.parametrize(
    "outcome",
    [
        {"favorable_count": "yes", "unfavorable_count": "no"},
        {"field": "score", "threshold": 0, "favorable_if": "at_most"},
    ],
)
def test_the_empty_pages_command_is_counted(daemon_at, outcome):
    model = model_with(outcome=outcome) | {"fields": {"time": "ts"}}
    daemon = daemon_at(day(0) + DAY, models=[model])
    command = re.search(r"curl .*?'.*?'", text_of(daemon.page()))[0]
    answer = daemon.http.post("/v1/decisions", json=json.loads(shlex.split(command)[-1]))
    assert answer.json()["counted"] == 1
