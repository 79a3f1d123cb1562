"""In whatever order a decision, its groups and its outcome come, the counts are the same."""

import random

import pyarrow.compute as pc
import pytest

from monitor.config.records import Kind
from monitor.counting.counts import Facet, over_time
from tests.simulation import settings_of
from tests.store.ingesting import DAY, LOANS, NOW, Stream, decisions

INLINE = LOANS | {
    "fields": {"time": "ts", "id": "id", "score": "score"},
    "measures": [{"field": "apr", "better": "lower"}],
    "features": ["channel"],
    "truth": {"field": "paid", "favorable": [1], "due": "30d"},
}
JOINED = settings_of(**INLINE, joins={"groups": {}, "outcomes": {}})
FACETS = Facet.TOTAL, Facet.SCORE, Facet.TRUTH, Facet.measure("apr"), Facet.feature("channel")
RECORDS = [
    record
    | {
        "score": 0.5 + n / 997,
        "apr": [7.01 + n / 1000, None][n % 5 == 0],
        "channel": "ab"[n % 3 == 0],
        "paid": n % 2,
    }
    for n, record in enumerate(decisions(40))
]
PARTS = {
    Kind.DECISIONS: ["id", "ts", "decision", "score", "apr", "channel"],
    Kind.GROUPS: ["id", "sex"],
    Kind.OUTCOMES: ["id", "paid"],
}


def sums(store, model):
    return {
        (facet, row["group"], row["level"], column): row[column]
        for facet in FACETS
        for row in over_time([store.read(model, facet)]).as_counts().to_pylist()
        for column in ("n", "favorable", "sum", "squares")
    }


@pytest.mark.parametrize("seed", range(4))
def test_joined_records_count_as_if_they_had_come_in_one(store, seed):
    inline, chance = settings_of(**INLINE | {"name": "inline"}), random.Random(seed)
    Stream(store, inline, NOW).send(RECORDS)
    messages = []
    for kind, fields in PARTS.items():
        records = [{name: r[name] for name in fields} for r in chance.sample(RECORDS, len(RECORDS))]
        messages += [(records[start : start + 12], kind) for start in range(0, 40, 10)]
    chance.shuffle(messages)
    replicas = [Stream(store, JOINED, NOW) for _ in range(2)]
    for records, kind in messages:
        chance.choice(replicas).send(records, kind)
    assert sums(store, JOINED.models[0]) == pytest.approx(sums(store, inline.models[0]))


def test_groups_that_come_after_their_time_leave_the_decision_unknown(store):
    stream, (model,) = Stream(store, JOINED, NOW), JOINED.models
    stream.send([{name: RECORDS[0][name] for name in PARTS[Kind.DECISIONS]}])
    stream.ingest.expire_joins(NOW + 61 * DAY)
    stream.send(RECORDS[:1], Kind.GROUPS)
    assert pc.unique(store.read(model, Facet.TOTAL)["group"]).to_pylist() == ["unknown"]
