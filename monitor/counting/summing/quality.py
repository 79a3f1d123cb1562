"""What is counted of the records themselves: their rejections, and their delays."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from monitor.config.joins import Kind
from monitor.config.model import Model
from monitor.counting.counter import Intake
from monitor.counting.counts import Facet
from monitor.counting.decisions import Decisions
from monitor.counting.extracting.screening import EARLIEST
from monitor.counting.parsing.values import Categories, Codes
from monitor.stats.arrays import Floats

_POWERS = 33
_DELAYS = [str(sign * 2**power) for sign in (1, -1) for power in range(_POWERS)]


def rejections(intake: Intake, models: Iterable[Model]) -> Iterator[Decisions]:
    """Unreadable records are charged to every model, since any of them may be missing one."""
    unreadable: dict[str, list[int]] = defaultdict(list)
    for row, reason in intake.batch.unreadable.items():
        unreadable[reason].append(row)
    kind = intake.batch.kind
    prefix = "" if kind is Kind.DECISIONS else f"{kind}/"
    screened = {own.model.name: own for own in intake.models}
    for model in models:
        own = screened.get(model.name)
        rejected: dict[str, Codes] = dict(own.rejected) if own else {}
        if unreadable and (kind is Kind.DECISIONS or kind in model.joins.by_kind):
            for reason, rows in unreadable.items():
                rejected[reason] = np.r_[rejected.get(reason, []), rows].astype(np.intp)
        time = _arrivals(intake) if rejected else None
        if rejected and time is None and own is not None and kind is Kind.DECISIONS:
            time = _filled_in(own.batch_time, own.accepted)
        if rejected and time is not None:
            sizes = list(map(len, rejected.values()))
            labels = [prefix + reason for reason in rejected]
            reasons = Categories(np.repeat(np.arange(len(sizes)), sizes), labels)
            faulty = np.concatenate(list(rejected.values()))
            yield _records(model, Facet.REJECTED, time[faulty], reasons)


def delays(intake: Intake) -> Iterator[Decisions]:
    arrivals, stamps = _arrivals(intake), intake.batch.arrived
    if arrivals is None or stamps is None:
        return
    for decisions in intake.decisions:
        if len(decisions.rows):
            arrived = arrivals[decisions.rows]
            dated = decisions.time if decisions.model.fields.time else stamps[decisions.rows]
            delay = arrived - dated
            powers = np.ceil(np.log2(np.clip(abs(delay), 1, 2 ** (_POWERS - 1)))).astype(np.intp)
            powers[delay < -1] += _POWERS
            yield _records(decisions.model, Facet.DELAY, arrived, Categories(powers, _DELAYS))


def _arrivals(intake: Intake) -> Floats | None:
    """A record arrived when its source says so, if that can be true, and otherwise now."""
    stamps = intake.batch.arrived
    if stamps is None:
        return None
    return np.where((stamps >= EARLIEST) & (stamps <= intake.now), stamps, intake.now)


def _records(model: Model, facet: Facet, time: Floats, levels: Categories) -> Decisions:
    nobody, favorable = Categories.all("", len(time)), np.zeros(len(time), bool)
    return Decisions(model, nobody.codes, time, None, favorable, {"": nobody}, {facet: levels})


def _filled_in(time: Floats, counted: Codes) -> Floats | None:
    """Dates a file's rows: by their own time if the counted rows span it, else by a neighbour's."""
    if not len(counted):
        return None
    neighbour = counted.take(np.searchsorted(counted, np.arange(len(time))), mode="clip")
    plausible = (time >= time[counted].min()) & (time <= time[counted].max())
    return np.where(plausible, time, time[neighbour])
