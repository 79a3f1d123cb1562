"""How far each partition is counted. A position moves only from where its reader found it."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.sources.kafka.client import Partition
from monitor.store.tables import gaps, positions

_row = positions.c
_MOVE = positions.update().where(
    _row.topic == sa.bindparam("of_topic"),
    _row.partition == sa.bindparam("of_partition"),
    _row.topic_id == sa.bindparam("old_id"),
    _row.next_offset == sa.bindparam("old_offset"),
)

GapKind = Literal["retention", "truncated", "recreated"]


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
