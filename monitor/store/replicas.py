"""The models that a store's replicas count and judge, even while their own settings differ.

Any replica may be given any record, so all use one list: every model that a running replica has,
in the form of the replica that read its settings last.
"""

import json
import os
import socket
import time
from contextlib import suppress
from typing import NamedTuple

import sqlalchemy as sa
from pydantic import ValidationError
from sqlalchemy import Connection

from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.store.store import lock
from monitor.store.tables import head, replicas

GONE_AFTER = 60
"""The seconds after which a replica that has not reported is left out."""

_row = replicas.c
_PRESENCE = sa.select(_row.host, _row.pid, _row.rank, _row.seen)


class ReplicaAgreement(NamedTuple):
    models: tuple[Model, ...]
    is_unanimous: bool
    foreign: set[str]
    """The models of daemons that share the store, but read other topics."""


class Replica:
    """One daemon's entry, with the settings that it was given."""

    def __init__(self, settings: Settings, url: str) -> None:
        self.settings = settings
        self._rank: int | None = None
        self._key = {"host": socket.gethostname(), "pid": os.getpid(), "url": url}
        self._is_this = [_row[name] == value for name, value in self._key.items()]
        self._topics = set(settings.source.kafka.topics if settings.source else [""])
        self._models = {model.name: model.model_dump(mode="json") for model in settings.models}

    def report(self, connection: Connection) -> None:
        """Says that it is running, and drops the entries of those that are not."""
        connection.execute(sa.select(head).with_for_update())
        if not self._renew(connection):
            revision = self._remove(connection, *self._is_this)
            self._rank = self._rank or revision
            row = {
                "rank": self._rank,
                "seen": time.time(),
                "topics": json.dumps(sorted(self._topics)),
                "models": json.dumps(list(self._models.values())),
            }
            connection.execute(replicas.insert(), self._key | row)
        for host, pid, rank, seen_at in connection.execute(_PRESENCE).all():
            if _is_gone(host, pid, seen_at):
                self._remove(connection, _row.rank == rank)

    def leave(self, connection: Connection) -> None:
        self._remove(connection, *self._is_this)

    def agreement(self, connection: Connection) -> ReplicaAgreement:
        """What all replicas are to count now."""
        given = {model.name: model for model in self.settings.models}
        models = dict(given)
        foreign: set[str] = set()
        is_unanimous = True
        query = sa.select(_row.topics, _row.models).order_by(_row.rank)
        for topics, text in connection.execute(query).all():
            listed = {settings["name"]: settings for settings in json.loads(text)}
            if self._topics.isdisjoint(json.loads(topics)):
                foreign |= listed.keys()
                continue
            is_unanimous &= listed == self._models
            for name, settings in listed.items():
                # A newer release may have settings that this one does not know.
                with suppress(ValidationError):
                    is_given = settings == self._models.get(name)
                    models[name] = given[name] if is_given else Model.model_validate(settings)
        return ReplicaAgreement(tuple(models.values()), is_unanimous, foreign)

    def _renew(self, connection: Connection) -> bool:
        """Renews its entry. False if it has none yet, or another replica has removed it."""
        if self._rank is None:
            return False
        entry = replicas.update().where(*self._is_this, _row.rank == self._rank)
        return bool(connection.execute(entry, {"seen": time.time()}).rowcount)

    @staticmethod
    def _remove(connection: Connection, *where: sa.ColumnElement[bool]) -> int:
        """Deletes entries, and tells the writers so. Returns the new revision."""
        revision: int = lock(connection).revision
        connection.execute(replicas.delete().where(*where))
        connection.execute(head.update(), {"replicas_changed": revision})
        return revision


def any_running(connection: Connection) -> bool:
    rows = connection.execute(_PRESENCE).all()
    return not all(_is_gone(row.host, row.pid, row.seen) for row in rows)


def _is_gone(host: str, pid: int, seen: float) -> bool:
    if seen < time.time() - GONE_AFTER:
        return True
    # So that a daemon which was killed does not disagree with its successor for a minute.
    if host == socket.gethostname() and os.name == "posix":
        try:
            os.kill(pid, 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
    return False
