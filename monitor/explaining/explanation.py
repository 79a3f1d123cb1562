"""Goes through the causes in order, and puts the likeliest first."""

from dataclasses import dataclass

from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.counting.ledger import ledger_of
from monitor.errors import InputError
from monitor.explaining import of_data, of_model, of_strata
from monitor.explaining.case import Case, Span
from monitor.explaining.cause import LIKELY, Cause
from monitor.explaining.figures import Figure, figures
from monitor.signals.report import Incident
from monitor.signals.stored import find_incident
from monitor.store.store import Store

_BUSINESS = Cause(
    "business",
    "What is left to ask the business",
    0.35,
    "Did a campaign, a channel, a policy rule, a data supplier or the choice of cases for review"
    " change then? Was the change intended, and who approved it?",
)


@dataclass(frozen=True)
class Explanation:
    model: Model
    incident: Incident
    before: Span
    during: Span
    figures: list[Figure]
    causes: list[Cause]

    @property
    def likeliest(self) -> Cause | None:
        """None if the counts show no clear cause."""
        return self.causes[0] if (self.causes[0].weight or 0) >= LIKELY else None


def explain(settings: Settings, store: Store, name: str, now: float) -> Explanation | None:
    """None if no incident has this id."""
    if not (found := find_incident(store, name)):
        return None
    incident, ledger = found
    model = next((own for own in settings.models if ledger_of(own) == ledger), None)
    if model is None or incident.attribute not in ("", *(own.name for own in model.groupings)):
        raise InputError(
            f"this incident was raised under other settings of '{incident.model}'"
            f" ({incident.settings_hash}); explain it with those"
        )
    return explained(Case(store, model, incident, now))


def explain_alert(settings: Settings, store: Store, alert: Incident, now: float) -> Explanation:
    return explained(Case(store, settings.chosen(alert.model)[0], alert, now))


def explained(case: Case) -> Explanation:
    causes = [
        of_data.period(case),
        of_data.outcome_definition(case),
        of_model.model_version(case),
        of_model.threshold(case),
        of_data.missing_groups(case),
        of_data.sample_size(case),
        *([of_data.chance(case)] if case.of_di else []),
        *of_strata.strata(case),
        _BUSINESS,
    ]
    causes.sort(key=lambda own: -0.01 if own.weight is None else -own.weight)
    spans = case.spans
    return Explanation(
        case.model, case.incident, spans["before"], spans["during"], figures(case), causes
    )
