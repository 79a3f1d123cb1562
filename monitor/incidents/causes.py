"""Each open incident's likeliest cause and its toll, kept between evaluations."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Generic, TypeVar

from monitor.config.durations import HOUR, MINUTE
from monitor.config.settings import Settings
from monitor.explaining.explanation import explain
from monitor.incidents.impact import tolls_of
from monitor.incidents.incident import Incident
from monitor.store.store import Store

log = logging.getLogger(__name__)

_SECONDS_FOR_OLD_INCIDENTS = 0.25
"""No further incident is looked at again after this long. The rest wait for the next evaluation."""
_SECONDS_FOR_NEW_INCIDENTS = 1
"""New incidents get longer, since their one notification should carry all that is known."""

_Found = TypeVar("_Found")


class Causes:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._causes = _Kept(
            lambda one, now: explain(settings, store, one.foremost.id, now).likeliest, 1 / 4
        )
        # One late batch can multiply a toll, however old its incident is.
        self._tolls = _Kept(lambda one, now: tolls_of(store, settings, one.telling, now), 0)

    def added_to(self, incidents: Sequence[Incident], now: float) -> list[Incident]:
        """Where time runs out, those that send a notification of their own have come first."""
        in_turn = sorted(incidents, key=lambda one: one.told_by is not None)
        causes, tolls = self._causes.of(in_turn, now), self._tolls.of(in_turn, now)
        return [
            replace(one, cause=causes.get(one.foremost.id), tolls=tolls.get(one.foremost.id, {}))
            for one in incidents
        ]


class _Kept(Generic[_Found]):
    """It is worked out again once the incident has aged by this `share`, and by a minute."""

    def __init__(self, work_out: Callable[[Incident, float], _Found], share: float) -> None:
        self._work_out, self._share = work_out, share
        self._found: dict[str, _Found] = {}
        self._due: dict[str, float] = {}

    def of(self, incidents: Sequence[Incident], now: float) -> dict[str, _Found]:
        """By the id of each one's foremost alert. New incidents come first, in their order."""
        named = {incident.foremost.id: incident for incident in incidents}
        self._found = {name: found for name, found in self._found.items() if name in named}
        self._due = due = {name: self._due.get(name, -math.inf) for name in named}
        began = time.monotonic()
        for name in sorted(named, key=due.__getitem__):
            is_new = due[name] == -math.inf
            allowed = _SECONDS_FOR_NEW_INCIDENTS if is_new else _SECONDS_FOR_OLD_INCIDENTS
            if due[name] > now or time.monotonic() - began > allowed:
                break
            try:
                self._found[name] = self._work_out(named[name], now)
            except Exception:  # The notification must go out all the same.
                log.exception("An incident could not be explained", extra={"incident": name})
            due[name] = now + min(max((now - named[name].start) * self._share, MINUTE), 6 * HOUR)
        return self._found
