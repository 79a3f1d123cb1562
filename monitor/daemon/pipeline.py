"""All that one version of the settings keeps running. A reload replaces it whole."""

import logging
import threading
import time
from collections.abc import Callable

from monitor.config.durations import MINUTE
from monitor.config.settings import Settings
from monitor.daemon.consumer import Consumer
from monitor.daemon.evaluation import EvaluationJob
from monitor.daemon.ingest import Ingest
from monitor.daemon.posts import PostQueue, PostWriter
from monitor.daemon.scheduler import Scheduler
from monitor.errors import StoreUnavailableError
from monitor.store.rollup import roll_up

log = logging.getLogger(__name__)

ROLL_UP_EVERY = MINUTE / 2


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
