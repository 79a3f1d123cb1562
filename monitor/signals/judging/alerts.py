"""When alerts start and end. One incident is one alert."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from monitor.config.durations import DAY, HOUR
from monitor.config.model import Model
from monitor.signals.judging.baseline import Baseline
from monitor.signals.judging.check import Alert, Check, Course
from monitor.signals.report import PAGING, Evidence, Incident
from monitor.signals.series.keys import WHOLE, Key
from monitor.stats.arrays import Bools, Floats

Seen = list[tuple[Check, int]]
"""The checks that judge a key, each with the key's place in it."""


class Alerts:
    """One model's incidents."""

    def __init__(self, model: Model, every: float, incidents: Iterable[Incident] = ()) -> None:
        self._model, self._every = model, every
        self.incidents = {incident.id: incident for incident in incidents}
        self.unsaved: set[str] = set()
        self._missed: dict[tuple[str, Key], float] = {}

    @property
    def firing(self) -> list[Incident]:
        return [incident for incident in self.incidents.values() if incident.end is None]

    def of(self, signals: Collection[str]) -> list[Incident]:
        return [incident for incident in self.incidents.values() if incident.signal in signals]

    def end(self, incident: Incident, time: float, settled: bool = True) -> None:
        self._note(replace(incident, end=max(time, incident.start), settled=settled))

    def follow(
        self,
        signal: str,
        checks: Sequence[Check],
        times: Floats,
        valid_since: float,
        yields_to: Collection[str],
        baselines: Mapping[str, Baseline],
    ) -> None:
        """An alert of the whole model waits for its groups' alerts, and for `yields_to`."""
        keys = {_key(own) for own in self.firing if own.signal == signal}
        for check in checks:
            if (crossed := check.strength >= 1).any():
                keys |= {check.keys[series] for series in np.flatnonzero(crossed.any(axis=(0, 1)))}
        for key in sorted(keys, reverse=True):
            seen = [(check, check.keys.index(key)) for check in checks if key in check.keys]
            others = self.of({signal, *yields_to}) if key == WHOLE else []
            others = [own for own in others if (own.signal, _key(own)) != (signal, key)]
            self._follow_one(signal, key, seen, times, valid_since, others, baselines)

    def _follow_one(
        self,
        signal: str,
        key: Key,
        seen: Seen,
        times: Floats,
        valid_since: float,
        others: list[Incident],
        baselines: Mapping[str, Baseline],
    ) -> None:
        while True:
            own = [incident for incident in self.of([signal]) if _key(incident) == key]
            settled = [incident.end or 0 for incident in own if incident.settled]
            cleared = max([self._missed.get((signal, key), -np.inf), *settled])
            # What has been mended, or came before the accepted normal, is not told again.
            usable = [
                (check.windows.starts + check.windows.lag >= cleared)
                & (check.windows.starts >= valid_since)
                for check, _ in seen
            ]
            if firing := next((incident for incident in own if incident.end is None), None):
                course = self._course(seen, usable, firing.evidence, times - firing.start)
                if not (over := ~course.holds & (times > firing.start)).any():
                    return
                self.end(firing, float(times[over.argmax()]), bool(course.recovered[over.argmax()]))
                continue
            later = times > max([cleared, *(incident.end or 0 for incident in own)])
            free = [
                own & _clear_of(others, check, times)
                for (check, _), own in zip(seen, usable, strict=True)
            ]
            if not (found := _first_crossing(seen, [own & later[:, None] for own in free])):
                return
            check, at, window, series = found
            evidence = check.evidence(at, window, series)
            if self._course(seen, usable, evidence, np.zeros(len(times))).holds[at]:
                baseline = baselines.get(check.measure)
                version = baseline.header.version if baseline else None
                self._start(signal, key, float(times[at]), evidence, version)
            else:
                self._missed[signal, key] = times[at]  # it passed while nobody was looking

    def _course(self, seen: Seen, usable: list[Bools], opening: Evidence, age: Floats) -> Course:
        """An alert is reviewed once a day, just before it would page again."""
        alert = Alert(opening, age, age % DAY >= DAY - max(self._every, 2 * HOUR))
        holds, recovered = np.zeros((2, len(age)), bool)
        for (check, series), own in zip(seen, usable, strict=True):
            course = check.course(series, own, alert)
            holds, recovered = holds | course.holds, recovered | course.recovered
        return Course(holds, recovered)

    def _start(
        self, signal: str, key: Key, time: float, evidence: Evidence, version: int | None
    ) -> None:
        model = self._model
        name = hashlib.sha256(repr((model.name, signal, *key, time)).encode()).hexdigest()[:12]
        self._note(
            Incident(
                name,
                model.name,
                signal,
                *key,
                time,
                None,
                evidence,
                version,
                model.settings_hash,
                severity="page" if signal in PAGING else "ticket",
            )
        )

    def _note(self, incident: Incident) -> None:
        self.incidents[incident.id] = incident
        self.unsaved.add(incident.id)


def _key(incident: Incident) -> Key:
    return Key(incident.attribute, incident.group)


def _first_crossing(seen: Seen, usable: list[Bools]) -> tuple[Check, int, int, int] | None:
    """The check, time, window and series at which an alert may start."""
    found = []
    for (check, series), own in zip(seen, usable, strict=True):
        strength = np.where(own, check.strength[..., series], 0)
        if (crossed := strength.max(1) >= 1).any():
            at = int(crossed.argmax())
            found.append(
                ((at, -strength[at].max()), (check, at, int(strength[at].argmax()), series))
            )
    return min(found, key=lambda own: own[0])[1] if found else None


def _clear_of(incidents: list[Incident], check: Check, times: Floats) -> Bools:
    starts = check.windows.starts + check.windows.lag
    clear = np.ones(starts.shape, bool)
    for incident in incidents:
        clear &= (times < incident.start)[:, None] | (starts >= (incident.end or np.inf))
    return clear
