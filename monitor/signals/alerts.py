"""When alerts start and end. One incident is one alert."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from monitor.config.model import Model
from monitor.signals.check import Bools, Check
from monitor.signals.report import Incident
from monitor.signals.timeline import WHOLE, Key
from monitor.stats.deviation import Floats

Seen = list[tuple[Check, int]]
"""The checks that judge a key, each with the key's place in it."""


class Alerts:
    """One model's incidents."""

    def __init__(self, model: Model, incidents: Iterable[Incident] = ()) -> None:
        self._model = model
        self.incidents = {incident.id: incident for incident in incidents}
        self.unsaved: set[str] = set()
        self._missed: dict[tuple[str, Key], float] = {}

    @property
    def firing(self) -> list[Incident]:
        return [incident for incident in self.incidents.values() if incident.end is None]

    def of(self, signals: Collection[str]) -> list[Incident]:
        return [incident for incident in self.incidents.values() if incident.signal in signals]

    def end(self, incident: Incident, time: float) -> None:
        self._note(replace(incident, end=max(time, incident.start)))

    def follow(
        self,
        signal: str,
        checks: Sequence[Check],
        times: Floats,
        valid_since: float,
        yields_to: Collection[str],
        version_of: Callable[[Check], int | None],
    ) -> None:
        """An alert of the whole model waits for its groups' alerts, and for `yields_to`."""
        keys = {_key(own) for own in self.firing if own.signal == signal}
        for check in checks:
            crossed = check.strength.max(axis=(0, 1), initial=0) >= 1
            keys |= {check.keys[series] for series in np.flatnonzero(crossed)}
        for key in sorted(keys, reverse=True):
            seen = [(check, check.keys.index(key)) for check in checks if key in check.keys]
            others = self.of({signal, *yields_to}) if key == WHOLE else []
            others = [own for own in others if (own.signal, _key(own)) != (signal, key)]
            self._follow_one(signal, key, seen, times, valid_since, others, version_of)

    def _follow_one(
        self,
        signal: str,
        key: Key,
        seen: Seen,
        times: Floats,
        valid_since: float,
        others: list[Incident],
        version_of: Callable[[Check], int | None],
    ) -> None:
        while True:
            own = [incident for incident in self.of([signal]) if _key(incident) == key]
            ends = [incident.end or -np.inf for incident in own]
            cleared = max([self._missed.get((signal, key), -np.inf), *ends])
            # What has been told once, or came before the accepted normal, is not told again.
            usable = [
                (check.windows.starts + check.windows.lag >= cleared)
                & (check.windows.starts >= valid_since)
                for check, _ in seen
            ]
            if firing := next((incident for incident in own if incident.end is None), None):
                over = ~_holds(seen, usable, times - firing.start) & (times > firing.start)
                if not over.any():
                    return
                self.end(firing, float(times[over.argmax()]))
                continue
            strengths = [
                np.where(free & _clear_of(others, check, times), check.strength[..., series], 0)
                for (check, series), free in zip(seen, usable, strict=True)
            ]
            strongest = np.array([own.max(1) for own in strengths]).reshape(-1, len(times))
            starts = (strongest.max(0, initial=0) >= 1) & (times > cleared)
            if not starts.any():
                return
            at = int(starts.argmax())
            if not _holds(seen, usable, np.zeros(len(times)))[at]:
                self._missed[signal, key] = times[at]  # it passed while nobody was looking
                continue
            which = int(strongest[:, at].argmax())
            check, series = seen[which]
            evidence = check.evidence(at, int(strengths[which][at].argmax()), series)
            model, start = self._model, float(times[at])
            name = hashlib.sha256(repr((model.name, signal, *key, start)).encode()).hexdigest()[:12]
            facts = evidence, version_of(check), model.settings_hash
            self._note(Incident(name, model.name, signal, *key, start, None, *facts))

    def _note(self, incident: Incident) -> None:
        self.incidents[incident.id] = incident
        self.unsaved.add(incident.id)


def _key(incident: Incident) -> Key:
    return Key(incident.attribute, incident.group)


def _holds(seen: Seen, usable: list[Bools], age: Floats) -> Bools:
    holds = np.zeros(len(age), bool)
    for (check, series), own in zip(seen, usable, strict=True):
        holds |= check.holds(series, own, age)
    return holds


def _clear_of(incidents: list[Incident], check: Check, times: Floats) -> Bools:
    starts = check.windows.starts + check.windows.lag
    clear = np.ones(starts.shape, bool)
    for incident in incidents:
        clear &= (times < incident.start)[:, None] | (starts >= (incident.end or np.inf))
    return clear
