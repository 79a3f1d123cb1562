"""The likeliest cause of each open incident, kept between evaluations."""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from monitor.config.durations import HOUR, MINUTE
from monitor.config.settings import Settings
from monitor.explaining.cause import Cause
from monitor.explaining.explanation import explain
from monitor.incidents.incident import Incident
from monitor.store.store import Store

log = logging.getLogger(__name__)

_SECONDS_FOR_OLD_INCIDENTS = 0.25
"""No further incident is explained again after this long. The rest wait for the next evaluation."""
_SECONDS_FOR_NEW_INCIDENTS = 5
"""A new incident gets longer, since its one notification should carry its cause."""


class _Known(NamedTuple):
    cause: Cause | None = None
    due: float = -math.inf
    """When it is to be explained again."""


_NEW = _Known()


class Causes:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store
        self._known: dict[str, _Known] = {}

    def added_to(self, incidents: Sequence[Incident], now: float) -> list[Incident]:
        """New incidents are explained first, in their order, and old ones ever less often."""
        known = {
            incident.foremost.id: self._known.get(incident.foremost.id, _NEW)
            for incident in incidents
        }
        began = time.monotonic()
        for incident in sorted(incidents, key=lambda incident: known[incident.foremost.id].due):
            name = incident.foremost.id
            allowed = (
                _SECONDS_FOR_NEW_INCIDENTS if known[name] is _NEW else _SECONDS_FOR_OLD_INCIDENTS
            )
            if known[name].due > now or time.monotonic() - began > allowed:
                break
            cause = known[name].cause
            try:
                cause = explain(self._settings, self._store, name, now).likeliest
            except Exception:  # The notification must go out, even without its cause.
                log.exception("An incident could not be explained", extra={"incident": name})
            pause = min(max((now - incident.start) / 4, MINUTE), 6 * HOUR)
            known[name] = _Known(cause, due=now + pause)
        self._known = known
        return [
            replace(incident, cause=known[incident.foremost.id].cause) for incident in incidents
        ]
