"""The likeliest cause of each open event, kept between evaluations."""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import replace

from monitor.config.durations import HOUR, MINUTE
from monitor.config.settings import Settings
from monitor.explaining.cause import Cause
from monitor.explaining.explanation import explain
from monitor.incidents.events import Event
from monitor.store.store import Store

log = logging.getLogger(__name__)

SECONDS_AN_EVALUATION = 0.25
"""No further event is explained after this long. The rest wait for the next evaluation."""
SECONDS_FOR_NEW_EVENTS = 5
"""A new event gets longer, since its one notification should carry its cause."""


class Causes:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store
        self._causes: dict[str, Cause | None] = {}
        self._due: dict[str, float] = {}

    def added_to(self, events: Sequence[Event], now: float) -> list[Event]:
        """New events are explained first, in their order, and old ones ever less often."""
        names = [event.foremost.id for event in events]
        self._causes = {name: self._causes.get(name) for name in names}
        self._due = {name: self._due.get(name, -math.inf) for name in names}
        began = time.monotonic()
        for event in sorted(events, key=lambda event: self._due[event.foremost.id]):
            name = event.foremost.id
            is_new = self._due[name] == -math.inf
            allowed = SECONDS_FOR_NEW_EVENTS if is_new else SECONDS_AN_EVALUATION
            if self._due[name] > now or time.monotonic() - began > allowed:
                break
            self._due[name] = now + min(max((now - event.start) / 4, MINUTE), 6 * HOUR)
            try:
                found = explain(self._settings, self._store, name, now)
                self._causes[name] = found.likeliest
            except Exception:  # The notification must go out, even without its cause.
                log.exception("An incident could not be explained", extra={"incident": name})
        return [replace(event, cause=self._causes[event.foremost.id]) for event in events]
