"""When decisions are due, when baselines are, and which group is the reference."""

from datetime import UTC, datetime

import numpy as np
import pytest

from monitor.config.durations import DAY, HOUR, WEEK
from monitor.config.model import days_off
from monitor.signals.baseline import times_around
from monitor.signals.cube import Cube
from monitor.signals.report import WHOLE, Key
from monitor.signals.rhythm import (
    HOLIDAY,
    TrafficClock,
    Volumes,
    hours_between,
    learn_rhythm,
    slots_of,
    turn_of,
)
from monitor.signals.rules import pinned, references_of
from tests.simulation import MONDAY, settings_of


def model_of(**settings):
    return settings_of(**settings).models[0]


def test_slots_follow_local_time_and_holidays():
    model = model_of(timezone="America/New_York", holidays="US")
    times = [datetime(2024, *day, 15, tzinfo=UTC).timestamp() for day in ((3, 8), (3, 11), (7, 4))]
    slots = slots_of(model, np.array(times, np.int64))
    assert [divmod(slot, 24) for slot in slots] == [(4, 10), (0, 11), (HOLIDAY, 11)]


@pytest.fixture
def office():
    """Four weeks of ten decisions an hour from nine to five on working days, and one rush."""
    model, hours = model_of(), hours_between(MONDAY, MONDAY + 4 * WEEK)
    slots = slots_of(model, hours)
    counts = 10.0 * ((slots < 5 * 24) & (slots % 24 >= 9) & (slots % 24 < 17))
    counts[9:17] *= 5
    rhythm = learn_rhythm(slots, counts, np.ones(len(hours), bool))
    clock = TrafficClock.of(model, rhythm, hours, MONDAY, MONDAY + 5 * WEEK)
    return Volumes(Cube(hours, (WHOLE,), np.array([[counts]])), clock)


def test_one_rush_does_not_change_what_is_due(office):
    days = MONDAY + 4 * WEEK + np.arange(7.0) * DAY
    assert office.clock.between(days, days + DAY) == pytest.approx([80] * 5 + [0, 0])


def test_a_silence_misses_only_the_decisions_of_working_hours(office):
    friday_evening = MONDAY + 4 * WEEK - 2 * DAY - 7 * HOUR
    starts = np.full(2, float(friday_evening))
    until_monday_at = friday_evening + 55 * HOUR + np.array([9.0, 17]) * HOUR
    assert office.missed(starts, until_monday_at, starts) == pytest.approx([0, 40])


def test_baselines_are_due_daily_at_first_and_never_over_eight_weeks_apart():
    assert times_around(0, HOUR) == (None, 22 * HOUR)
    assert times_around(0, 22 * HOUR) == (22 * HOUR, 46 * HOUR)
    last, following = times_around(0, 1000 * DAY)
    assert last <= 1000 * DAY < following == last + 8 * WEEK


def test_models_take_their_turns_at_different_times():
    names = [f"model {number}" for number in range(100)]
    turns = np.array([[turn_of(name, time, HOUR) for time in range(0, 3601, 60)] for name in names])
    assert (turns[:, -1] - turns[:, 0] == 1).all()
    assert np.diff(turns).sum(0).max() < 10


def test_the_largest_group_stays_the_reference_until_it_dwindles():
    model = model_of(attributes=["group"])

    def totals(**sizes):
        keys = tuple(Key("group", name) for name in sizes)
        return Cube(np.array([MONDAY]), keys, np.array([list(sizes.values())], float)[..., None])

    def reference(line, pins):
        return references_of(model, line, pinned(model, line, pins, MONDAY + HOUR))["group"]

    pins = pinned(model, totals(a=500, b=900, unknown=5000), {}, MONDAY + HOUR)
    assert reference(totals(a=900, b=100), pins) == "b"
    assert reference(totals(a=900, b=80), pins) == "a"


@pytest.mark.parametrize(
    ("setting", "day"),
    [("GB", "2024-04-01"), ("CA", "2024-10-14"), ("it-andria", "2024-09-15")],
)
def test_a_country_has_the_days_of_most_of_its_regions_and_a_region_may_have_a_name(setting, day):
    assert day in map(str, days_off([setting], range(2024, 2025)))
