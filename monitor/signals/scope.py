"""Whose decisions an alert is about."""

from typing import NamedTuple

from monitor.config.model import Model
from monitor.signals.report import DI, Alert
from monitor.signals.table import Topic, signal_named


class Scope(NamedTuple):
    attribute: str
    group: str
    """These two are empty for everybody."""
    quantity: str
    """What they received: `di` for a favourable decision, a step, or a measure's field."""
    stratum: str | None
    """As in `region = North`."""
    version: str | None

    @classmethod
    def of(cls, alert: Alert) -> "Scope":
        evidence, topic = alert.evidence, signal_named(alert.signal).topic
        if topic is Topic.RELEASE:
            return cls(alert.attribute, alert.group, evidence.quantity or DI, None, evidence.detail)
        if topic is Topic.RATE and alert.attribute:  # its stratum stands in the place of a group
            return cls("", "", DI, f"{alert.attribute} = {alert.group}", None)
        return cls(alert.attribute, alert.group, evidence.detail or DI, evidence.stratum, None)

    def meaning(self, model: Model) -> object:
        """What these settings take its group and its measure to be."""
        bins = [
            part.bins for one in model.groupings if one.name == self.attribute for part in one.parts
        ]
        return bins, [one.better for one in model.measures if one.field == self.quantity]

    def is_counted_by(self, model: Model) -> bool:
        steps = (DI, *model.outcome.order) if model.outcome else (DI,)
        return (
            self.attribute in ("", *(grouping.name for grouping in model.groupings))
            and self.quantity in (*steps, *(measure.field for measure in model.measures))
            and (not self.stratum or self.stratum.partition(" = ")[0] in model.strata)
        )
