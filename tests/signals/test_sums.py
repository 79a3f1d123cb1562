"""From stored rows to the sums of windows, against plain recounts."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from monitor.config.durations import DAY, HOUR, MINUTE
from monitor.counting.counts import SCHEMA, UNKNOWN, CountRows, Facet
from monitor.signals.cube import (
    TOTALS,
    Binned,
    Classes,
    Cube,
    Fenced,
    RunningSums,
    Source,
    whole_of,
)
from monitor.signals.report import WHOLE, Key
from monitor.signals.windows import Past, Pasts, SeriesSums, Windows
from tests.simulation import MONDAY, settings_of


def rows_of(seed, size=400, groups="abc", levels=("1", "2", "30")):
    rng = np.random.default_rng(seed)
    n, level = rng.integers(1, 9, size).astype(float), rng.choice(levels, size)
    number = np.nan_to_num(pd.to_numeric(level, errors="coerce").astype(float))
    return pd.DataFrame(
        {
            "time": MONDAY + rng.integers(300, size=size) * MINUTE,
            "attribute": "group",
            "group": rng.choice(list(groups), size),
            "level": level,
            "n": n,
            "favorable": n // 2,
            "sum": n * number,
            "squares": n * number**2,
        }
    )


def cube_of(frame, source=TOTALS, minutes_since=-np.inf):
    return source.cube(CountRows.of(pa.Table.from_pandas(frame, SCHEMA)), minutes_since)


def cells(cube, term=0):
    return {
        (key.group, time): value
        for key, values in zip(cube.keys, cube.sums[term].tolist(), strict=True)
        for time, value in zip(cube.times.tolist(), values, strict=True)
        if value
    }


def recount(frame, column="n", minutes_since=0):
    time = frame.time.where(frame.time >= minutes_since, frame.time // HOUR * HOUR)
    sums = frame.groupby([frame.group, time])[column].sum()
    return sums[sums != 0].to_dict()


@pytest.mark.parametrize("minutes_since", [0, MONDAY + 2 * HOUR, np.inf])
def test_rows_are_summed_by_the_hour_and_then_by_the_minute(minutes_since):
    frame = rows_of(0)
    cube = cube_of(frame, minutes_since=minutes_since)
    assert cells(cube, 1) == recount(frame, "favorable", minutes_since)
    assert cells(cube_of(frame).in_hours(minutes_since)) == recount(frame, "n", minutes_since)


def test_cubes_add_up_whatever_their_groups_and_buckets():
    frames = [rows_of(1), rows_of(2, 30, "cd"), rows_of(3, 0)]
    first, second, empty = map(cube_of, frames)
    expected = recount(pd.concat(frames[:2]))
    assert cells(Cube.sum_of([empty, second, first])) == expected
    assert cells(Cube.sum_of([first, empty, second])) == expected


def test_a_key_that_a_cube_lacks_has_no_counts():
    cube = cube_of(rows_of(0))
    known, absent = cube.of((Key("group", "c"), Key("group", "z")))[0]
    assert (known.sum(), absent.sum()) == (cube.sums[0, 2].sum(), 0)


def test_levels_can_be_keys_classes_or_bins():
    frame = rows_of(4)
    by_level = cube_of(frame, Source(Facet.VERSION, by_level=True))
    totals = dict(zip((key[1:] for key in by_level.keys), by_level.sums[0].sum(1), strict=True))
    assert totals == frame.groupby(["group", "level"]).n.sum().to_dict()

    classes = cube_of(frame, Classes(Facet.REVIEW, classes=("2", "1"), with_favorable=True))
    assert cells(classes, 0) == recount(frame[frame.level == "2"])
    assert cells(classes, 3) == recount(frame[frame.level == "1"], "favorable")

    binned = cube_of(frame, Binned(Facet.SCORE, edges=(2.0,)))
    assert cells(binned, 0) == recount(frame[frame.level != "30"])


def test_numbers_beyond_a_fence_count_as_at_the_fence_and_missing_ones_not_at_all():
    frame = rows_of(5, levels=("1", "2", "30", UNKNOWN))
    cube = cube_of(frame, Fenced(Facet.SCORE, fences=(0, 10)))
    known = frame[frame.level != UNKNOWN]
    numbers = known.level.astype(float).clip(upper=10).repeat(known.n)
    assert cube.sums.sum((1, 2)).tolist() == [len(numbers), numbers.sum(), (numbers**2).sum()]


def test_the_whole_takes_each_bucket_from_the_attribute_that_has_most():
    (model,) = settings_of(attributes=["added", "group"]).models
    keys = Key("added", "x"), Key("group", "a"), Key("group", "b")
    cube = Cube(np.array([0, HOUR]), keys, np.array([[[0.0, 7], [2, 3], [3, 4]]]))
    assert whole_of(cube, model).keys == (WHOLE,)
    assert whole_of(cube, model).sums.tolist() == [[[5, 7]]]


@pytest.mark.parametrize("by_key", [False, True])
def test_windows_have_the_sums_of_their_buckets(by_key):
    rng = np.random.default_rng(0)
    times, sums = np.sort(rng.choice(5000, 1000, replace=False)), rng.random((2, 4, 1000))
    ends = rng.uniform(-100, 5100, 50)
    starts = ends - rng.uniform(0, 3000, (4, 50) if by_key else 50)
    holds = (times >= starts[..., None]) & (times < ends[:, None])
    expected = (sums[:, :, None] * holds).sum(-1)
    assert RunningSums.of(times, sums).between(starts, ends) == pytest.approx(expected)


def test_short_windows_move_by_the_minute_and_long_ones_by_the_hour():
    windows = Windows.all_ending(MONDAY + 90, (HOUR, DAY))
    assert windows.starts.tolist() == [MONDAY + 120 - HOUR, MONDAY + HOUR - DAY]


def test_a_level_leaves_out_faults_and_what_came_before_a_restart():
    running = RunningSums.of(np.arange(10) * HOUR, np.ones((2, 3, 10)))
    pasts = [Past(), Past(faults=((2.5 * HOUR, 4 * HOUR),)), Past(restarts=(7 * HOUR,))]
    recent = SeriesSums(running, Pasts(pasts)).recent(np.array([6.0, 10]) * HOUR, 9 * HOUR)
    assert recent[0].tolist() == [[6, 9], [4, 7], [6, 3]]


def test_a_correction_without_decisions_still_changes_the_sums():
    frame = rows_of(0, 2, "a").assign(time=MONDAY, n=[1.0, 0], sum=[6.0, -1], squares=[36.0, -11])
    assert cube_of(frame, Fenced(Facet.SCORE, fences=(0, 10))).sums.ravel().tolist() == [
        1,
        5,
        25,
    ]


def test_an_attribute_that_is_stored_under_two_names_is_one():
    frame = rows_of(0).assign(attribute=["old", "new", "dropped", "new"] * 100)
    rows = CountRows.of(pa.Table.from_pandas(frame, SCHEMA)).renamed({"old": "x", "new": "x"})
    assert cells(TOTALS.cube(rows)) == recount(frame[frame.attribute != "dropped"])
