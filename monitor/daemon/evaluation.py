"""The scheduled job: from stored counts to the report and incidents that metrics and pages show."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from monitor.config.durations import HOUR, MINUTE
from monitor.config.settings import Settings
from monitor.daemon.ingest import Clock
from monitor.errors import StoreUnavailableError
from monitor.export.alerts import finding
from monitor.export.metrics import Notices, Text, render_report
from monitor.export.status import Health
from monitor.incidents.causes import Causes
from monitor.incidents.incident import Incident, Tellers
from monitor.incidents.stored import open_incidents
from monitor.signals.evaluator import Evaluator
from monitor.signals.privacy import publish
from monitor.signals.report import Report, State
from monitor.signals.stored import ended_unwatched
from monitor.store import joins, record
from monitor.store.store import Store

log = logging.getLogger(__name__)

STALE_AFTER = 5 * MINUTE
"""Counts further behind than this neither start nor end an alert."""
_DRILL_LASTS = 5 * MINUTE
_UNWATCHED_LASTS = 2 * HOUR
"""Well over the time that a ticket waits in Alertmanager."""
_REPLAY_SECONDS = 3
"""While history is replayed, all other models are evaluated after every so many seconds of it."""
_ALONE_SECONDS = 30
"""The same where no other model waits. Each pause costs the replay its cache."""


class EvaluationJob:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        health: Health,
        clock: Clock,
        complete_through: Callable[[], float],
    ) -> None:
        patience = _REPLAY_SECONDS if len(settings.models) > 1 else _ALONE_SECONDS
        self.evaluator = Evaluator(settings, store, patience)
        self.incidents: Sequence[Incident] = ()
        self._settings, self._health, self._clock = settings, health, clock
        self._store, self._causes = store, Causes(settings, store)
        self._complete_through = complete_through
        self._tellers, self._notices, self._seal = Tellers(settings.owners), Notices(), ""
        metrics = render_report(None, (), settings, self._notices)
        self._shown: tuple[Report | None, list[Text]] = None, metrics
        self._started, self._expires = clock(), float("inf")
        self._running = threading.Lock()

    def run(self) -> bool:
        """Whether it should run again at once. Any thread may call it.

        A failure is logged and counted, and the last report stays.
        """
        health = self._health
        with self._running:
            try:
                return any(model.is_replaying for model in self._evaluate().models)
            except StoreUnavailableError as error:
                health.evaluation_failures += 1
                health.note_store("evaluating", str(error))
                log.warning("The evaluation failed: %s", error)
            except Exception:
                health.evaluation_failures += 1
                log.exception("The evaluation failed")
        return False

    def shown(self) -> tuple[Report | None, list[Text]]:
        """The last report and its metrics. Once evaluations stop, its states say so."""
        report, _ = self._shown
        if report and time.monotonic() > self._expires:
            self._expires, self._health.current = float("inf"), False
            report = _stale(report)
            metrics = render_report(report, self.incidents, self._settings, self._notices)
            self._shown = report, metrics
        return self._shown

    def _evaluate(self) -> Report:
        health, began = self._health, time.perf_counter()
        complete, now = self._complete_through(), self._clock()
        health.event_time_lag = max(now - (complete or self._started), 0)
        current = now - complete <= STALE_AFTER
        report = publish(self.evaluator.evaluate(complete or now, current))
        with self._store.reading() as connection:
            health.joins = joins.status(connection, self._settings.models)
        incidents = [
            self._escalated(incident, now) for incident in open_incidents(self._store, report)
        ]
        incidents = self._causes.added_to(self._tellers.marked(incidents), report.time)
        self._notices = self._read_record(incidents, now)
        shown = report, render_report(report, incidents, self._settings, self._notices)
        health.note_store("evaluating", None)
        health.evaluation_seconds = time.perf_counter() - began
        self._expires = time.monotonic() + 3 * self._settings.evaluate_every + MINUTE
        self._shown, self.incidents = shown, incidents
        health.last_evaluation, health.current = time.time(), current
        return report

    def _read_record(self, incidents: Sequence[Incident], now: float) -> Notices:
        """It also logs each new seal, which so leaves the reach of whoever can write the store."""
        with self._store.reading() as connection:
            seal = record.seal(connection)
            entries = record.entries(connection, start=now - _DRILL_LASTS)
        if seal != self._seal:
            self._seal = seal
            log.info("The record's seal", extra={"seal": seal})
        drills = [entry for entry in entries if entry.action == "drill"]
        going_on = {incident.leader.id for incident in incidents}
        ended = ended_unwatched(self._store, now - _UNWATCHED_LASTS)
        return Notices(drills, [alert for alert in ended if alert.id not in going_on])

    def _escalated(self, incident: Incident, now: float) -> Incident:
        """Ends an acknowledgement on the record, where restarts and replicas find it."""
        if not incident.has_got_worse():
            return incident
        told = f"{finding(incident.present or incident.foremost.evidence)}. Reminders resume."
        entry = record.Entry(
            now, incident.leader.model, "fairmon", "worse", told, incident.leader.id
        )
        with self._store.transaction() as connection:
            record.add(connection, entry)
        return replace(incident, record=[*incident.record, entry])


def _stale(report: Report) -> Report:
    reason = "Evaluations have stopped; fairmon's log says why."
    models = [
        replace(
            model,
            verdicts=tuple(
                verdict._replace(state=State.STALE, reason=reason) for verdict in model.verdicts
            ),
        )
        for model in report.models
    ]
    return replace(report, models=models)
