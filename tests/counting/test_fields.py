"""Which fields a source must decode, and which a file must have."""

import pyarrow as pa
import pytest

from monitor.config.records import Kind
from monitor.counting.counter import Counter
from monitor.errors import InputError
from monitor.sources.batch import Batch
from tests.counting.test_facets import model_with

SETTINGS = {
    "match": {"model": "loans"},
    "fields": {"time": "ts", "id": "id"},
    "strata": ["income"],
    "truth": {"field": "paid", "favorable": [1], "due": "30d"},
    "review": {"verdict": {"field": "verdict", "favorable": [1]}},
}
OF_ANY_DECISION = {"model", "ts", "id", "decision", "sex", "income"}


def test_what_is_not_joined_stands_in_the_decision():
    counter = Counter([model_with(**SETTINGS)])
    assert counter.fields == OF_ANY_DECISION | {"paid", "verdict"}
    assert (counter.kinds, counter.optional_fields_of(Kind.DECISIONS)) == ({Kind.DECISIONS}, set())


def test_a_joined_record_needs_its_id_and_its_own_fields_alone():
    joins = {"groups": {}, "outcomes": {"id": "loan", "time": "closed"}}
    counter = Counter([model_with(**SETTINGS, joins=joins)])
    assert counter.fields == OF_ANY_DECISION | {"verdict"}
    assert counter.optional_fields_of(Kind.DECISIONS) == {"sex", "income"}
    assert counter.fields_of(Kind.OUTCOMES) == {"model", "loan", "closed", "paid"}
    assert counter.optional_fields_of(Kind.OUTCOMES) == {"model"}


def test_a_field_with_aliases_may_come_under_any_of_its_names():
    counter = Counter([model_with(aliases={"sex": ["gender"]})])
    assert counter.optional_fields_of(Kind.DECISIONS) == {"sex", "gender"}
    counter.require_names(Batch(1, {"gender": pa.array(["F"])}))
    with pytest.raises(InputError, match="no column 'sex' or 'gender'"):
        counter.require_names(Batch(1, {"decision": pa.array(["yes"])}))
