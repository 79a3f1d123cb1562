"""What a watcher sees at the last time of a view: values, bands and states."""

from collections.abc import Iterator

import numpy as np

from monitor.signals.judging.signal import Signal
from monitor.signals.judging.view import View
from monitor.signals.report import DISPARATE_IMPACT, Metric, ModelReport, Series, State, Verdict
from monitor.signals.series.keys import WHOLE, Key
from monitor.signals.watcher import Watcher

_TELL_OF_SILENCE = ("no_data", "data_quality")


@np.errstate(all="ignore")
def report_of(watcher: Watcher, view: View, current: bool) -> ModelReport:
    firing, readings = watcher.alerts.firing, dict[Metric, list[Series]]()
    for signal in watcher.signals:
        for measure, series in signal.readings(view):
            readings.setdefault(measure, []).append(series)
    states = {signal.name: _states(signal, view) for signal in watcher.signals}
    active = {(own.signal, own.attribute, own.group) for own in firing}
    given = states, active, current
    verdicts = view.lasting.get("verdicts", lambda: tuple(_verdicts(*given)), given)
    main = view.baselines.get(DISPARATE_IMPACT.name)
    version = main.header.version if main else None
    return ModelReport(view.model.name, dict(view.references), readings, verdicts, firing, version)


def _states(signal: Signal, view: View) -> dict[Key, State]:
    judged: dict[Key, State] = {}
    for check in signal.checks_once(view):
        # One check that can judge a series is enough.
        fine = {key: state for key, state in judged.items() if state is State.OK}
        judged |= dict(zip(check.keys, check.states(), strict=True)) | fine
    return signal.unjudged(view) | judged or {WHOLE: State.LEARNING}


def _verdicts(
    states: dict[str, dict[Key, State]], active: set[tuple[str, str, str]], current: bool
) -> Iterator[Verdict]:
    # While decisions have stopped, what is left in the windows says nothing of the present.
    silent = any(signal == "no_data" for signal, _, _ in active)
    for signal, own in states.items():
        for key, state in own.items():
            if not current or (silent and signal not in _TELL_OF_SILENCE):
                state = State.STALE
            elif (signal, *key) in active:
                state = State.OUT_OF_BAND
            yield Verdict(signal, *key, state)
