"""Unpacks kafka-python's record batches, so that one bad record costs no other."""

from collections.abc import Iterator
from io import BytesIO
from typing import Any

import pyarrow as pa
from kafka.consumer.fetcher import Fetcher
from kafka.errors import CorruptRecordError
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch
from kafka.record.util import decode_varint

from monitor.sources.records import MAX_RECORD_BYTES

_AHEAD = 2 * MAX_RECORD_BYTES
"""The bytes kept unpacked: enough for any record that may count, with its key and headers."""
_STREAMED = {1: "gzip", 3: "lz4", 4: "zstd"}
"""The codecs, by Kafka's number, that are unpacked in parts. Snappy packs too little to need it."""
_TINY = 1024
"""A batch this small unpacks to at most 32 MiB, and is quicker unpacked at once."""


class RejectedValue(str):
    """Stands as the value of a record that cannot be read, and gives the reason."""


class PartitionRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
    """Unpacks batches so that one bad record costs no other.

    The client's own reader fails for good on a header's name that is not UTF-8, and holds a whole
    batch in memory however far it unpacks. It has no setting for either.
    """

    def __init__(self, offset: int, partition: Any, records: Any, **options: Any) -> None:
        super().__init__(offset, partition, _Batches(records), **options)


class _Batches:
    def __init__(self, records: Any) -> None:
        self._records = records

    def next_batch(self) -> Any:
        batch = self._records.next_batch()
        return _Batch(batch._buffer) if isinstance(batch, DefaultRecordBatch) else batch


class _Batch(DefaultRecordBatch):  # type: ignore[misc]
    _buffer: bytearray
    _pos: int

    def __iter__(self) -> Iterator[Any]:
        rest = self._stream()
        ended = False
        for _ in range(self.records_count):
            if not ended and len(self._buffer) - self._pos < _AHEAD:
                for unread in range(self._pos - len(self._buffer), 0, -_AHEAD):
                    rest.read(min(unread, _AHEAD))  # the end of a record that was too large
                more = rest.read(2 * _AHEAD)
                self._buffer, self._pos = self._buffer[self._pos :] + more, 0
                ended = len(more) < 2 * _AHEAD
            try:
                yield self._read_msg()
            except (ValueError, IndexError, CorruptRecordError):
                yield self._pass_over()

    def _stream(self) -> Any:
        """What is not in the buffer yet."""
        if self.compression_type not in _STREAMED or len(self._buffer) < _TINY:
            self._maybe_uncompress()
            return BytesIO()
        packed = pa.BufferReader(self._buffer[self._pos :])
        self._buffer, self._pos = bytearray(), 0
        return pa.CompressedInputStream(packed, _STREAMED[self.compression_type])

    def _pass_over(self) -> Any:
        """A record starts with its length, attributes, time and offset."""
        length, start = decode_varint(self._buffer, self._pos)
        _, after_time = decode_varint(self._buffer, start + 1)
        offset = self.base_offset + decode_varint(self._buffer, after_time)[0]
        self._pos = start + length
        reason = RejectedValue("too_large" if length > MAX_RECORD_BYTES else "bad_header")
        return DefaultRecord(length, offset, -1, self.timestamp_type, None, reason, [])
