"""Made-up traffic as tables of counts, and the means to run the product on it."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from monitor.backtest.replay import replay
from monitor.config.durations import HOUR
from monitor.config.load import validate
from monitor.config.settings import Settings
from monitor.counting.counter import Counter
from monitor.counting.counts import as_stored
from monitor.counting.totals import Totals, count_all
from monitor.sources.tables import read_frame
from monitor.store.writer import Writer

MONDAY = 1_704_067_200
MODEL = {
    "name": "loans",
    "fields": {"time": "ts", "count": "n"},
    "outcome": {"field": "approved", "favorable": [1]},
    "attributes": [{"field": "group", "reference": "r"}],
}


def settings_of(store=None, every="1h", **model):
    values = {"models": [MODEL | model], "evaluate_every": every, "listen": "127.0.0.1:0"}
    return validate(Settings, values | ({"store": store} if store else {}))


@dataclass
class Traffic:
    """Each group has its decisions an hour and its favourable rate. `change` scales them."""

    hours: float
    groups: dict = field(
        default_factory=lambda: {"r": (300, 0.5), "a": (150, 0.47), "b": (60, 0.5)}
    )
    start: float = MONDAY
    step: int = HOUR
    seed: int = 1

    def __post_init__(self):
        self.times = self.start + np.arange(0, self.hours * HOUR, self.step)
        volumes, rates = np.array(list(self.groups.values()), float).T
        rhythm = 1 - 0.5 * np.cos(2 * np.pi * self.times / 86_400)
        self.volume = np.outer(rhythm, volumes) * self.step / HOUR
        self.rate = np.tile(rates, (len(self.times), 1))

    def change(self, group, since, until=np.inf, volume=1, rate=1):
        """Times are hours from the start; no group means all."""
        hours = (self.times - self.start) / HOUR
        hit = np.outer(
            (hours >= since) & (hours < until), [group in (None, g) for g in self.groups]
        )
        self.volume[hit] *= volume
        self.rate[hit] *= rate
        return self

    def frame(self, exact_from=np.inf):
        """From that hour on, counts are those expected, with no noise."""
        rng = np.random.default_rng(self.seed)
        n = rng.poisson(self.volume)
        favorable = rng.binomial(n, np.minimum(self.rate, 1))
        exact = self.times >= self.start + exact_from * HOUR
        n[exact], favorable[exact] = self.volume[exact], (self.volume * self.rate)[exact]
        counts = np.stack([n - favorable, favorable], axis=-1)
        time, group, approved = np.nonzero(counts)
        return pd.DataFrame(
            {
                "ts": self.times[time],
                "group": np.array(list(self.groups))[group],
                "approved": approved,
                "n": counts[time, group, approved],
            }
        )


def alerts_of(frame, settings=None, only=None):
    settings = settings or settings_of()
    counter = Counter(settings.models)
    tally = count_all(read_frame(frame, counter.fields), counter)
    (model,), (first, last) = settings.models, tally.spans["loans"]
    counts = {facet: table for (_, facet), table in tally.counts.items()}
    return replay(model, counts, settings.evaluate_every, first, last, only).alerts


def load(store, settings, frame, now):
    """Stores the decisions as `fairmon backfill` would at the time `now`."""
    counter = Counter(settings.models)
    totals = Totals(counter, as_stored(now))
    for batch in read_frame(frame, counter.fields):
        totals.add(counter.read(batch, now))
    Writer(store, settings).add(totals.counts(), now)


def stored(store, model):
    """(n, favourable) by attribute and group."""
    from monitor.counting.breakdown import Breakdown
    from monitor.counting.counts import Facet

    counts = store.read(model, Facet.TOTAL)
    return {
        (grouping.name, group): (rate.n, rate.favorable)
        for grouping in model.groupings
        for group, rate in Breakdown.of(counts, grouping.name).totals.items()
        if rate.n
    }


def hour_of(time, start=MONDAY):
    return None if time is None else (time - start) / HOUR
