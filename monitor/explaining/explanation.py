"""Weighs the causes that an alert's signal can have, and puts the likeliest first."""

from dataclasses import dataclass, replace

from monitor.config.durations import Span
from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.counting.counts import RARE
from monitor.errors import InputError
from monitor.explaining.alert_counts import AlertCounts
from monitor.explaining.cause import Cause
from monitor.explaining.causes.arrival import clock, lost_records, outage
from monitor.explaining.causes.features import changed_features
from monitor.explaining.causes.groups import influx, missing_groups
from monitor.explaining.causes.no_change import chance, is_standing, sample_size, standing_gap
from monitor.explaining.causes.outcomes import outcome_definition, threshold
from monitor.explaining.causes.strata import mix_and_rates, standing_mix
from monitor.explaining.causes.versions import model_version
from monitor.explaining.figures import Figure, figures_of
from monitor.signals import privacy
from monitor.signals.report import Alert
from monitor.signals.stored import load_alert
from monitor.signals.table import Topic, signal_named
from monitor.store.store import Store

_BUSINESS = Cause(
    cause="business",
    title="What is left to ask the business",
    weight=0.35,
    finding="Did a campaign, a channel, a policy rule, a data supplier or the choice of cases for"
    " review change then? Was the change intended, and who approved it?",
)
_OTHER_SETTINGS = (
    "The present settings do not read the counts that raised this alert. To see its causes, run"
    " `fairmon explain` with the settings of that time."
)
_NOT_OF_OUTCOMES = (Topic.VOLUME, Topic.MIX, Topic.MEASURE)
"""What counts as favourable has no bearing on these."""


@dataclass(frozen=True)
class Explanation:
    alert: Alert
    before: Span
    during: Span
    figures: list[Figure]
    causes: list[Cause]
    """The likeliest first. There is always one."""

    @property
    def likeliest(self) -> Cause | None:
        """None if the counts show no clear cause."""
        return self.causes[0] if self.causes[0].is_likely else None


def explain(settings: Settings, store: Store, alert_id: str, now: float) -> Explanation:
    found = load_alert(store, alert_id)
    if found is None:
        raise InputError(f"no incident has the id '{alert_id}'")
    alert, ledger = found
    about = _with_stratum_apart(alert)
    model = next((model for model in settings.models if model.name == alert.model), None)
    if model is None or store.ledger_of(model) != ledger:
        return unexplained(alert, now, _OTHER_SETTINGS)
    if about.attribute and about.attribute not in [each.name for each in model.groupings]:
        return unexplained(alert, now, _OTHER_SETTINGS)
    counts = AlertCounts(store, model, about, now)
    other_models = [other for other in settings.models if other is not model]
    return Explanation(
        alert=alert,
        before=counts.periods["before"],
        during=counts.periods["during"],
        figures=figures_of(counts),
        causes=sorted(_causes(counts, other_models), key=_rank),
    )


def unexplained(alert: Alert, now: float, why: str) -> Explanation:
    """Stands in for the explanation of an alert whose counts cannot be read."""
    return Explanation(
        alert=alert,
        before=(alert.onset, alert.onset),
        during=(alert.onset, alert.end or now),
        figures=[],
        causes=[Cause("period", "Its counts cannot be read", None, why)],
    )


def _with_stratum_apart(alert: Alert) -> Alert:
    """An alert of `outcome_rate` names its stratum where other alerts name their group."""
    if signal_named(alert.signal).topic is not Topic.RATE or not alert.attribute:
        return alert
    evidence = alert.evidence._replace(stratum=f"{alert.attribute} = {alert.group}")
    return replace(alert, attribute="", group="", evidence=evidence)


def _rank(cause: Cause) -> tuple[bool, float]:
    """By weight. What the counts cannot tell comes last."""
    return cause.weight is None, -(cause.weight or 0)


def _causes(counts: AlertCounts, other_models: list[Model]) -> list[Cause]:
    topic = counts.topic
    if is_standing(counts):
        gap, size = standing_gap(counts), sample_size(counts)
        return [gap, standing_mix(counts), size]
    causes = [lost_records(counts), *clock(counts)]
    if topic is Topic.OUTAGE:
        return [*causes, outage(counts, other_models)]
    if topic is Topic.RECORDS:
        return [*causes, model_version(counts)]
    causes += [missing_groups(counts), model_version(counts), _BUSINESS]
    if counts.group == RARE or privacy.are_few(counts.alerted("during").total.n):
        return causes  # The rest would tell the outcomes or inputs of a few people.
    of_strata = mix_and_rates(counts)
    mix_changed = any(cause.cause == "mix" and cause.is_likely for cause in of_strata)
    causes += [*changed_features(counts, mix_changed), *of_strata]
    if counts.model.outcome and topic not in _NOT_OF_OUTCOMES:
        causes += [outcome_definition(counts), threshold(counts)]
    if topic is Topic.MIX:
        causes.append(influx(counts))
    if counts.is_whole_di:
        causes += [sample_size(counts), chance(counts)]
    return causes
