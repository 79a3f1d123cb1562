"""The running monitor: a store, a pipeline and an HTTP server."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from queue import SimpleQueue
from typing import Self

from monitor.config.settings import Settings
from monitor.daemon.evaluation import Evaluation
from monitor.daemon.ingest import Clock
from monitor.daemon.pipeline import Pipeline
from monitor.daemon.posts import Waiting, refuse_rest
from monitor.errors import InputError, StoreUnavailableError
from monitor.export.health import Health
from monitor.signals.curves import Curve
from monitor.signals.report import Report
from monitor.stats.arrays import Floats
from monitor.store.store import Store
from monitor.web.app import make_app
from monitor.web.monitor import Post
from monitor.web.server import Server

log = logging.getLogger(__name__)

_STOP_SECONDS = 5
_RELOAD_SECONDS = 60


class Daemon:
    """Runs inside a `with` block."""

    def __init__(self, settings: Settings, clock: Clock = time.time) -> None:
        self.clock = clock
        self.health = Health(time.time(), settings.evaluate_every)
        self.stopped_cleanly = False
        self._waiting: Waiting = SimpleQueue()
        with ExitStack() as opened:
            self._server = Server(make_app(self), *settings.address)
            opened.callback(self._server.stop)
            self.store = Store(settings.store)
            opened.callback(self.store.close)
            self._pipeline = self._pipeline_for(settings)
            opened.pop_all()

    def __enter__(self) -> Self:
        self._pipeline.start()
        self._server.start()
        log.info("Listening", extra={"url": self.url, "models": len(self.settings.models)})
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()
        self.stopped_cleanly = self._pipeline.stop(_STOP_SECONDS)
        refuse_rest(self._waiting)
        self.store.close()
        log.info("Stopped")

    def reload(self, read: Callable[[], Settings]) -> None:
        """Switch to new settings, or keep the old ones if the new are wrong."""
        try:
            settings = read()
            for key in ("store", "listen"):
                if getattr(settings, key) != getattr(self.settings, key):
                    raise InputError(f"{key}: changing this takes a restart")
            pipeline = self._pipeline_for(settings)
        except (InputError, StoreUnavailableError) as error:
            self.health.reload_ok = False
            log.error("The old settings stay in force: %s", error)
            return
        self._pipeline.stop(_RELOAD_SECONDS)
        # Scrapes get the old report until there is a new one, or firing alerts would resolve.
        pipeline.evaluation.run()
        self._pipeline = pipeline
        pipeline.start()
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
        return self._pipeline.alive

    @property
    def evaluation(self) -> Evaluation:
        return self._pipeline.evaluation

    @property
    def report(self) -> Report | None:
        return self._pipeline.evaluation.shown()[0]

    def metrics(self) -> list[bytes]:
        return [self._pipeline.evaluation.shown()[1], self.health.render()]

    def curves(self, model: str, times: Floats, window: float) -> list[Curve]:
        return self._pipeline.evaluation.evaluator.curves(model, times, window)

    def submit(self, post: Post) -> Future[bytes]:
        answer: Future[bytes] = Future()
        self._waiting.put((post, answer))
        return answer

    def _pipeline_for(self, settings: Settings) -> Pipeline:
        return Pipeline(settings, self.store, self.health, self.clock, self._waiting)
