"""A life's decisions, and plain arithmetic on how far its faults stand out from the noise."""

import math
from itertools import product

import numpy as np
import pandas as pd

from monitor.config.durations import DAY, HOUR, MINUTE, WEEK
from tests.simulator.lives import KINDS, REFERENCES

CLEAR = 10
"""Standard errors. The product's limits lie between 3.5 and 7."""
LUCKY = 2
"""Standard errors from the truth, past which chance may have raised an alert."""
PRICE, DEVIATION = 12, 2
"""A price is a deviation over or under its mean, so that a few rows stand for all decisions."""


class Truth:
    """Its arrays are shaped (slot of time, group, region, version)."""

    def __init__(self, life):
        self.life, self.rng = life, np.random.default_rng(life.seed)
        # The product keeps older counts by the hour too.
        fine = max(life.start - 2 * DAY, life.first)
        self.times = np.r_[life.first : fine : HOUR, fine : life.end : life.grain].astype(int)
        self.widths = np.where(self.times < fine, HOUR, life.grain)
        self.regions = {"south": 0.6, "north": 0.4} if life.regions else {"south": 1}
        self.canaries = [fault for fault in life.faults if fault.share]
        self._decide()
        self.log = self._delivered(self._rows())

    def _rhythm(self):
        hours, weekdays = self.times % DAY / HOUR, (self.times // DAY + 3) % 7
        return {
            "round the clock": 1 - 0.5 * np.cos(2 * np.pi * hours / 24),
            "office hours": 3.0 * ((hours >= 9) & (hours < 17) & (weekdays < 5)),
            "nightly": 24.0 * ((hours >= 2) & (hours < 3)),
        }[self.life.rhythm]

    def _versions(self):
        runs = [(f.start, f.takes_over, f.end, f.share) for f in self.canaries]
        runs += [(*self.life.release, math.inf, 0.2)] if self.life.release else []
        shares = np.zeros((len(self.times), 1 + len(runs)))
        for version, (start, takes_over, end, share) in enumerate(runs, 1):
            shares[self.slots(start, end), version] = share
            shares[self.slots(takes_over, end), version] = 1
        shares[:, 0] = 1 - shares.sum(1)
        return shares

    def _decide(self):
        life, rng = self.life, self.rng
        shares, rates = np.array([*life.groups.values()]).T
        volumes = self._rhythm() * self.widths * life.per_day / DAY
        regions = [*self.regions.values()]
        self.due = np.einsum("t,g,r,tv->tgrv", volumes, shares, regions, self._versions())
        rate = rates[:, None, None] + 0 * self.due
        true = {"volume": self.due.copy(), "rate": rate, "price": 0 * rate + PRICE}
        true["step"] = 0.7 * (1 - rate) * life.steps
        for fault in life.faults:
            hit = self.slots(fault.start, fault.end), *self.cells(fault.group, self.version(fault))
            if fault.moves == "price":
                true["price"][hit] += fault.size * DEVIATION
            else:
                true[fault.moves][hit] *= 1 - fault.size
            if fault.moves == "rate" and not fault.group:  # or DI would move at the step below
                true["step"][hit] *= 1 - fault.size
        self.n = rng.poisson(true["volume"])
        approved = rng.binomial(self.n, rate)
        referred = rng.binomial(self.n - approved, true["step"] / (1 - rate))
        outcomes = np.stack([self.n - approved - referred, referred, approved], -1)
        dear = rng.binomial(outcomes, 0.5 * life.measure)
        self._counts, self._prices = np.stack([outcomes - dear, dear], -1), true["price"]
        paid = self.n * (true["price"] - DEVIATION) + 2 * DEVIATION * dear.sum(-1)
        self.seen = {"volume": self.n, "rate": approved, "step": approved + referred, "price": paid}
        true["step"] += rate
        self.true = {name: true[name] * (1 if name == "volume" else self.n) for name in true}

    def _rows(self):
        cells = self._counts.nonzero()
        n = self._counts[cells]
        if n.sum() < 50_000:  # one by one; a busier model decides in a batch for each slot
            cells, n = [axis.repeat(n) for axis in cells], np.ones(n.sum(), int)
            within = self.rng.integers(self.widths[cells[0]])
        else:
            within = self.widths[cells[0]] // 2
        slot, group, region, version, outcome, dear = cells
        names = pd.Categorical.from_codes
        rows = {
            "ts": self.times[slot] + within,
            "group": names(group, [*self.life.groups]),
            "decision": names(outcome, ["decline", "refer", "approve"]),
            "n": n,
        }
        if self.life.regions:
            rows["region"] = names(region, [*self.regions])
        if self.n.shape[3] > 1:
            rows["version"] = names(version, ["v0", "v1", "v2"])
        if self.life.measure:
            rows["price"] = self._prices[slot, group, region, version] + DEVIATION * (2 * dear - 1)
        return pd.DataFrame(rows)

    def _delivered(self, log):
        life = self.life
        log["arrives"] = log.ts
        if life.delivery == "batches":
            log["arrives"] += life.delay - log.ts % life.delay - 1
        elif life.delivery == "late":
            log["arrives"] += life.delay
        elif life.delivery == "stragglers":
            log = self._shifted(log, 0.1 * (log.ts >= life.start), life.delay)
        if life.wrong_clock:
            start, end, ahead = life.wrong_clock
            log = self._shifted(log, 0.5 * (log.ts - ahead).between(start, end), -ahead)
        log["arrives"] = log.arrives.where(log.ts >= life.start, log.ts)
        return log.sort_values("arrives", kind="stable", ignore_index=True)

    def _shifted(self, log, chances, by):
        """Rows are split, since whole rows that went astray would be a real change of the mix."""
        moved = self.rng.binomial(log.n, chances)
        log = pd.concat([log.assign(n=log.n - moved), log.assign(n=moved, arrives=log.ts + by)])
        return log[log.n > 0].reset_index(drop=True)

    def delete(self, start, end):
        for array in (self.due, *self.seen.values(), *self.true.values()):
            array[self.slots(start, end)] = 0

    def slots(self, start, end):
        return slice(*self.times.searchsorted([start, end]))

    def version(self, fault):
        return self.canaries.index(fault) + 1 if fault.share else None

    def cells(self, group, version=None):
        def only(names):
            return slice(at := names.index(group), at + 1) if group in names else slice(None)

        versions = slice(None) if version is None else slice(version, version + 1)
        return only([*self.life.groups]), only([*self.regions]), versions

    def sum(self, array, period, group=None, version=None):
        return float(array[self.slots(*period), *self.cells(group, version)].sum())

    def mean(self, moves, period, group=None, version=None):
        """With a variance that is never too small: a rate's is that of a coin."""
        n = self.sum(self.due if moves == "volume" else self.n, period, group, version)
        if n < 100:
            return 0, math.inf
        variance = {"price": DEVIATION**2, "volume": 2}.get(moves, 0.25)
        mean = self.sum(self.seen[moves], period, group, version) / n
        return -mean if moves == "price" else mean, variance / n

    def figure(self, fault, period, version=None):
        """What the fault lowers, and its variance."""
        mean, variance = self.mean(fault.moves, period, fault.group, version)
        if fault.moves == "volume" or not fault.group:
            return mean, variance
        other = "a" if fault.group == "r" else REFERENCES[fault.attribute]
        others, their_variance = self.mean(fault.moves, period, other, version)
        return mean - others, variance + their_variance

    def harm(self, fault, start, end):
        """In standard errors, within a week. It is 0 if too little history shows the usual."""
        life, end = self.life, min(end, fault.end)
        start = max(start, fault.start, end - WEEK)
        if fault.share:
            period = start, min(end, fault.takes_over)
            new = self.figure(fault, period, self.version(fault))
            return apart(self.figure(fault, period, 0), new)
        for other in life.faults:  # its own harm counts, and not another's to the same figure
            if other.start > fault.start and (other.shifts(fault) or other.deepens is fault):
                end = min(end, other.start)
            elif other.shifts(fault):
                start = max(start, other.end)
        healthy = min(other.start for other in life.faults)
        usual = max(life.first, healthy - 4 * WEEK), healthy
        if fault.deepens:
            usual = max(fault.deepens.start, fault.start - 4 * WEEK), fault.start
        known = max(healthy, usual[1] * (healthy == life.first)) - life.first
        if known < KINDS[fault.kind].weeks * WEEK:
            return 0
        if fault.moves == "volume":  # a pause may begin early and end late
            least = 3 * HOUR if fault.kind == "lower_volume" else 30 * MINUTE  # it goes by the hour
            edge = min(4 * HOUR, max((end - start) / 4, least))
            start, end = start + edge, end - edge
        return apart(self.figure(fault, usual), self.figure(fault, (start, end)))

    def mending(self, fault, end):
        """How surely the figure has come back, in standard errors."""
        since = max(fault.end, end - WEEK), end
        if fault.share:  # versions are compared by the hour
            return math.sqrt(self.sum(self.n, (since[0] + HOUR, end)) * fault.share / 2)
        harmed = max(fault.start, fault.end - WEEK), fault.end
        return apart(self.figure(fault, since), self.figure(fault, harmed))

    def under(self, floor, fault, period):
        """How far the DI of the fault's group is under a floor, in standard errors."""
        rate, variance = self.mean("rate", period, REFERENCES[fault.attribute])
        return apart((floor * rate, variance), self.mean("rate", period, fault.group))

    def is_lucky(self, moves, group, period):
        """Whether chance took the group, or one that it is held against, far from its level."""
        groups = (
            [*self.life.groups] if group == "r" else [group, "south" if group == "north" else "r"]
        )
        for name, one in product(
            ["rate", "step"] if moves in ("rate", "step") else [moves], groups
        ):
            seen, true = (self.sum(sums[name], period, one) for sums in (self.seen, self.true))
            n = max(self.sum(self.n, period, one), 1)
            variance = {"price": n * DEVIATION**2, "volume": true}.get(name, true * (1 - true / n))
            if (seen - true) ** 2 > LUCKY**2 * variance:
                return True
        return False


def apart(higher, lower):
    return (higher[0] - lower[0]) / math.sqrt(higher[1] + lower[1])
