"""However decisions are ordered, batched, repeated and interrupted, the counts are a recount's."""

import itertools
import json
from collections import Counter
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from monitor.counting.counts import Facet
from monitor.store.rollup import roll_up
from monitor.store.store import Store
from tests.simulation import MONDAY, settings_of, stored
from tests.store.ingesting import Stream

NOW = MONDAY + 100 * 86_400
SETTINGS = settings_of(
    fields={"time": "ts", "id": "id", "score": "score"},
    attributes=["group", {"field": "age", "bins": [30]}],
    intersections=[["group", "age"]],
)
records = st.lists(
    st.fixed_dictionaries(
        {
            "ts": st.integers(MONDAY, NOW),
            "group": st.sampled_from(["a", "b", "c", None]),
            "age": st.sampled_from([20, 30, 44.5]),
            "approved": st.sampled_from([0, 1, None]),
            "score": st.floats(0, 1),
        }
    ),
    max_size=40,
)
quick = settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])


def recount(decisions):
    counts = Counter()
    for record in decisions:
        if record["approved"] is not None:
            age = "<30" if record["age"] < 30 else ">=30"
            both = f"{record['group']} & {age}" if record["group"] else "unknown"
            for key in (
                ("group", record["group"] or "unknown"),
                ("age", age),
                ("group & age", both),
            ):
                counts[key, 0] += 1
                counts[key, 1] += record["approved"]
    return {key: (counts[key, 0], counts[key, 1]) for key, _ in counts}


@pytest.fixture
def fresh_store(tmp_path):
    numbers = itertools.count()
    return lambda: closing(Store(f"sqlite:///{tmp_path}/{next(numbers)}.db"))


@pytest.mark.slow
@quick
@given(records, st.randoms(use_true_random=False))
def test_order_batches_partitions_retries_and_restarts_change_nothing(
    fresh_store, decisions, chance
):
    messages = [
        json.dumps(record | {"id": number}).encode() for number, record in enumerate(decisions)
    ]
    messages += chance.sample(messages, len(messages) // 3)
    chance.shuffle(messages)
    with fresh_store() as store:
        writers = [Stream(store, SETTINGS, NOW) for _ in range(2)]
        while messages:
            size, which = chance.randint(1, 12), chance.randrange(2)
            writers[which].send(messages[:size])
            del messages[:size]
            if chance.random() < 0.3:
                writers[which] = Stream(store, SETTINGS, NOW)
                roll_up(store, SETTINGS, NOW + chance.choice([0, 40 * 86_400]))
        assert stored(store, SETTINGS.models[0]) == recount(decisions)
        scored = store.read(SETTINGS.models[0], Facet.SCORE)["n"].to_numpy().sum()
        assert scored == 3 * sum(record["approved"] is not None for record in decisions)


anything = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=30),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=5,
)
GOOD = {"ts": NOW, "group": "good", "age": 20, "approved": 1, "score": 0.5}
damaged = st.builds(
    lambda changes: json.dumps(GOOD | {"group": "x"} | changes).encode(),
    st.dictionaries(st.sampled_from([*GOOD, "id"]), anything),
)


@pytest.mark.slow
@settings(quick, max_examples=150)
@given(st.lists(damaged | st.binary(max_size=40) | st.none(), max_size=12))
def test_no_message_stops_or_spoils_its_neighbour(store, messages):
    before = stored(store, SETTINGS.models[0]).get(("group", "good"), (0, 0))[0]
    rows = Stream(store, SETTINGS, NOW).send([*messages, json.dumps(GOOD).encode()])
    assert rows.read == len(messages) + 1 == rows.counted + sum(rows.rejected.values())
    assert stored(store, SETTINGS.models[0])["group", "good"] == (before + 1, before + 1)


def test_a_record_from_2099_is_rejected(store):
    rows = Stream(store, SETTINGS, NOW).send(
        [json.dumps(GOOD | {"ts": "2099-01-01T00:00:00Z"}).encode()]
    )
    assert (rows.rejected, store.span(SETTINGS.models[0])) == ({"future_time": 1}, None)


def test_late_records_count_until_retention_drops_their_bucket(any_store):
    limited = SETTINGS.model_copy(update={"retention": 90 * 86_400})
    messages = [json.dumps(GOOD | {"ts": NOW - days * 86_400}).encode() for days in (0, 80, 95)]
    assert Stream(any_store, limited, NOW).send(messages).rejected == {"too_old": 1}
    roll_up(any_store, limited, NOW + 30 * 86_400)
    assert stored(any_store, limited.models[0])["group", "good"] == (1, 1)


def test_roll_up_shrinks_the_store_and_changes_no_sum(any_store):
    writer, rng = Stream(any_store, SETTINGS, NOW), np.random.default_rng(0)
    decisions = [
        GOOD | {"ts": NOW - minute * 60, "approved": int(rng.random() < 0.5)}
        for minute in range(120)
    ]
    for record in decisions:
        writer.send([json.dumps(record).encode()])
    roll_up(any_store, SETTINGS, NOW + 3 * 86_400)
    assert stored(any_store, SETTINGS.models[0]) == recount(decisions)
    assert len(pd.unique(any_store.read(SETTINGS.models[0], Facet.TOTAL)["time"].to_numpy())) == 3
