"""The scheduled job: from stored counts to the Report that metrics and pages show."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace

from monitor.config.durations import MINUTE
from monitor.config.settings import Settings
from monitor.daemon.ingest import Clock
from monitor.errors import StoreUnavailableError
from monitor.export.health import Health
from monitor.export.metrics import render_report
from monitor.signals.evaluator import Evaluator
from monitor.signals.report import Report, State
from monitor.store import joins
from monitor.store.store import Store

log = logging.getLogger(__name__)

STALE_AFTER = 5 * MINUTE
"""Counts further behind than this neither start nor end an alert."""


class Evaluation:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        health: Health,
        clock: Clock,
        complete_through: Callable[[], float],
    ) -> None:
        self.evaluator = Evaluator(settings, store)
        self._settings, self._health, self._clock = settings, health, clock
        self._store = store
        self._complete_through = complete_through
        self._shown: tuple[Report | None, bytes] = None, render_report(None, settings)
        self._started, self._expires = clock(), float("inf")

    def run(self) -> None:
        health, began = self._health, time.perf_counter()
        try:
            complete, now = self._complete_through(), self._clock()
            health.event_time_lag = max(now - (complete or self._started), 0)
            current = now - complete <= STALE_AFTER
            report = self.evaluator.evaluate(complete or now, current)
            with self._store.reading() as connection:
                health.joins = joins.status(connection, self._settings.models)
            shown = report, render_report(report, self._settings)
        except StoreUnavailableError as error:
            health.evaluation_failures += 1
            health.note_store("evaluating", str(error))
            log.warning("The evaluation failed: %s", error)
        except Exception:
            health.evaluation_failures += 1
            log.exception("The evaluation failed")
        else:
            health.note_store("evaluating", None)
            health.evaluation_seconds = time.perf_counter() - began
            self._expires = time.monotonic() + 3 * self._settings.evaluate_every + MINUTE
            self._shown, health.last_evaluation = shown, time.time()
            health.current = current

    def shown(self) -> tuple[Report | None, bytes]:
        """The last report and its metrics. Once evaluations stop, its states say so."""
        report, _ = self._shown
        if report and time.monotonic() > self._expires:
            self._expires, self._health.current = float("inf"), False
            report = _stale(report)
            self._shown = report, render_report(report, self._settings)
        return self._shown


def _stale(report: Report) -> Report:
    models = [
        replace(own, verdicts=tuple(each._replace(state=State.STALE) for each in own.verdicts))
        for own in report.models
    ]
    return replace(report, models=models)
