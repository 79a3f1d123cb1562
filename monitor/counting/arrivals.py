"""The entries that count records and not decisions: those rejected, and how late the rest came."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from monitor.config.joins import Kind
from monitor.config.model import Model
from monitor.counting.counter import Intake
from monitor.counting.counts import Facet
from monitor.counting.decisions import Decisions
from monitor.counting.parsing.values import Categories
from monitor.counting.reasons import REPEATS
from monitor.counting.screening import EARLIEST
from monitor.stats.arrays import Codes, Floats

_POWERS = 33
_DELAYS = [str(sign * 2**power) for sign in (1, -1) for power in range(_POWERS)]


def rejections(intake: Intake, models: Iterable[Model]) -> Iterator[Decisions]:
    """Unreadable records are charged to every model, since any of them may be missing one."""
    if not (intake.batch.unreadable or any(screened.rejected for screened in intake.models)):
        return
    kind, arrivals = intake.batch.kind, _arrivals(intake)
    unreadable: dict[str, list[int]] = defaultdict(list)
    for row, reason in intake.batch.unreadable.items():
        unreadable[reason].append(row)
    # Files overlap with each other and with the stream as a matter of course.
    harmless = REPEATS if arrivals is None else ()
    by_name = {screened.model.name: screened for screened in intake.models}
    for model in models:
        screened = by_name.get(model.name)
        rejected = {}
        if screened:
            rejected = {why: rows for why, rows in screened.rejected.items() if why not in harmless}
        if unreadable and (kind is Kind.DECISIONS or kind in model.joins.by_kind):
            for reason, rows in unreadable.items():
                rejected[reason] = np.r_[rejected.get(reason, []), rows].astype(np.intp)
        if not rejected:
            continue
        if arrivals is not None:
            yield _rejected(model, kind, rejected, arrivals)
        elif screened and len(screened.accepted) and kind is Kind.DECISIONS:
            times = _dated_by_neighbours(screened.batch_time, screened.accepted)
            yield _rejected(model, kind, rejected, times)


def delays(intake: Intake) -> Iterator[Decisions]:
    """The seconds from each decision to its arrival, rounded up to a power of two."""
    arrivals, stamps = _arrivals(intake), intake.batch.arrived
    if arrivals is None or stamps is None:
        return
    for decisions in intake.decisions:
        if len(decisions.rows):
            arrived = arrivals[decisions.rows]
            dated = decisions.time if decisions.model.fields.time else stamps[decisions.rows]
            delay = arrived - dated
            powers = np.ceil(np.log2(abs(delay).clip(1, 2 ** (_POWERS - 1)))).astype(np.intp)
            powers[delay < -1] += _POWERS
            yield _records(decisions.model, Facet.DELAY, arrived, Categories(powers, _DELAYS))


def _arrivals(intake: Intake) -> Floats | None:
    """A record arrived when its source says so, if that can be true, and otherwise now."""
    stamps = intake.batch.arrived
    if stamps is None:
        return None
    return np.where((stamps >= EARLIEST) & (stamps <= intake.now), stamps, intake.now)


def _dated_by_neighbours(times: Floats, counted: Codes) -> Floats:
    """A file's row keeps its time if the counted rows span it, and else gets the next one's."""
    neighbour = counted.take(np.searchsorted(counted, np.arange(len(times))), mode="clip")
    plausible = (times >= times[counted].min()) & (times <= times[counted].max())
    return np.where(plausible, times, times[neighbour])


def _rejected(model: Model, kind: Kind, by_reason: dict[str, Codes], times: Floats) -> Decisions:
    prefix = "" if kind is Kind.DECISIONS else f"{kind}/"
    codes = np.repeat(np.arange(len(by_reason)), [len(rows) for rows in by_reason.values()])
    reasons = Categories(codes, [prefix + reason for reason in by_reason])
    rows = np.concatenate(list(by_reason.values()))
    return _records(model, Facet.REJECTED, times[rows], reasons)


def _records(model: Model, facet: Facet, times: Floats, levels: Categories) -> Decisions:
    rows, favorable = np.arange(len(times)), np.zeros(len(times), bool)
    return Decisions(model, rows, times, None, favorable, groups={}, levels={facet: levels})
