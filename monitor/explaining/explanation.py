"""Weighs the causes that an alert's signal can have, and puts the likeliest first."""

from dataclasses import dataclass, replace

from monitor.config.durations import Span
from monitor.config.settings import Settings
from monitor.errors import InputError
from monitor.explaining import of_data, of_features, of_model, of_records, of_strata
from monitor.explaining.case import Case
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
_OTHER_SETTINGS = (
    "The present settings do not read the counts that raised this alert. To see its causes, run"
    " `fairmon explain` with the settings of that time."
)


@dataclass(frozen=True)
class Explanation:
    incident: Incident
    before: Span
    during: Span
    figures: list[Figure]
    causes: list[Cause]

    @property
    def likeliest(self) -> Cause | None:
        """None if the counts show no clear cause."""
        return self.causes[0] if (self.causes[0].weight or 0) >= LIKELY else None


def explain(settings: Settings, store: Store, name: str, now: float) -> Explanation:
    found = find_incident(store, name)
    if found is None:
        raise InputError(f"no incident has the id '{name}'")
    alert, ledger = found
    model = next((model for model in settings.models if model.name == alert.model), None)
    about = alert
    if alert.signal == "outcome_rate" and alert.attribute:  # It names a stratum, and no group.
        evidence = alert.evidence._replace(stratum=f"{alert.attribute} = {alert.group}")
        about = replace(alert, attribute="", group="", evidence=evidence)
    attributes = [grouping.name for grouping in model.groupings] if model else []
    if (
        model is None
        or store.ledger_of(model) != ledger
        or about.attribute not in ("", *attributes)
    ):
        return unexplained(alert, now, _OTHER_SETTINGS)
    others = [other for other in settings.models if other is not model]
    case = Case(store, model, about, now, others)
    causes = sorted(
        _causes(case), key=lambda cause: 0.01 if cause.weight is None else -cause.weight
    )
    return Explanation(alert, case.spans["before"], case.spans["during"], figures(case), causes)


def unexplained(alert: Incident, now: float, why: str) -> Explanation:
    """For an alert whose counts cannot be read."""
    onset = alert.onset or alert.start - alert.evidence.window
    cause = Cause("period", "Its counts cannot be read", None, why)
    return Explanation(alert, (onset, onset), (onset, alert.end or now), [], [cause])


def _causes(case: Case) -> list[Cause]:
    of_arrival = [of_records.period(case), *of_records.clock(case)]
    if case.incident.signal == "no_data":
        return [*of_arrival, of_records.outage(case)]
    if case.incident.signal == "data_quality":
        return [*of_arrival, of_model.model_version(case)]
    if case.is_standing:
        return [of_data.standing_gap(case), of_strata.standing_mix(case), of_data.sample_size(case)]
    causes = [*of_arrival, of_data.missing_groups(case), of_model.model_version(case), _BUSINESS]
    if case.is_tiny:
        return causes
    strata = of_strata.strata(case)
    mix_changed = any(cause.cause == "mix" and (cause.weight or 0) >= LIKELY for cause in strata)
    causes += [*of_features.features(case, mix_changed), *strata]
    if case.model.outcome and case.incident.signal not in (
        "sample_size",
        "group_mix",
        "measure_gap",
    ):
        causes += [of_data.outcome_definition(case), of_model.threshold(case)]
    if case.incident.signal == "group_mix":
        causes.append(of_data.influx(case))
    if case.of_di:
        causes += [of_data.sample_size(case), of_data.chance(case)]
    return causes
