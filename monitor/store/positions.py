"""How far each stream is counted: a partition's offset, and a request's receipt."""

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.config.durations import DAY, MINUTE
from monitor.counting.ids import MinuteRanges, joined
from monitor.sources.kafka.client import Partition
from monitor.store.tables import deletions, gaps, head, positions, receipts

_row = positions.c
_MOVE = positions.update().where(
    _row.topic == sa.bindparam("of_topic"),
    _row.partition == sa.bindparam("of_partition"),
    _row.topic_id == sa.bindparam("old_id"),
    _row.next_offset == sa.bindparam("old_offset"),
)

GapKind = Literal["retention", "truncated", "recreated"]

_RECEIPTS_KEPT = DAY

_receipt, _deletion = receipts.c, deletions.c
_SINCE = _deletion.revision > sa.func.coalesce(_receipt.revision, 0), _deletion.end.is_not(None)
_FIND = (
    sa.select(_receipt.key, _receipt.answer, _receipt.time)
    .add_columns(_deletion.ledger, _deletion.start, _deletion.end)
    .outerjoin(deletions, sa.and_(*_SINCE))
    .where(_receipt.key.in_(sa.bindparam("keys", expanding=True)))
    .order_by(_deletion.id)
)
_ADD = receipts.insert().values(revision=sa.select(head.c.revision).scalar_subquery())


class Position(NamedTuple):
    topic_id: str
    next_offset: int
    complete_through: float
    """Every record that was sent before this time is counted. Zero until that is known."""


class Gap(NamedTuple):
    """Records that left Kafka before they were counted, or may have."""

    time: float
    topic: str
    partition: int
    kind: GapKind
    expected_offset: int
    resumed_offset: int


class PositionMovedError(Exception):
    """Another process counted these records first."""


def read(connection: Connection) -> dict[Partition, Position]:
    rows = connection.execute(sa.select(positions))
    return {Partition(topic, number): Position(*rest) for topic, number, *rest in rows}


def move(
    connection: Connection, old: Mapping[Partition, Position], new: Mapping[Partition, Position]
) -> None:
    """Raises PositionMovedError if a partition in `new` is no longer stored as `old` has it.

    A partition that `old` lacks must not be stored at all.
    """
    for partition in sorted(new):  # one order of locks for all replicas
        values = new[partition]._asdict()
        before = old.get(partition)
        if before:
            place = {"of_topic": partition.topic, "of_partition": partition.number}
            expected = {"old_id": before.topic_id, "old_offset": before.next_offset}
            if not connection.execute(_MOVE, values | place | expected).rowcount:
                raise PositionMovedError
        else:
            place = {"topic": partition.topic, "partition": partition.number}
            try:
                connection.execute(positions.insert(), values | place)
            except sa.exc.IntegrityError:
                raise PositionMovedError from None


def record_gap(connection: Connection, gap: Gap) -> None:
    connection.execute(gaps.insert(), gap._asdict())


def gap_summary(connection: Connection) -> dict[tuple[str, ...], tuple[int, float]]:
    """The number of gaps and the time of the last, by topic and kind."""
    place = gaps.c.topic, gaps.c.kind
    query = sa.select(*place, sa.func.count(), sa.func.max(gaps.c.time)).group_by(*place)
    return {(topic, kind): (count, last) for topic, kind, count, last in connection.execute(query)}


def latest_gaps(connection: Connection, limit: int) -> list[Gap]:
    query = sa.select(*(gaps.c[name] for name in Gap._fields)).order_by(gaps.c.id.desc())
    return [Gap(*row) for row in connection.execute(query.limit(limit))]


class Receipt(NamedTuple):
    answer: bytes
    time: float
    deleted: dict[str, MinuteRanges]
    """By ledger, the minutes that have been deleted since, for which the request counts again."""


def find_receipts(connection: Connection, keys: Collection[str]) -> dict[str, Receipt]:
    found: dict[str, Receipt] = {}
    for key, answer, time, ledger, start, end in connection.execute(_FIND, {"keys": list(keys)}):
        deleted = found.setdefault(key, Receipt(answer, time, {})).deleted
        if ledger:
            deleted[ledger] = joined([*deleted.get(ledger, ()), (start // MINUTE, end // MINUTE)])
    return found


def record_receipts(connection: Connection, answers: Mapping[str, bytes], now: float) -> None:
    rows = [{"key": key, "answer": answer, "time": now} for key, answer in answers.items()]
    connection.execute(_ADD, rows)


def remove_receipts(connection: Connection, keys: Collection[str]) -> None:
    connection.execute(receipts.delete().where(_receipt.key.in_(keys)))


def tidy_receipts(connection: Connection, now: float) -> None:
    connection.execute(receipts.delete().where(receipts.c.time < now - _RECEIPTS_KEPT))
