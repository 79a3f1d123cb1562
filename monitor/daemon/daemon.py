"""The running monitor: a store, a pipeline and an HTTP server."""

import logging
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from queue import SimpleQueue
from typing import Self

from sqlalchemy import Connection

from monitor.config.settings import Settings
from monitor.daemon.evaluation import EvaluationJob
from monitor.daemon.ingest import Clock, Ingest
from monitor.daemon.pipeline import Pipeline
from monitor.daemon.posts import PostQueue, refuse_rest
from monitor.errors import InputError, StoreUnavailableError
from monitor.export.exposition import Text
from monitor.export.health import Health
from monitor.signals.report import Report
from monitor.sources.kafka import connect
from monitor.store import edits, history, secret
from monitor.store.replicas import Replica, ReplicaAgreement
from monitor.store.store import Store
from monitor.web.app import make_app
from monitor.web.monitor import Post
from monitor.web.server import Server

log = logging.getLogger(__name__)

_STOP_SECONDS = 5
_RELOAD_SECONDS = 60
_REPORT_EVERY = 5


class Daemon:
    """Runs inside a `with` block."""

    def __init__(self, settings: Settings, clock: Clock = time.time) -> None:
        self.clock = clock
        self.health = Health(time.time(), settings.evaluate_every)
        self.stopped_cleanly = False
        self._posts: PostQueue = SimpleQueue()
        self._switching = threading.Lock()
        self._look_now = threading.Event()
        self._stopping = False
        self._follower = threading.Thread(target=self._follow, name="replicas", daemon=True)
        with ExitStack() as opened:
            host, port = settings.address
            self._server = Server(make_app(self), host, port)
            opened.callback(self._server.stop)
            self.store = Store(settings.store)
            opened.callback(self.store.close)
            self._replica = self._checked_replica(settings)
            self._pipeline = self._pipeline_for(self._agree())
            opened.pop_all()

    def __enter__(self) -> Self:
        self._pipeline.start()
        self._follower.start()
        self._server.start()
        log.info("Listening", extra={"url": self.url, "models": len(self.settings.models)})
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping = True
        self._look_now.set()
        self._server.stop()
        self._follower.join(_STOP_SECONDS / 5)
        self.stopped_cleanly = self._pipeline.stop(_STOP_SECONDS)
        refuse_rest(self._posts)
        self.store.close()
        log.info("Stopped")

    def reload(self, read: Callable[[], Settings]) -> None:
        """Switches to new settings, or keeps the old ones if the new are wrong."""
        with self._switching:
            try:
                settings = read()
                self._take_up(settings)
            except (InputError, StoreUnavailableError) as error:
                self.health.reload_ok = False
                log.error("The old settings stay in force: %s", error)
                return
        self.health.reload_ok = True
        log.info("The settings are reloaded", extra={"models": len(settings.models)})

    @property
    def url(self) -> str:
        return self._server.url

    @property
    def settings(self) -> Settings:
        return self._pipeline.settings

    @property
    def alive(self) -> bool:
        return self._pipeline.alive and self._follower.is_alive()

    @property
    def evaluation(self) -> EvaluationJob:
        return self._pipeline.evaluation

    @property
    def report(self) -> Report | None:
        return self._pipeline.evaluation.shown()[0]

    def metrics(self) -> list[Text]:
        return self._pipeline.evaluation.shown()[1]

    def submit(self, post: Post) -> Future[bytes]:
        answer: Future[bytes] = Future()
        self._posts.put((post, answer))
        return answer

    def _take_up(self, settings: Settings) -> None:
        for key in ("store", "listen"):
            if getattr(settings, key) != getattr(self.settings, key):
                raise InputError(f"{key}: changing this takes a restart")
        # What is cached by model is found at once for the same object, and slowly for an equal one.
        known = {model: model for model in self.settings.models}
        models = tuple(known.get(model, model) for model in settings.models)
        former = self._replica
        self._replica = self._checked_replica(settings.model_copy(update={"models": models}))
        try:
            self._switch(self._agree())
        except Exception:
            self._replica = former
            raise

    def _checked_replica(self, settings: Settings) -> Replica:
        """Raises InputError before anything is told to the other replicas."""
        if settings.source:
            connect(settings.source.kafka).close()
        secret.hasher_for(self.store, settings)
        return Replica(settings, self.url)

    def _agree(self) -> ReplicaAgreement:
        """Tells the other replicas these settings, and returns the models that all are to count."""
        with self.store.transaction() as connection:
            self._replica.report(connection)
            agreement = self._replica.agreement(connection)
        if self.health.settings_agree and not agreement.is_unanimous:
            log.warning("The replicas' models differ. All count every model, in its newest form")
        self.health.settings_agree = agreement.is_unanimous
        return agreement

    def _pipeline_for(self, agreement: ReplicaAgreement) -> Pipeline:
        models = agreement.models
        settings = self._replica.settings.model_copy(update={"models": models})

        def is_current(connection: Connection) -> bool:
            holds = self._replica.agreement(connection).models == models
            if not holds:
                self._look_now.set()
            return holds

        with self.store.transaction() as connection:
            by = f"the daemon on {socket.gethostname()}"
            entries = edits.put_in_force(connection, models, by, self.clock(), agreement.foreign)
        for entry in entries:
            level = logging.WARNING if history.is_edit(entry) else logging.INFO
            log.log(level, "New settings: %s", entry.text, extra={"model": entry.model})
        ingest = Ingest(settings, self.store, self.health, self.clock, is_current)
        return Pipeline(settings, ingest, self._posts)

    def _switch(self, agreement: ReplicaAgreement) -> None:
        pipeline = self._pipeline_for(agreement)
        self._pipeline.stop(_RELOAD_SECONDS)
        # Scrapes get the old report until there is a new one, or firing alerts would resolve.
        pipeline.evaluation.run()
        # In this order, so that no decision is counted under settings that are not yet shown.
        self._pipeline = pipeline
        pipeline.start()

    def _follow(self) -> None:
        """Reports to the other replicas, and takes up the models that they bring."""
        while True:
            self._look_now.wait(_REPORT_EVERY)
            self._look_now.clear()
            try:
                with self._switching:
                    if self._stopping:
                        with self.store.transaction() as connection:
                            self._replica.leave(connection)
                        return
                    self._keep_in_step()
                self.health.note_store("agreeing", None)
            except (InputError, StoreUnavailableError) as error:
                self.health.note_store("agreeing", str(error))
                if self._stopping:
                    return

    def _keep_in_step(self) -> None:
        agreement = self._agree()
        if agreement.models != self.settings.models:
            self._switch(agreement)
        # The old settings may have raised an incident before they were stopped.
        with self.store.transaction() as connection:
            edits.end_orphans(connection, self.clock())
