"""An open alert's fault in one series: whether it is over, and whether it has got worse."""

import math
from collections.abc import Iterator

import numpy as np

from monitor.config.durations import HOUR, MINUTE, WEEK
from monitor.signals.findings import Outlook, Status
from monitor.signals.report import Alert
from monitor.signals.series import Judged, Series, sure_change
from monitor.signals.windows import Contrast, Level, Windows
from monitor.stats import tuning
from monitor.stats.arrays import Bools, Floats, Times


class Fault:
    """`side` is -1 for a fall and 1 for a rise. Methods take the windows that decide."""

    def __init__(self, series: Series, alert: Alert, row: int, side: int) -> None:
        self._series, self._alert, self._row, self._side = series, alert, row, side
        self._statistic, self._key, alerts, *_ = series.rows.all[row]
        self._family, self._start = series.family, alert.start - series.lag
        later = (one for one in alerts if one.start > alert.start and one.signal == alert.signal)
        self._further = [(one.since, one.end or math.inf) for one in later]
        """The stretches of the later alerts: of further falls, or of its own in other figures."""
        self._on_top = [span for span in self._further if span[0] >= self._start - MINUTE]

    def later(self, judged: Judged, chosen: Bools) -> Judged | None:
        """Those of the chosen windows that lie after the alert's start, if any do."""
        starts, ends, _ = judged.windows
        chosen = chosen & (starts >= self._start - MINUTE) & (ends > self._start)
        chosen &= np.isfinite(judged.scores[self._row])
        return judged.take(chosen.nonzero()[0]) if chosen.any() else None

    def recovered(self, later: Judged) -> Iterator[Outlook]:
        """A later window is surely better than the fault, and most of the way back."""
        worse, depth = self._held_against(later, self._alert.since)
        least = self._series.least_changes(later.contrast)[int(self._side > 0), self._row]
        too_small = self._side * (least - later.contrast.expected[self._row])
        is_near = self._distance(later)[self._row] <= np.maximum(depth / 3, too_small / 2)
        if (is_back := (-worse >= self._limit(later)) & is_near).any():
            is_back &= ~self._outside(later) & ~self._others_show(later)
            yield from self._first(Status.CLEAR, later, is_back)

    def deepened(self, later: Judged) -> Bools:
        """The windows of a further fall: one as far again as the first, or by a third."""
        found, (starts, ends, _) = later.contrast.of_rows(self._row), later.windows
        worse, depth = self._held_against(later, self._start)
        first_fall = depth / self._family.unit(found.expected, found.level.sums)
        unit = self._family.unit(found.expected + self._side * depth, found.level.sums)
        sure = (self._distance(later)[self._row] - depth) / unit * (1 - tuning.MARGIN / worse)
        is_deeper = sure >= np.clip(first_fall, self._statistic.min_change, 1 / 3)
        is_known = starts - self._start >= np.maximum(ends - starts, HOUR)
        again: Bools = is_deeper & (worse > self._limit(later)) & is_known
        return again & self._is_untold(later) & self._outside(later) if again.any() else again

    def grown(self, later: Judged) -> Bools:
        """The windows in which a ticket's fall has become large enough for a page."""
        is_large = sure_change(self._family, later)[self._row] <= -self._statistic.large
        has_stepped_down = self._statistic.steps_down and bool(self._alert.follows)
        grown: Bools = is_large & self._is_untold(later) & (not has_stepped_down)
        return grown

    def faded(self, ends: Floats) -> Iterator[Outlook]:
        """Whether what has come by these times has undone the evidence for the alert.

        A change that was barely beyond the limit can never be as surely unlike what follows it.
        """
        alert, row, start, length = self._alert, self._row, self._start, self._alert.evidence.window
        # What follows a further fall says more of this one than that fall does.
        rest_from = max(
            [start, *(end - self._series.lag for _, end in self._on_top if end < math.inf)]
        )
        # Decisions that were deleted have undone nothing.
        resumed = max([rest_from, *(min(end, time) for end, time in self._deletions())])
        # What had stood for days before a further fall is not undone by one lucky day after it.
        stood = min(min(self._on_top)[0] - start, WEEK) if rest_from > start else 0
        wait = max(min(tuning.WINDOWS_TO_FADE * length, tuning.NEARLY_A_DAY), stood)
        ends = ends[ends >= resumed + wait]
        if not len(ends):
            return
        whole, rest = self._since(alert.since, ends), self._since(rest_from, ends)
        whole_is_weak = self._is_weak(whole) & (self._score(rest) < tuning.MARGIN)
        rest_is_weak = self._is_weak(rest) & (ends - resumed >= max(length, tuning.NEARLY_A_DAY))
        at_first = self._first_distance()
        distance, is_old = self._distance(rest)[row], ends - start >= tuning.STEPS_DOWN_AFTER
        has_halved = 2 * distance <= at_first
        accepted = self._series.rows.accepted_level
        if (alert.severity == "page" or alert.follows) and accepted.size[row] > 0:
            # After weeks that were luckily good, the accepted level itself looks like a fall.
            luck = self._side * (rest.contrast.level.value - accepted.value)[row]
            has_halved |= (2 * (distance + luck) <= at_first) & is_old
        if (is_back := (whole_is_weak | rest_is_weak) & has_halved).any():
            yield from self._first(Status.CLEAR, rest, is_back & ~self._others_show(rest))
        if alert.severity == "page":
            yield from self._first(Status.LINGERS, rest, rest_is_weak & is_old)

    def voided(self, looks: Floats) -> Iterator[Outlook]:
        """Judges the alert again in the week after a deletion, or after its reference changed."""
        situation = self._series.situation
        changes = [(time, Status.VOID) for _, time in self._deletions()]
        if not self._alert.is_against(self._statistic.reference(self._key, situation.references)):
            changes.append((situation.state.progress.settings_since, Status.UNWATCHED))
        for time, status in changes:
            look = looks[(looks >= time) & (looks < time + WEEK)][:1]
            if len(look) and self._alert.start <= time:
                left = self._since(self._alert.since, look - self._series.lag)
                yield from self._first(status, left, ~(self._score(left) > tuning.MARGIN))

    def accepted(self, looks: Floats) -> Iterator[Outlook]:
        """A person has just accepted an earlier period. It may have been at this level too."""
        situation = self._series.situation
        for _, end, time, _ in situation.state.acceptances[-1:]:
            look = looks[(looks >= time) & (looks <= time + max(situation.schedule.step, HOUR))][:1]
            if end and len(look) and self._alert.start <= time:
                since = self._since(max(self._alert.since, end), look - self._series.lag)
                if self._is_weak(since)[0]:
                    yield Outlook(self._alert.id, time, Status.ACCEPTED)

    def _first_distance(self) -> float:
        """How far out it was when it was raised. Its minutes may be an hour's bucket by now."""
        for since in (self._alert.since, self._alert.since // HOUR * HOUR):
            distance = self._distance(self._since(since, np.array([self._start])))[self._row, 0]
            if np.isfinite(distance):
                return float(distance)
        return math.inf if self._deletions() else 0

    def _deletions(self) -> list[tuple[float, float]]:
        """For each deletion among the alert's evidence, where its period ends and when it was."""
        alert, deletions = self._alert, self._series.situation.state.deletions
        return [
            (end, time)
            for start, end, time in deletions
            if start < alert.start and alert.since < end
        ]

    def _held_against(self, later: Judged, since: float) -> tuple[Floats, Floats]:
        """How much worse than the fault before it each window scores, and how far out that is."""
        (starts, ends, _), row = later.windows, self._row
        first, until = np.array([since]), starts
        # A further fall is no part of it, or the end of that one would pass for its own.
        if self._on_top:
            times = self._series.buckets[self._statistic].times
            first = np.array([_bucket_of(since, times)])
            further = _bucket_of(max(min(self._on_top)[0], self._start), times)
            until = np.minimum(starts, np.max([further, *(times[times >= first][:1] + 1)]))
        sums = self._series.sums_at(starts, ends, first, until).everything
        fault = Level.of(self._family, sums.between(first, until)[:, row])
        found = Contrast.of(self._family, sums.between(starts, ends)[:, row], fault)
        depth = self._side * (found.expected - later.contrast.expected[row])
        return self._side * found.scores / later.spread[row], depth

    def _others_show(self, judged: Judged) -> Bools:
        """Whether the other groups still show most of the reference's loss.

        The group in which it was first seen may have fallen too, which is no recovery.
        """
        if self._alert.group == self._key.group:
            return np.zeros(len(judged.windows.ends), bool)
        others = [
            row
            for row, (statistic, _, alerts, *_) in enumerate(self._series.rows.all)
            if statistic is self._statistic and self._alert in alerts and row != self._row
        ]

        def of_others(judged: Judged) -> Floats:
            distances = self._distance(judged)[others]
            sizes = judged.contrast.size[others] * np.isfinite(distances)
            mean: Floats = np.nansum(sizes * distances, 0) / sizes.sum(0)
            return mean

        first = self._since(self._alert.since, np.array([self._start]))
        showed_it = 2 * of_others(first) > self._distance(first)[self._row]
        show_it: Bools = showed_it & (2 * of_others(judged) > of_others(first))
        return show_it

    def _since(self, start: float, ends: Floats) -> Judged:
        rungs = self._series.nearest_rungs(self._row, ends - start)
        return self._series.judge(Windows(np.full(len(ends), start), ends, rungs))

    def _distance(self, judged: Judged) -> Floats:
        """For every row, how far out each window is."""
        return self._side * (self._family.value(judged.contrast.sums) - judged.contrast.expected)

    def _score(self, judged: Judged) -> Floats:
        """Also where the window has too few decisions to raise an alert."""
        score: Floats = self._side * judged.contrast.scores[self._row] / judged.spread[self._row]
        return score

    def _limit(self, judged: Judged) -> Floats:
        limit: Floats = self._series.limits(judged)[:, self._row].min(0)
        return limit

    def _is_weak(self, judged: Judged) -> Bools:
        limit = self._series.limits(judged)[int(self._side > 0), self._row]
        is_weak: Bools = self._score(judged) < tuning.REVIEW * limit
        return is_weak

    def _is_untold(self, judged: Judged) -> Bools:
        is_untold: Bools = judged.windows.clear_of([self._further])[0]
        return is_untold

    def _outside(self, judged: Judged) -> Bools:
        outside: Bools = self._series.outside(judged)[self._row] & (self._score(judged) > 0)
        return outside

    def _first(self, status: Status, judged: Judged, holds: Bools) -> Iterator[Outlook]:
        for end in judged.windows.ends[holds][:1].tolist():
            yield Outlook(self._alert.id, end + self._series.lag, status)


def _bucket_of(time: float, starts: Times) -> float:
    """The start of the bucket that holds this time, which may be an hour's by now."""
    hour = time // HOUR * HOUR
    within = starts[(starts >= hour) & (starts < hour + HOUR)]
    return hour if within.tolist() == [hour] else time
