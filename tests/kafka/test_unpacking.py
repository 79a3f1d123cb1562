"""Batches as kafka-python's producer builds them, read without a broker."""

import pytest
from kafka import TopicPartition
from kafka.record.memory_records import MemoryRecords, MemoryRecordsBuilder

from monitor.sources.kafka import kafka_python
from monitor.sources.kafka.kafka_python import PartitionRecords

CODECS = {"none": 0, "gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}


@pytest.fixture(autouse=True)
def _small_limits(monkeypatch):
    monkeypatch.setattr(kafka_python, "MAX_RECORD_BYTES", 500)
    monkeypatch.setattr(kafka_python, "_AHEAD", 1000)
    monkeypatch.setattr(kafka_python, "_TINY", 0)


def read(codec, records, start=0):
    builder = MemoryRecordsBuilder(2, CODECS[codec], 1 << 30)
    for value, headers in records:
        builder.append(0, None, value, headers)
    builder.close()
    fetched = PartitionRecords(start, TopicPartition("t", 0), MemoryRecords(builder.buffer()))
    return [(record.offset, record.value) for record in fetched.take(1000)]


@pytest.mark.parametrize("codec", CODECS)
def test_records_come_whole_across_the_pieces_that_are_unpacked(codec):
    values = [bytes([size % 256]) * size for size in range(0, 500, 7)]
    found = read(codec, [(value, []) for value in values], start=3)
    assert found == list(enumerate(values))[3:]


@pytest.mark.parametrize("codec", ["gzip", "lz4", "zstd"])
def test_a_huge_value_or_header_costs_no_record_after_it(codec):
    huge = b" " * 20_500
    records = [(b"a", []), (huge, []), (huge, []), (b"b", [("h", huge)]), (b"c", [])]
    assert read(codec, records) == list(enumerate([b"a", "too_large", "too_large", b"b", b"c"]))
