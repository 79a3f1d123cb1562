"""How many decisions to expect: in all, by the hour of the week, and each group's share of them."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import uniform_filter1d

from monitor.config.durations import DAY, HOUR, MINUTE, WEEK
from monitor.counting.counts import Facet
from monitor.signals.gauges.rates import Budget, RateGauge, at_lengths
from monitor.signals.judging.baseline import Arrays, Baseline
from monitor.signals.judging.check import BandCheck
from monitor.signals.judging.gauge import Gauge, Study
from monitor.signals.judging.view import View
from monitor.signals.series.history import Extent
from monitor.signals.series.keys import WHOLE, Keys, totals_of
from monitor.signals.series.timeline import TOTALS, Terms, Timeline
from monitor.signals.series.windows import FINE, Windows, slots_of
from monitor.stats.arrays import Bools, Floats
from monitor.stats.budget import Limits, Spread, limits_for
from monitor.stats.contrasts import Hours
from monitor.stats.deviation import Comparison
from monitor.stats.noise import fit_noise
from monitor.stats.rhythm import SLOTS, Slots, fold, weekly_profile

_SIGNALS = ("sample_size", "no_data")
_UNLIMITED = 1e6
"""A count of arrivals is a rate among this many times more chances."""
_LEVEL_HOURS = 2 * SLOTS
_SURPRISING = 12
"""Chance alone does not leave a stretch empty in which this many decisions were expected."""
_MINUTES_STUDIED = 40 * HOUR
_LATE = 300

DELAYS = Terms(
    Facet.DELAY,
    "delays",
    lambda level: [1, int(level) > _LATE, *np.multiply([1, int(level)], int(level) <= DAY)],
    4,
)
"""Records, the late ones, those that came within a day, and the sum of their delays."""


class Share(RateGauge):
    """A group's part of its attribute's decisions."""

    terms = TOTALS

    def pairs(self, line: Timeline, keys: Keys, fitted: Arrays) -> tuple[Floats, Floats]:
        return line.of_keys(keys)[0], line.of_keys(totals_of(keys))[0]


class GroupVolume(Share):
    name = "group_decisions"
    signals = _SIGNALS
    follows = True
    reach = WEEK
    budget = Budget(0.15, falls=1)
    """Real traffic has bursts that weeks of history do not show, and a fall in volume is large."""

    def fit(self, study: Study) -> Arrays:
        """Moves each share to its latest level, as far as its noise cannot explain that."""
        fitted = super().fit(study)
        x, n = (own * study.usable for own in self.pairs(study.line, study.keys, {}))
        seen = x[-_LEVEL_HOURS:].sum(0) + 1
        expected = (n * fitted["rate"][study.slots])[-_LEVEL_HOURS:].sum(0) + 1
        wander = at_lengths(fitted["wander"], np.array([_LEVEL_HOURS]))[0]
        move, noise = np.log(seen / expected), np.sqrt(fitted["dispersion"] / expected + wander)
        level = np.exp(move - np.clip(move, -noise, noise))
        highest = 1 - (1 - fitted["rate"]) / 2
        return fitted | {"rate": np.minimum(fitted["rate"] * level, highest)}

    def finish(self, check: BandCheck, view: View, baseline: Baseline) -> BandCheck:
        return replace(check, decisions=check.comparison.x, min_sample=0, min_change=0.15)


class ModelVolume(Gauge):
    name = "model_decisions"
    terms = TOTALS
    signals = _SIGNALS
    follows = True
    reach = WEEK

    def lag(self, model: object) -> float:
        return 0

    def subjects(self, keys: Keys, references: object) -> Keys:
        return (WHOLE,)

    def fit(self, study: Study) -> Arrays:
        x, slots = study.line.of_keys([WHOLE])[0], study.slots
        usable = study.usable & ~_outages(x, _profile(x, study.usable.astype(float), slots)[slots])
        x = x * usable
        mean = _profile(x, usable.astype(float), slots)[slots] * usable
        near = [uniform_filter1d(own, _LEVEL_HOURS, axis=0, mode="constant") for own in (x, mean)]
        level = (near[0] * _LEVEL_HOURS + 20) / (near[1] * _LEVEL_HOURS + 20) * usable
        profile = _profile(x, level, slots)
        mean = profile[slots] * level
        noise = fit_noise(Hours(x, mean * _UNLIMITED, mean), None)
        # With few weeks, the profile has taken in much of the noise that it should leave.
        weeks = max(usable.sum() / SLOTS, 0.3)
        inflation = 1 + 1.5 / weeks
        latest = np.flatnonzero(usable)[-_LEVEL_HOURS:]
        profile *= (x[latest].sum() + 1) / (profile[slots[latest]].sum() + 1)
        profile *= _known(slots[usable[:, 0]])
        return {
            "profile": profile,
            "dispersion": noise.dispersion * inflation,
            "wander": noise.wander * inflation + (0.12 / weeks) ** 2,
            "doubt": noise.doubt,
            "pause": np.array([_usual_pause(study, profile)]),
        }

    def check(self, view: View, share: float) -> BandCheck | None:
        """All of the model's decisions against their band, for a share of the budget."""
        if self.name not in view.baselines:
            return None
        look = view.look(self, view.memo.get("delay", lambda: _usual_delay(view)))
        baseline, windows = view.baselines[self.name], look.windows
        pages = view.model.false_pages_per_year * share
        wander, limits = baseline.memo.get(
            (windows.listed, view.every, pages),
            lambda: _noise(baseline.fitted, windows.lengths, view.every, pages),
        )

        def compare() -> Comparison:
            x, mean = look.totals([WHOLE])[0], self.expected(view, windows)
            chances = (mean + x) * _UNLIMITED
            return Comparison(x, chances, mean / chances, baseline.fitted["dispersion"], wander)

        comparison = view.memo.get(self.name, compare)
        return BandCheck(self.name, (WHOLE,), windows, comparison, limits, comparison.x)

    def expected(self, view: View, windows: Windows) -> Floats:
        def work() -> Floats:
            profile = view.baselines[self.name].fitted["profile"]
            edges = np.concatenate([windows.starts, windows.ends[:, None]], axis=1)
            reached = _expected_by(edges, profile, view.model.timezone)
            expected: Floats = (reached[:, -1:] - reached[:, :-1])[..., None]
            return expected

        return view.memo.get((self.name, windows), work)


GROUP_VOLUME, MODEL_VOLUME = GroupVolume(), ModelVolume()


def _noise(fitted: Arrays, lengths: Floats, every: float, pages: float) -> tuple[Floats, Limits]:
    wander, doubt = (at_lengths(fitted[name], lengths / HOUR) for name in ("wander", "doubt"))
    expected = fitted["profile"].mean() * lengths[:, None] / HOUR + 1e-9
    steady = lengths[:, None] >= 2 * fitted["pause"] + 2 * MINUTE
    spread = Spread(fitted["dispersion"] / expected, wander, doubt)
    return wander, limits_for(pages, 1, lengths, every, spread, steady.astype(float))


def _profile(x: Floats, exposure: Floats, slots: Slots) -> Floats:
    return weekly_profile(fold(x * (exposure > 0), slots), fold(exposure, slots), prior=3)


def _outages(x: Floats, mean: Floats) -> Bools:
    """The hours of each empty stretch that the rhythm does not explain."""
    empty = x[:, 0] == 0
    stretch = np.cumsum(~empty)
    missed = np.bincount(stretch, mean[:, 0] * empty)
    lost = empty & (missed[stretch] > max(3 * _SURPRISING, mean.mean() * 6))
    # Decisions start and stop within an hour, so the first and those beside an outage are partial.
    padded = np.r_[True, lost, False]
    spoiled: Bools = padded[:-2] | lost | padded[2:]
    return spoiled[:, None]


def _known(slots: Slots) -> Bools:
    """Weekdays may stand in for each other, but nothing tells whether a Sunday has decisions."""
    seen = np.bincount(slots, minlength=SLOTS).reshape(7, 24) > 0
    seen[:5] = seen[:5].any(0)
    return seen.reshape(SLOTS, 1)


def _expected_by(times: Floats, profile: Floats, timezone: str) -> Floats:
    """The decisions expected up to each time, from some fixed start."""
    hours = np.arange(int(times.min()) // HOUR, int(times.max()) // HOUR + 2) * HOUR
    hourly = profile[slots_of(hours, timezone), 0]
    reached: Floats = np.interp(times, hours, np.cumsum(hourly) - hourly)
    return reached


def _usual_pause(study: Study, profile: Floats) -> float:
    """The longest silence that recurs though the rhythm does not explain it, as with batches."""

    def pauses(times: np.ndarray, step: int) -> list[float]:
        if len(times) < 2:
            return []
        edges = np.stack([times[:-1] + step, times[1:]]).astype(float)
        missed = np.diff(_expected_by(edges, profile, study.model.timezone), axis=0)[0]
        return sorted(np.diff(edges, axis=0)[0][missed > _SURPRISING].tolist(), reverse=True)

    hours = study.line.times[(study.line.of_keys([WHOLE])[0] > 0)[:, 0]]
    longest = [0.0, *pauses(hours, HOUR)[2:3]]
    if study.every < HOUR:
        now = study.now // MINUTE * MINUTE
        recent = study.history.counts(Facet.TOTAL, now - _MINUTES_STUDIED, now)
        minutes = np.unique(recent["time"].to_numpy())
        longest += pauses(minutes, MINUTE)[1:2] if len(minutes) >= 10 else [HOUR]
    return max(longest)


def _usual_delay(view: View) -> float:
    """How long records normally take to come, with a margin: till then none is missing."""
    end = float(view.times[0])
    extent = Extent((end - DAY) // HOUR * HOUR, (end - FINE) // HOUR * HOUR, end)
    line = view.history.recent(DELAYS, extent).between(extent.start, end)
    _, _, records, total = line.of_keys([WHOLE])[..., 0]
    if not records.any():
        return 0
    means = total[records > 0] / records[records > 0]
    return 3 * float(np.sort(means)[(len(means) - 1) // 4]) // 30 * 30
