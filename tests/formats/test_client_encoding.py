"""What `DecisionLog` writes for the types that model servers hold."""

import enum
import json

import numpy as np
import pandas as pd

from monitor.client import lines_of


def written(decision=None, **fields):
    return [line and json.loads(line) for line in lines_of(decision, fields, now=5)]


def test_each_column_of_a_frame_keeps_its_type():
    verdict = enum.Enum("Verdict", ["YES"])
    frame = pd.DataFrame(
        {
            "n": [2**60],
            "score": np.float32([0.7]),
            "at": pd.to_datetime(["2026-01-05 15:04"]).as_unit("s"),
            "sex": pd.Categorical(["f"]),
            "verdict": [verdict.YES],
            7: [np.nan],
        }
    )
    cells = {"n": 2**60, "score": 0.7, "at": "2026-01-05T15:04:00", "sex": "f", "7": None}
    named = {"verdict": 1, "verdict:name": "YES"}
    assert written(frame, model="m") == [{"logged_at": 5, "model": "m"} | cells | named]


def test_a_local_time_in_an_array_stays_a_local_time():
    (record,) = written(at=np.array(["2026-01-05T15:04"], "datetime64[ns]"))
    assert record["at"] == ["2026-01-05T15:04:00.000000000"]


def test_a_row_that_cannot_be_encoded_costs_no_other():
    frame = pd.DataFrame({"name": pd.Series(["a", "\ud800", "c"], dtype=object)})
    assert [record and record["name"] for record in written(frame)] == ["a", None, "c"]
    assert written(7) == [None]
