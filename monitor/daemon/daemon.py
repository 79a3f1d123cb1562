"""The running monitor: its store, server, threads and jobs, and its log and signals."""

import gc
import logging
import os
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Self

import msgspec
import pyarrow as pa
from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from sqlalchemy import Connection

from monitor.config.durations import MINUTE
from monitor.config.load import load_settings
from monitor.config.settings import Settings
from monitor.daemon.consumer import Consumer
from monitor.daemon.evaluation import EvaluationJob
from monitor.daemon.ingest import Clock, Ingest, PostQueue, PostWriter, Turns, refuse_rest
from monitor.errors import InputError, StoreUnavailableError
from monitor.export.document import rfc3339
from monitor.export.metrics import Text
from monitor.export.status import Health
from monitor.signals.report import Report
from monitor.sources.kafka import connect
from monitor.store import fingerprints, history
from monitor.store.replicas import Replica, ReplicaAgreement
from monitor.store.rollup import roll_up
from monitor.store.store import Store
from monitor.web.app import Server, make_app
from monitor.web.monitor import Post

_STANDARD = {*logging.makeLogRecord({}).__dict__, "message", "color_message"}

log = logging.getLogger(__name__)

ROLL_UP_EVERY = MINUTE / 2


_STOP_SECONDS = 5
_RELOAD_SECONDS = 60
_REPORT_EVERY = 5

_TICK = 0.25


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": rfc3339(record.created),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{key: value for key, value in vars(record).items() if key not in _STANDARD},
        }
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's own text may quote a record, so only its type and place are logged.
            frames = traceback.extract_tb(error.__traceback__)
            entry["error"] = type(error).__name__
            entry["trace"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
        return msgspec.json.encode(entry, enc_hook=str).decode()


def log_as_json(quiet: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("monitor").setLevel(logging.WARNING if quiet else logging.INFO)
    # These repeat each retry and each skipped run, which the loop and the metrics report once.
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
    logging.getLogger("apscheduler").setLevel(logging.ERROR)


class Scheduler:
    """Each job has a thread of its own, and hands back its working memory after every run.

    glibc gives each thread a heap that stays as large as it has ever been. One heap for all would
    be as small, but the Kafka client's thread and the consumer would queue for its lock.
    """

    def __init__(self, turns: Turns) -> None:
        self._turns, self._stopping = turns, threading.Event()
        self._scheduler = BackgroundScheduler(
            timezone=UTC, job_defaults={"misfire_grace_time": None, "coalesce": True}
        )

    def repeat(self, job: Callable[[], bool | None], seconds: float, first_in: float) -> None:
        """A job that gives True has more to do, and runs again at once."""

        def run() -> None:
            has_more: bool | None = True
            while has_more and not self._stopping.is_set():
                with self._turns.job():
                    has_more = job()
            pa.default_memory_pool().release_unused()

        name = job.__qualname__
        first = datetime.now(UTC) + timedelta(seconds=first_in)
        self._scheduler.add_executor(ThreadPoolExecutor(1), name)
        self._scheduler.add_job(
            run, "interval", seconds=seconds, next_run_time=first, name=name, executor=name
        )

    def start(self) -> None:
        self._scheduler.start()
        threading.Thread(target=self._keep_time, name="clock", daemon=True).start()

    def stop(self) -> None:
        """Waits for the jobs that are running."""
        self._stopping.set()
        self._scheduler.shutdown()

    def _keep_time(self) -> None:
        """APScheduler waits for the time of day, so a clock that steps back would hold it up."""
        while not self._stopping.wait(1):
            now = datetime.now(UTC)
            for job in self._scheduler.get_jobs():
                if job.next_run_time > now + 2 * job.trigger.interval:
                    job.modify(next_run_time=now)


class Pipeline:
    def __init__(self, settings: Settings, ingest: Ingest, posts: PostQueue) -> None:
        self.settings = settings
        self._ingest = ingest
        self._stopping = threading.Event()
        self._threads = [self._thread("posts", PostWriter(ingest, posts).run)]
        self._consumer = None
        self._complete_through = ingest.clock  # a post is counted before it is answered
        if settings.source:
            self._consumer = Consumer(settings.source.kafka, settings.topics, ingest)
            self._complete_through = self._consumer.complete_through
            self._threads.append(self._thread("kafka", self._consumer.run))
        self.evaluation = EvaluationJob(
            settings, ingest.store, ingest.health, ingest.clock, self._complete_through
        )
        self._scheduler = Scheduler(ingest.turns)
        self._last_revision: int | None = None
        self._has_started = False

    @property
    def alive(self) -> bool:
        """False once a thread has ended that was not asked to."""
        if not self._has_started or self._stopping.is_set():
            return True
        return all(thread.is_alive() for thread in self._threads)

    def start(self) -> None:
        health = self._ingest.health
        health.evaluate_every = self.settings.evaluate_every
        health.kafka = self._consumer.health if self._consumer else None
        self._ingest.list_models()
        self._scheduler.repeat(self.evaluation.run, health.evaluate_every, first_in=0)
        # Out of step with evaluations, or the two would share the interpreter.
        later = min(health.evaluate_every, ROLL_UP_EVERY) / 4
        self._scheduler.repeat(self._roll_up, ROLL_UP_EVERY, first_in=later)
        for thread in self._threads:
            thread.start()
        self._scheduler.start()
        self._has_started = True

    def stop(self, seconds: float) -> bool:
        """Whether all stopped in time. What still waits for Kafka or the store may be killed."""
        self._stopping.set()
        if not self._has_started:
            return False
        jobs = threading.Thread(target=self._scheduler.stop, daemon=True)
        jobs.start()
        deadline = time.monotonic() + seconds
        threads = [*self._threads, jobs]
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))
        return not any(thread.is_alive() for thread in threads)

    def _thread(self, name: str, run: Callable[[threading.Event], None]) -> threading.Thread:
        return threading.Thread(target=run, args=[self._stopping], name=name, daemon=True)

    def _roll_up(self) -> None:
        ingest = self._ingest
        try:
            # One round behind, so that evaluations have taken in what is summed.
            through, self._last_revision = self._last_revision, ingest.store.revision()
            roll_up(ingest.store, self.settings, ingest.clock(), through, self._stopping.is_set)
            # By event time, so that nothing expires whose other side is still in Kafka.
            ingest.expire_joins(self._complete_through())
        except StoreUnavailableError as error:
            log.warning("Old counts were not rolled up: %s", error)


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
        fingerprints.hasher_for(self.store, settings)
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
            entries = history.put_in_force(connection, models, by, self.clock(), agreement.foreign)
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
            history.end_orphans(connection, self.clock())


def serve(config: Path, on_tick: Callable[[Daemon], None] | None = None) -> None:
    """Returns after SIGTERM or SIGINT. `on_tick` is called a few times a second."""
    caught: SimpleQueue[int] = SimpleQueue()
    for name in ("SIGTERM", "SIGINT", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda number, _: caught.put(number))
    settings = load_settings(config)
    log_as_json(quiet=on_tick is not None)
    # A scrape waits this long for the interpreter each time that it needs it from a busy thread.
    sys.setswitchinterval(0.001)
    gc.freeze()  # so that no collection walks over what was imported
    with Daemon(settings) as daemon:
        while True:
            try:
                number = caught.get(timeout=_TICK)
            except Empty:
                if on_tick:
                    on_tick(daemon)
                continue
            if number in (signal.SIGTERM, signal.SIGINT):
                break
            daemon.reload(lambda: load_settings(config))
    if not daemon.stopped_cleanly:
        os._exit(0)  # the interpreter would wait for the stuck thread
