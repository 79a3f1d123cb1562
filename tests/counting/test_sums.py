"""The arithmetic of counts, against pandas and plain loops."""

from collections import Counter
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from monitor.counting import totals
from monitor.counting.breakdown import Breakdown, scale_of
from monitor.counting.counts import KEYS, PACKED, SCHEMA, SUMS, Facet, add, day_starts, over_time
from monitor.counting.totals import count_all
from monitor.sources.batch import Batch
from tests.counting.test_facets import cells, model_with, tally_of

START = 1_700_000_040


def random_counts(rng, size, groups):
    keys = {
        "time": START + 60 * rng.integers(0, 5, size),
        "attribute": rng.choice(["sex", "age"], size),
        "group": rng.integers(0, groups, size).astype(str),
        "level": rng.choice(["", "a", "b"], size),
    }
    return pa.table(keys | {name: rng.integers(1, 9, size) * 1.0 for name in SUMS}, schema=SCHEMA)


def as_frame(counts):
    return counts.to_pandas().set_index(list(KEYS)).sort_index()


@pytest.mark.parametrize("schema", [SCHEMA, PACKED])
@pytest.mark.parametrize(("size", "groups"), [(0, 1), (1, 1), (2000, 3), (300, 100_000)])
def test_tables_add_up_as_in_pandas(size, groups, schema):
    rng = np.random.default_rng(size)
    tables = [random_counts(rng, size, groups) for _ in range(3)]
    stacked = pa.concat_tables(tables).to_pandas()
    tables = [table.cast(schema) for table in tables]
    for summed, rows in (
        (add(tables), stacked),
        (over_time(tables).as_counts(), stacked.assign(time=0)),
    ):
        expected = rows.groupby(list(KEYS)).sum()
        assert as_frame(summed).to_dict("index") == expected.to_dict("index")


def test_a_text_that_stands_twice_in_a_dictionary_is_one_key():
    counts = random_counts(np.random.default_rng(0), 1, 1).take([0, 0]).cast(PACKED)
    twice = pa.DictionaryArray.from_arrays(pa.array([0, 1], pa.int32()), ["x", "x"])
    assert add([counts.set_column(3, PACKED.field("level"), twice)])["level"].to_pylist() == ["x"]


def test_what_was_undone_leaves_no_row_unless_other_numbers_took_its_place():
    def row(n, number):
        values = [0, "sex", "F", "1", n, 0.0, n * number, n * number**2]
        return pa.Table.from_pylist([dict(zip(SCHEMA.names, values, strict=True))], SCHEMA)

    assert len(add([row(1.0, 0.1), row(1.0, 0.2), row(-1.0, 0.1), row(-1.0, 0.2)])) == 0
    assert add([row(1.0, 1.5), row(-1.0, 1.25)])["sum"].to_pylist() == [0.25]


@pytest.mark.parametrize(("size", "groups"), [(30, 3), (20_000, 3), (2000, 150)])
def test_batches_are_summed_by_minute_group_and_level_as_in_pandas(size, groups, monkeypatch):
    """Few groups are summed by profile, and many in a sparse table and in several stretches."""
    monkeypatch.setattr(totals, "_UNSUMMED_ROWS", 500)
    rng = np.random.default_rng(groups)
    frame = pd.DataFrame(
        {
            "ts": START + rng.uniform(0, 600, size),
            "sex": rng.choice(["F", "M"], size),
            "town": [f"t{number}" for number in rng.integers(0, groups, size)],
            "v": rng.choice(["old", "new", "next"], size),
            "decision": rng.choice(["yes", "no"], size),
        }
    )
    model = model_with(attributes=["sex", "town"], fields={"time": "ts", "version": "v"})
    # One large batch, and enough small ones to be summed on the way.
    parts = [frame[20:], *(frame[row : row + 1] for row in range(20))]
    batches = [Batch(len(part), {name: pa.array(part[name]) for name in part}) for part in parts]
    counted = as_frame(count_all(batches, [model]).counts["m", Facet.VERSION])

    frame = frame.assign(time=frame.ts.astype(int) // 60 * 60, favorable=frame.decision == "yes")
    long = frame.melt(["time", "v", "favorable"], ["sex", "town"], "attribute", "group")
    expected = long.groupby(["time", "attribute", "group", "v"]).favorable.agg(["size", "sum"])
    assert counted.index.tolist() == expected.index.tolist()
    assert counted[["n", "favorable"]].to_numpy().tolist() == expected.to_numpy().tolist()


def test_probabilities_divide_a_decision_unless_its_group_is_known():
    model = model_with(attributes=[{"field": "race", "probabilities": {"a": "pa", "b": "pb"}}])
    tally = tally_of(
        model,
        race=[None, None, "b", None, None],
        pa=[0.25, 0.5, 1.0, None, 0.9],
        pb=[0.75, 0.25, 0.0, None, 0.9],
        decision=["yes", "no", "yes", "yes", "yes"],
    )
    assert tally.rows.rejected == {"bad_probabilities": 1}
    by_group = {group: n for (group, _), n in cells(tally, Facet.TOTAL).items()}
    assert by_group == {"a": 0.75, "b": 2, "other": 0.25, "unknown": 1}
    assert cells(tally, Facet.OVERLAP)["a", "b"] == 0.25 * 0.75 + 0.5 * 0.25


def test_ratings_keep_the_sums_that_an_icc_needs():
    x, y = np.random.default_rng(3).normal(size=(2, 50))
    model = model_with(fields={"score": "x"}, review={"rating": "y"})
    tally = tally_of(model, sex=["F"] * 50, decision=["yes"] * 50, x=x, y=y)
    terms = {"n": x**0, "x": x, "y": y, "xx": x * x, "yy": y * y, "xy": x * y, "dddd": (x - y) ** 4}
    expected = {("F", f"{name} unknown"): term.sum() for name, term in terms.items()}
    assert cells(tally, Facet.RATING) == pytest.approx(expected)


@pytest.mark.parametrize(("passes", "rule"), [(np.greater_equal, ">= 0.6"), (np.less, "< 0.6")])
def test_the_threshold_in_force_is_found_from_the_decisions(passes, rule):
    scores = np.random.default_rng(4).uniform(0.1, 1, 5000)
    favorable = passes(scores, 0.6)
    favorable[:100] ^= True  # overridden
    model = model_with(fields={"score": "score"})
    decisions = np.where(favorable, "yes", "no")
    tally = tally_of(model, sex=["F"] * 5000, decision=decisions, score=scores)
    table = Breakdown.of(tally.counts["m", Facet.SCORE], "sex")
    scale = scale_of(model, table)
    assert (scale.rule(scale.live), scale.agreement) == (rule, pytest.approx(0.98))
    granted = scale.granted(table.onto(scale.levels).everyone)
    assert granted.at(scale.live).value == pytest.approx(passes(scores, 0.6).mean())


@pytest.mark.parametrize("zone", ["Europe/London", "Asia/Kolkata", "America/Santiago"])
def test_each_hour_falls_in_its_own_local_day(zone):
    hours = 1_704_067_200 + 3600 * np.arange(366 * 24)
    dates = [datetime.fromtimestamp(hour, ZoneInfo(zone)).date() for hour in hours.tolist()]
    starts = day_starts(hours, ZoneInfo(zone))
    assert list(Counter(starts.tolist()).values()) == list(Counter(dates).values())
