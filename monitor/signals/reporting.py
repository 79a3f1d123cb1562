"""What a watcher sees at the last time of a view: values, bands and states."""

import numpy as np

from monitor.signals.report import DISPARATE_IMPACT, Measure, ModelReport, Series, State, Verdict
from monitor.signals.timeline import WHOLE, Key
from monitor.signals.view import Signal, View
from monitor.signals.watcher import Watcher

_TELL_OF_SILENCE = ("no_data", "data_quality")


@np.errstate(all="ignore")
def report_of(watcher: Watcher, view: View, current: bool) -> ModelReport:
    firing = watcher.alerts.firing
    # While decisions have stopped, what is left in the windows says nothing of the present.
    silent = any(own.signal == "no_data" for own in firing)
    active = {(own.signal, own.attribute, own.group) for own in firing}
    verdicts, readings = [], dict[Measure, list[Series]]()
    for signal in watcher.signals:
        for key, state in _states(signal, view).items():
            if not current or (silent and signal.name not in _TELL_OF_SILENCE):
                state = State.STALE
            elif (signal.name, *key) in active:
                state = State.OUT_OF_BAND
            verdicts.append(Verdict(signal.name, *key, state))
        for measure, series in signal.readings(view):
            readings.setdefault(measure, []).append(series)
    main = view.baselines.get(DISPARATE_IMPACT.name)
    version = main.header.version if main else None
    return ModelReport(view.model.name, dict(view.references), readings, verdicts, firing, version)


def _states(signal: Signal, view: View) -> dict[Key, State]:
    judged: dict[Key, State] = {}
    for check in view.checks_of(signal):
        for key, state in zip(check.keys, check.states(), strict=True):
            if judged.get(key) is not State.OK:
                judged[key] = state
    return signal.unjudged(view) | judged or {WHOLE: State.LEARNING}
