"""The parts of the pages, each without a daemon or a browser."""

import re
from datetime import UTC, datetime
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from monitor.config.durations import DAY, HOUR, MINUTE
from monitor.demo.traffic import VICTIM, applicants
from monitor.explaining.cause import Cause
from monitor.export.charts import Shade
from monitor.export.reports import runbook
from monitor.export.reports.band_charts import band_plot
from monitor.incidents import causes
from monitor.incidents.incident import Incident
from monitor.incidents.review import months_of
from monitor.signals.report import ModelReport, State, Verdict
from monitor.signals.table import SIGNALS
from monitor.web.standings import overview_of
from tests.pages.alerts import alert
from tests.pages.lender import MODEL, settings_in
from tests.simulation import MONDAY

HOURS = MONDAY + HOUR * np.arange(5)


def chart(values, lower=0.9, upper=1.1, **options):
    band = np.full(len(values), lower), np.full(len(values), upper)
    return ElementTree.fromstring(band_plot(HOURS, values, *band, **options))


def points(drawn, kind):
    """Each unbroken run of a path, as its points in percent."""
    runs = drawn.find(f".//path[@class='{kind}']").get("d").split("M")[1:]
    return [np.array(re.findall(r"([\d.]+),([\d.]+)", run), float) for run in runs]


def test_a_chart_draws_a_value_at_the_height_of_its_label_and_of_the_floor():
    drawn = chart([1, 1, 0.8, 0.6, 0.6], floor=0.8)
    (line,) = points(drawn, "value")
    labels = {text.text: text.get("y") for text in drawn.iter("text")}
    assert line[:, 0].tolist() == [0, 25, 50, 75, 100]
    assert [labels["1"], labels["0.6"]] == [f"{line[0, 1]}%", f"{line[-1, 1]}%"]
    assert drawn.find(".//line[@class='floor']").get("y1") == f"{line[2, 1]}%"


def test_an_undefined_value_is_a_gap_and_no_value_at_all_is_said_in_words():
    assert [len(run) for run in points(chart([1, 1, np.nan, 1, 1]), "value")] == [2, 2]
    assert "Too few decisions" in chart([np.nan] * 5).text


def test_a_vast_band_does_not_flatten_the_line():
    (line,) = points(chart([1, 1, 1, 0.5, 0.5], upper=500, floor=0.8), "value")
    assert np.ptp(line[:, 1]) > 20


def test_only_alerts_within_the_period_are_shaded_and_an_open_one_to_its_end():
    spans = [(MONDAY - DAY, MONDAY - HOUR), (HOURS[3], None), (HOURS[-1] + DAY, None)]
    (stripe,) = chart([1] * 5, spans=[Shade(*span) for span in spans]).iter("rect")
    assert (stripe.get("x"), stripe.get("width")) == ("75.0%", "25.0%")


@pytest.mark.parametrize(
    ("states", "alerts", "troubled", "title", "tone"),
    [
        (["ok", "ok"], [], False, "Every group is in its band", "good"),
        (["ok", "ok"], [], True, "Cannot tell", "warn"),
        (["stale", "learning"], [], False, "Cannot tell", "warn"),
        (["ok", "too_few"], [], False, "Nothing is firing, but 1 model cannot be judged", "warn"),
        (["ok", "inconclusive"], [], False, "Nothing is firing, but some groups are in doubt", ""),
        (["ok", "ok"], [{"severity": "ticket"}], False, "Nothing pages; 1 ticket open", "warn"),
        (["ok", "ok"], [{"planned": True}], False, "Only a planned change is firing", ""),
        (["ok", "stale"], [{}], True, "1 incident needs attention", "bad"),
    ],
)
def test_the_overview_says_the_gravest_thing(tmp_path, states, alerts, troubled, title, tone):
    settings = settings_in(tmp_path, models=[MODEL, MODEL | {"name": "cards"}])
    reports = [
        ModelReport(model.name, {}, {}, (Verdict("di_drift", "sex", "F", State(state)),), [], 1)
        for model, state in zip(settings.models, states, strict=True)
    ]
    incidents = [Incident(alert(**fields), [alert(**fields)]) for fields in alerts]
    view = overview_of(settings, reports, incidents, troubled, empty=False)
    assert (view.title, view.tone) == (title, tone)


def test_a_cause_is_kept_until_it_is_due_and_outlives_a_failure_to_renew_it(monkeypatch):
    found, asked = Cause("feature", "A broken feature", 1, "It is gone."), []

    def explain(settings, store, name, now):
        asked.append(now)
        if len(asked) > 1:
            raise ValueError("damaged counts")
        return SimpleNamespace(likeliest=found)

    monkeypatch.setattr(causes, "explain", explain)
    known, incident = causes.Causes(None, None), Incident(alert(), [alert()])
    for now in (MONDAY, MONDAY + 15, MONDAY + MINUTE):
        assert known.added_to([incident], now)[0].cause == found
    assert asked == [MONDAY, MONDAY + MINUTE]


@pytest.mark.parametrize("signal", [signal.name for signal in SIGNALS])
def test_an_incidents_steps_have_its_own_model_and_period_filled_in(signal):
    steps = runbook.steps_for(alert(signal=signal, model="a <b>"), (MONDAY, MONDAY + DAY), "../")
    assert f'id="{steps.anchor}"' in runbook.whole()
    assert not re.search(r"\b(MODEL|START|END|INCIDENT)\b|<b>", steps.html)


def test_months_begin_at_midnight_in_the_models_zone():
    start, end = datetime(2024, 11, 20, tzinfo=UTC), datetime(2025, 4, 10, tzinfo=UTC)
    months = list(months_of((start.timestamp(), end.timestamp()), "America/New_York"))
    firsts = pd.date_range("2024-12-01", "2025-04-01", freq="MS", tz="America/New_York")
    assert [month.start for month in months[1:]] == [first.timestamp() for first in firsts]
    assert [month.end for month in months[:-1]] == [month.start for month in months[1:]]
    assert (months[0].name, months[-1].end) == ("2024-11", end.timestamp())


@pytest.mark.parametrize(("faulty", "low", "high"), [(False, 0.9, 1), (True, 0.3, 0.6)])
def test_only_the_demos_faulty_version_takes_its_victim_below_the_floor(faulty, low, high):
    kinds = applicants(faulty)
    approved = kinds["share"].where(kinds["decision"] == "approved", 0)
    tiers = kinds["city_tier"]
    rates = approved.groupby(tiers).sum() / kinds["share"].groupby(tiers).sum()
    assert kinds["share"].sum() == pytest.approx(1)
    assert low < rates[VICTIM] / rates["tier_1"] < high
