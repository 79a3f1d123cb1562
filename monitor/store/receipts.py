"""The answers to requests that carried an Idempotency-Key, so that a resent one counts once."""

from collections.abc import Collection, Mapping

import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.config.durations import DAY
from monitor.store.tables import receipts

KEPT = DAY


def find(connection: Connection, keys: Collection[str]) -> dict[str, bytes]:
    query = sa.select(receipts.c.key, receipts.c.answer).where(receipts.c.key.in_(keys))
    return dict(connection.execute(query).all())


def record(connection: Connection, answers: Mapping[str, bytes], now: float) -> None:
    rows = [{"key": key, "answer": answer, "time": now} for key, answer in answers.items()]
    connection.execute(receipts.insert(), rows)


def tidy(connection: Connection, now: float) -> None:
    connection.execute(receipts.delete().where(receipts.c.time < now - KEPT))
