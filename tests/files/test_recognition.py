"""The digests by which backfill knows a source again."""

import gzip
import hashlib

import pytest

from monitor.backfill.recognition import content_digests, grouped_by_dataset
from monitor.sources.files import Location, parts_of

ALL = "SELECT * FROM decisions"


def key_of(query):
    (dataset,) = grouped_by_dataset([Location("postgresql://host/db", query)])
    return dataset.key


@pytest.mark.parametrize(
    ("first", "second", "are_same"),
    [
        (ALL, f"{ALL.lower()}\n ORDER BY ts DESC;", True),
        (ALL, f"{ALL} WHERE ts > now() - interval '3 days'", True),
        (ALL, f"{ALL} WHERE day BETWEEN '20260101' AND '2026-01-31 23:59'", True),
        (f"{ALL} WHERE a = 1", f"{ALL} WHERE day > '2026-01-01' AND a = 1", True),
        (f"{ALL} WHERE a = 1", f"{ALL} WHERE a = 2", False),
        (f"{ALL} WHERE branch = '10000001'", f"{ALL} WHERE branch = '10000002'", False),
        (ALL, "SELECT * FROM other", False),
    ],
)
def test_queries_are_the_same_if_only_their_order_and_times_differ(first, second, are_same):
    assert (key_of(first) == key_of(second)) == are_same


def test_a_file_is_known_by_the_sha_256_of_its_content_and_of_its_beginnings(write):
    content = b"a,b\n" + b"1,x\n" * 10
    (file,) = parts_of([write("t.gz", gzip.compress(content))])
    digests = content_digests(file, known_sizes=[8, 20, 1000])
    assert (digests.digest, digests.size) == (hashlib.sha256(content).hexdigest(), len(content))
    assert digests.beginnings == [hashlib.sha256(content[:size]).hexdigest() for size in (8, 20)]
