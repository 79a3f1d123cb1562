"""What the routes need of the daemon."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple, Protocol

from monitor.config.settings import Settings
from monitor.export.metrics import Text
from monitor.export.status import Health
from monitor.incidents.incident import Incident
from monitor.signals.evaluator import Evaluator
from monitor.signals.report import Alert, Evidence, ModelReport, Report
from monitor.sources.formats import Headers
from monitor.store.store import Store


class Post(NamedTuple):
    """The records of one request, on their way to be counted."""

    route: str
    messages: Sequence[Any]
    headers: Headers = None
    key: str | None = None
    """Equal for a request and its repeats."""


class Evaluating(Protocol):
    evaluator: Evaluator
    incidents: Sequence[Incident]
    """The open incidents, the most urgent first."""

    def run(self) -> object:
        """Evaluates now, and returns when the report shows it."""


class Monitor(Protocol):
    clock: Callable[[], float]
    health: Health
    store: Store

    @property
    def settings(self) -> Settings: ...

    @property
    def alive(self) -> bool: ...

    @property
    def report(self) -> Report | None:
        """None until the first evaluation."""

    @property
    def evaluation(self) -> Evaluating: ...

    def metrics(self) -> list[Text]:
        """The last evaluation's, in parts: the same list until the next. It never waits."""

    def submit(self, post: Post) -> Future[bytes]:
        """Resolves to the JSON answer once the records are stored."""


class Snapshot:
    """What one page is made of. An evaluation that ends meanwhile changes none of it."""

    def __init__(self, monitor: Monitor) -> None:
        self.settings, self.store, self.health = monitor.settings, monitor.store, monitor.health
        self.evaluator, self.incidents = monitor.evaluation.evaluator, monitor.evaluation.incidents
        self.report = report = monitor.report
        self.now = report.time if report else monitor.clock()
        self.models = {model.name: model for model in self.settings.models}
        known = {each.model: each for each in report.models} if report else {}
        self.reports = {
            name: known.get(name) or ModelReport(name, {}, {}, (), [], None) for name in self.models
        }
        """A model that has not been evaluated yet has an empty one."""

    def present(self, alert: Alert) -> Evidence | None:
        """Its figures as they stand now."""
        report = self.reports.get(alert.model)
        return report.present.get(alert.id) if report else None
