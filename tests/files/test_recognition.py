"""The digests by which backfill knows a source again."""

import gzip
import hashlib

import pytest

from monitor.backfill.digests import content_digests, grouped_by_dataset
from monitor.sources.files import Location, parts_of

ALL = "SELECT * FROM decisions"


def key_of(url, query=ALL):
    (dataset,) = grouped_by_dataset([Location(url, query)])
    return dataset.key


@pytest.mark.parametrize(
    ("first", "second", "are_same"),
    [
        (ALL, f"{ALL};\n", True),
        (ALL, f"{ALL} WHERE ts > now() - interval '3 days'", False),
        (f"{ALL} WHERE cohort = '2026-01-01'", f"{ALL} WHERE cohort = '2026-02-01'", False),
        (f"{ALL} WHERE plan = 'a'", f"{ALL} WHERE plan = 'A'", False),
    ],
)
def test_a_query_is_known_by_its_exact_text(first, second, are_same):
    url = "postgresql://host/db"
    assert (key_of(url, first) == key_of(url, second)) == are_same


@pytest.mark.parametrize(
    ("first", "second", "are_same"),
    [
        ("me:old@host/db", "me:new@host/db", True),
        ("host/db?password=old&sslmode=require", "host/db?sslmode=require&password=new", True),
        ("eu@host/db", "us@host/db", False),
        ("host/db?options=-csearch_path%3Deu", "host/db?options=-csearch_path%3Dus", False),
    ],
)
def test_a_database_is_known_by_all_of_its_url_but_the_credentials(first, second, are_same):
    assert (key_of(f"postgresql://{first}") == key_of(f"postgresql://{second}")) == are_same


def test_a_file_is_known_by_the_sha_256_of_its_content_and_of_its_beginnings(write):
    content = b"a,b\n" + b"1,x\n" * 10
    (file,) = parts_of([write("t.gz", gzip.compress(content))])
    digests = content_digests(file, known_sizes=[8, 20, 1000])
    assert (digests.digest, digests.size) == (hashlib.sha256(content).hexdigest(), len(content))
    assert digests.beginnings == [hashlib.sha256(content[:size]).hexdigest() for size in (8, 20)]
