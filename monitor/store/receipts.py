"""The answers to requests that carried an Idempotency-Key, so that a resent one counts once."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.config.durations import DAY, MINUTE
from monitor.counting.ids import MinuteRanges, joined
from monitor.store.tables import deletions, head, receipts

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
