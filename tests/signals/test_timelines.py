"""Each test is a timeline: what changes at which hour, and which alerts must follow when."""

import numpy as np
import pandas as pd
import pytest

from tests.simulation import Traffic, alerts_of, hour_of, settings_of

W = 168
PAGES = ("di_drift", "sample_size", "no_data")


def told(alerts, *signals):
    return [(alert.signal, alert.group) for alert in alerts if alert.signal in (signals or PAGES)]


def hours(alert):
    return hour_of(alert.start), hour_of(alert.end)


def test_healthy_traffic_raises_nothing():
    assert alerts_of(Traffic(14 * W).frame()) == []


def test_a_fall_pages_once_with_the_groups_name_and_ends_soon_after_it_does():
    traffic = Traffic(14 * W).change("a", 9 * W, 9 * W + 72, rate=0.6)
    (alert,) = alerts_of(traffic.frame(), only="di_drift")
    start, end = hours(alert)
    assert (alert.attribute, alert.group, alert.evidence.reference) == ("group", "a", "r")
    assert 9 * W < start <= 9 * W + 8
    assert 9 * W + 72 < end <= 9 * W + 72 + 24
    assert alert.evidence.value < alert.evidence.lower


def test_a_lasting_fall_never_becomes_normal():
    (alert,) = alerts_of(Traffic(30 * W).change("a", 3 * W, rate=0.85).frame(), only="di_drift")
    assert hour_of(alert.start) < 3 * W + 96
    assert alert.end is None


def test_what_moves_every_groups_rate_alike_is_no_drift():
    assert alerts_of(Traffic(12 * W).change(None, 9 * W, rate=0.7).frame(), only="di_drift") == []


@pytest.mark.parametrize(("fall", "expected"), [(0.005, []), (0.03, [("di_drift", "a")])])
def test_a_change_under_min_change_pages_nobody_however_plain(fall, expected):
    huge = Traffic(14 * W, {"r": (2e6, 0.5), "a": (1e6, 0.47)}).change("a", 9 * W, rate=1 - fall)
    assert told(alerts_of(huge.frame())) == expected


def test_a_model_that_was_always_low_raises_the_floor_and_no_drift():
    (alert,) = alerts_of(Traffic(14 * W, {"r": (300, 0.5), "a": (150, 0.3)}).frame())
    assert (alert.signal, alert.group, alert.end) == ("di_floor", "a", None)
    assert hour_of(alert.start) < 24


def test_forty_decisions_at_half_the_rate_raise_nothing():
    few = pd.DataFrame({"group": "a", "approved": [1, 0], "n": [10, 30]})
    frame = Traffic(4 * W, {"r": (300, 0.5)}).frame()
    assert (
        alerts_of(pd.concat([frame, few.assign(ts=frame.ts.max() - 3 * 86_400)]), only="di_floor")
        == []
    )


def test_an_outage_raises_no_data_once_and_nothing_after_it():
    (alert,) = alerts_of(Traffic(16 * W).change(None, 9 * W + 10, 10 * W, volume=0).frame())
    assert (alert.signal, alert.group) == ("no_data", "")
    assert hour_of(alert.start) <= 9 * W + 13
    assert hour_of(alert.end) == 10 * W + 1


def test_nights_and_weekends_without_decisions_are_no_outage():
    traffic = Traffic(12 * W)
    for day in range(12 * 7):
        traffic.change(None, 24 * day - 6, 24 * day + (8 if day % 7 < 5 else 24), volume=0)
    assert told(alerts_of(traffic.frame()), "no_data", "sample_size") == []


def test_batches_every_quarter_hour_are_no_outage_but_their_end_is():
    traffic = Traffic(5 * 24, step=900).change(None, 4 * 24 + 10, 4 * 24 + 14, volume=0)
    alerts = alerts_of(traffic.frame(), settings_of(every="15s"))
    assert told(alerts) == [("no_data", "")]
    assert 4 * 24 + 10 < hour_of(alerts[0].start) < 4 * 24 + 12


def test_a_group_that_vanishes_pages_by_name_until_it_is_back():
    (alert,) = alerts_of(
        Traffic(14 * W).change("a", 9 * W, 12 * W, volume=0).frame(), only="sample_size"
    )
    assert alert.group == "a"
    assert hours(alert)[0] <= 9 * W + 2
    assert 12 * W < hours(alert)[1] <= 12 * W + 48


def test_a_fall_in_every_group_is_one_alert_for_the_model():
    alerts = alerts_of(Traffic(12 * W).change(None, 9 * W + 10, volume=0.3).frame())
    assert told(alerts) == [("sample_size", "")] * 2
    assert [alert.follows for alert in alerts] == [None, alerts[0].id]


def test_one_groups_rise_is_a_ticket_and_no_page_for_the_others():
    alerts = alerts_of(Traffic(12 * W).change("a", 9 * W, volume=2.5).frame())
    assert told(alerts) == []
    assert ("group_mix", "a") in told(alerts, "group_mix")


@pytest.mark.parametrize("weekly", [1.05, 0.97])
def test_steady_growth_or_decline_in_volume_pages_nobody(weekly):
    traffic = Traffic(30 * W)
    traffic.volume *= weekly ** (np.arange(30 * W) / W)[:, None]
    assert told(alerts_of(traffic.frame()), "no_data", "sample_size") == []


@pytest.mark.parametrize("name", ["N/A", "new"])
def test_an_unknown_or_new_group_is_a_ticket(name):
    groups = {"r": (300, 0.5), "a": (150, 0.47), name: (15, 0.5)}
    alerts = alerts_of(Traffic(11 * W, groups).change(name, 0, 9 * W, volume=0).frame())
    assert told(alerts, "group_mix", *PAGES) == [
        ("group_mix", "new" if name == "new" else "unknown")
    ]


def test_a_rise_in_rejected_records_is_a_ticket():
    frame = Traffic(10 * W).frame()
    broken = pd.DataFrame({"ts": frame.ts.max() - np.arange(0, 86_400, 60), "group": "a", "n": 1})
    alerts = alerts_of(pd.concat([frame, broken]).sort_values("ts"))
    assert told(alerts, "data_quality", *PAGES) == [("data_quality", "rejected")]


def test_an_empty_stretch_in_history_is_skipped():
    traffic = Traffic(13 * W).change(None, 2 * W, 4 * W, volume=0).change("a", 12 * W, rate=0.6)
    assert told(alerts_of(traffic.frame())) == [("no_data", ""), ("di_drift", "a")]


def test_two_days_of_history_already_catch_a_large_fall():
    (alert,) = alerts_of(Traffic(72).change("a", 50, rate=0.4).frame(), only="di_drift")
    assert hour_of(alert.start) < 60


def test_a_group_that_comes_after_the_freeze_learns_a_baseline_of_its_own():
    traffic = Traffic(16 * W).change("b", 0, 10 * W, volume=0).change("b", 15 * W, rate=0.5)
    assert told(alerts_of(traffic.frame())) == [("di_drift", "b")]


def test_the_largest_group_is_the_reference_and_stays_so():
    traffic = Traffic(12 * W).change("a", 2 * W, volume=4).change("b", 10 * W, rate=0.5)
    (alert,) = alerts_of(traffic.frame(), settings_of(attributes=["group"]), only="di_drift")
    assert (alert.group, alert.evidence.reference) == ("b", "r")


@pytest.mark.parametrize("cut", [30, 5 * W + 7, 9 * W + 5, 11 * W + 100])
def test_cutting_off_the_future_changes_no_earlier_alert(cut):
    groups = {"r": (300, 0.5), "a": (150, 0.3), "b": (60, 0.5), "c": (400, 0.5)}
    traffic = (
        Traffic(13 * W, groups).change("b", 9 * W, 10 * W, rate=0.5).change("c", 0, 6 * W, volume=0)
    )
    frame = traffic.change(None, 11 * W, 11 * W + 20, volume=0).frame()
    settings, end = settings_of(attributes=["group"]), traffic.start + cut * 3600

    def up_to_the_cut(alerts):
        return [
            (a.id, a.evidence.window, a.end if (a.end or np.inf) <= end else None)
            for a in alerts
            if a.start <= end
        ]

    whole = up_to_the_cut(alerts_of(frame, settings))
    assert whole
    assert up_to_the_cut(alerts_of(frame[frame.ts < end], settings)) == whole


@pytest.mark.parametrize("share", [0.3, 0.5, 1])
def test_a_fault_of_under_a_minute_ends_within_three(share):
    traffic = Traffic(72, {"r": (80_000, 0.6), "a": (45_000, 0.57)}, step=60)
    traffic.rate[70 * 60, 1] *= 1 - share
    (alert,) = alerts_of(traffic.frame(), settings_of(every="15s"), only="di_drift")
    assert alert.end - alert.start <= 180


def test_a_dip_within_the_band_does_not_keep_a_brief_faults_alert_firing():
    traffic = Traffic(72, {"r": (160_000, 0.6), "a": (90_000, 0.57)}, step=60)
    fault = 70 * 60
    traffic.rate[fault - 20 : fault, 1] *= 0.965
    traffic.volume[fault] *= 0.08  # the first seconds of a minute, which a daemon sees alone
    traffic.rate[fault, 1] = 0
    (alert,) = alerts_of(traffic.frame(exact_from=69), settings_of(every="15s"), only="di_drift")
    assert alert.end - alert.start <= 120
    assert -1 < alert.evidence.least_change < -0.3


def test_a_slide_too_slow_to_page_is_a_ticket_and_a_page_once_it_is_large():
    slide = Traffic(110 * W, {"r": (60, 0.5), "a": (30, 0.5)})
    for week in range(8, 110):
        slide.change("a", week * W, rate=0.997)
    ticket, *_, page = alerts_of(slide.frame(), only="di_trend")
    assert (ticket.severity, page.severity, page.end) == ("ticket", "page", None)
    assert 0.85 < ticket.evidence.value / ticket.evidence.expected < 0.95


def test_a_step_pages_and_is_no_trend():
    alerts = alerts_of(Traffic(18 * W).change("a", 12 * W, rate=0.85).frame())
    assert told(alerts, "di_drift", "di_trend") == [("di_drift", "a")]
