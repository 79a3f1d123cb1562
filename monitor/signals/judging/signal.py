"""What a signal is."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

from monitor.config.model import Model
from monitor.signals.judging.check import Check
from monitor.signals.judging.gauge import Gauge
from monitor.signals.judging.view import View
from monitor.signals.report import Metric, Series, State
from monitor.signals.series.keys import Key


class Signal(ABC):
    """A module in `kinds` that names one `SIGNAL` is found, run and exported."""

    name: str
    gauges: tuple[Gauge, ...]
    """The baselines that it needs. The first one's subjects are the signal's."""
    yields_to: tuple[str, ...] = ()
    """Signals that tell of the same thing better than this one's alert for the whole model."""
    accepts = True
    """Whether accepting a new baseline ends its alerts."""

    def applies(self, model: Model) -> bool:
        return True

    def gauges_of(self, model: Model) -> tuple[Gauge, ...]:
        return self.gauges

    def unjudged(self, view: View) -> dict[Key, State]:
        """Everything that has a state, with the one that it has while no check judges it."""
        return dict.fromkeys(view.subjects(self.gauges_of(view.model)[0]), State.LEARNING)

    @abstractmethod
    def checks(self, view: View) -> Sequence[Check]: ...

    def checks_once(self, view: View) -> Sequence[Check]:
        return view.memo.get(self, lambda: self.checks(view))

    def readings(self, view: View) -> Iterable[tuple[Metric, Series]]:
        """What is exported at the view's last time."""
        return ()
