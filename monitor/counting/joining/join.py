"""Joins one model's decisions with their groups, reviews and outcomes, in whatever order.

The counts are always those of all that is known of each id so far. So a decision counts at once,
under UNKNOWN if need be, and groups that come later take it out of there. An id is forgotten as
soon as nothing more can come for it.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from monitor.config.durations import WEEK
from monitor.config.joins import Kind
from monitor.config.model import Model
from monitor.counting.counts import UNKNOWN
from monitor.counting.decisions import Decisions
from monitor.counting.entries import EntryBuilder
from monitor.counting.facts import IS_FAVORABLE, JOINED_FACETS, TIME, FactNames, Facts
from monitor.counting.ids import NO_ID, Hashes
from monitor.counting.joining.status import BIT, DECISION
from monitor.counting.joining.waiting import Parts, Waiting
from monitor.counting.parsing.values import Categories
from monitor.counting.reasons import DUPLICATE
from monitor.counting.screening import Screened, TimeLimits
from monitor.stats.arrays import Bools

_GROUPS = BIT[Kind.GROUPS]


class Joiner:
    def __init__(
        self, model: Model, names: FactNames, entries: EntryBuilder, waiting: Waiting
    ) -> None:
        self._bits = [BIT[kind] for kind in model.joins.by_kind]
        self._complete = DECISION + sum(self._bits)
        self._names = names
        self._entries = entries
        self._waiting = waiting

    def take(
        self, screen: Screened, live: Bools, hashes: Hashes, facts: Facts, limits: TimeLimits
    ) -> list[Decisions]:
        """Joins the `live` records with what waits for them, and lets the incomplete ones wait.

        Only decisions may share a hash. The last of them is the one that waits. For a batch of
        decisions, the first entry is those decisions.
        """
        kind, rows = screen.columns.batch.kind, screen.rows[live]
        if kind is Kind.DECISIONS:
            hashes = np.where(pd.Index(hashes).duplicated(keep="last"), NO_ID, hashes)
        had, before, repeated = self._claim(kind, hashes, facts)
        if repeated.any():
            screen.reject(DUPLICATE, np.isin(screen.rows, rows[repeated]))
        fresh = ~repeated
        had, hashes, rows = had[fresh], hashes[fresh], rows[fresh]
        before, facts = before.filter(fresh), facts.filter(fresh)

        parts = had | np.uint8(BIT[kind])
        decided = parts & DECISION != 0
        after = before | facts
        if kind is Kind.DECISIONS:
            for bit in self._bits:
                self._waiting.note("matched", bit, int(np.count_nonzero(had & bit)))
            if _GROUPS in self._bits:
                after |= self._filled_in(facts, before, decided)
                known = [~facts.categories(name).equals(UNKNOWN) for name in self._names.joinable]
                parts[np.all(known, axis=0)] |= _GROUPS
        else:
            self._waiting.note("matched", BIT[kind], int(np.count_nonzero(decided)))
            if kind is Kind.GROUPS:
                after |= self._filled_in(before, facts, decided)
        self._hold(parts, hashes, after, limits.now)

        if kind is not Kind.DECISIONS and not decided.any():
            return []
        facets = JOINED_FACETS.get(kind, self._names.live_facets)
        entries = self._entries.build(after.filter(decided), rows[decided], facets)
        if kind is Kind.GROUPS:
            as_counted = self._entries.build(before.filter(decided), rows[decided], facets)
            entries += map(_undone, as_counted)
        if kind is not Kind.DECISIONS and np.isfinite(limits.retained_since):
            entries = [entry.take(entry.time >= limits.retained_since) for entry in entries]
        return entries

    def _claim(self, kind: Kind, hashes: Hashes, facts: Facts) -> tuple[Parts, Facts, Bools]:
        """Takes out what waits under these ids: its parts and its facts. Also marks the repeats.

        A record is a repeat if its like is waiting already, and that one stays.
        """
        found = self._waiting.find(hashes)
        had = found.parts
        before = Facts.from_arrow(found.table, len(hashes), self._names.all)
        repeated = had & BIT[kind] != 0
        if kind is Kind.DECISIONS and repeated.any():
            # Another decision under the id of one that waits takes its place.
            replaces = repeated & ~_is_same(before, facts)
            for bits, number in enumerate(np.bincount(had[replaces]).tolist()):
                self._waiting.note("expired", bits, number)
            had = had * ~replaces
            before = before.where(~replaces)
            repeated = repeated & ~replaces
        self._waiting.remove(found, ~repeated)
        return had, before, repeated

    def _filled_in(self, inline: Facts, joined: Facts, decided: Bools) -> Facts:
        """The decision's own groups and strata, and the joined ones where it has none."""
        filled = Facts(inline.size)
        for name in self._names.joinable:
            first, second = inline.categories(name), joined.categories(name)
            use = ~decided | (first.equals(UNKNOWN) & (second.codes >= 0))
            labels = list(dict.fromkeys([*first.labels, *second.labels]))
            codes = np.where(use, second.under(labels).codes, first.codes)
            filled.columns[name] = Categories(codes, labels)
            for share in self._names.shares.get(name, ()):
                filled.columns[share] = np.where(use, joined.numbers(share), inline.numbers(share))
        return filled

    def _hold(self, parts: Parts, hashes: Hashes, facts: Facts, now: float) -> None:
        """Lets each id that still lacks a part wait, with the facts that will be needed."""
        for bits in np.flatnonzero(np.bincount(parts)).tolist():
            missing = self._complete & ~bits
            if not missing:
                continue
            chosen = parts == bits
            nameless = chosen & (hashes == NO_ID)
            self._waiting.note("expired", bits, int(np.count_nonzero(nameless)))
            chosen &= ~nameless
            needed = self._names.all if missing & (DECISION | _GROUPS) else self._names.lasting
            self._waiting.add(bits, hashes[chosen], facts.filter(chosen).to_arrow(needed), now)


def keep_of(model: Model, parts: int) -> float:
    """A decision waits as long as anything that it lacks; other records, for their decision."""
    relevant = ~parts if parts & DECISION else parts
    kinds = (kind for kind in model.joins.by_kind if BIT[kind] & relevant)
    return max(map(model.keep, kinds), default=WEEK)


def _is_same(waiting: Facts, new: Facts) -> Bools:
    same: Bools = waiting.numbers(TIME) == np.floor(new.numbers(TIME))
    same &= waiting.numbers(IS_FAVORABLE) == new.numbers(IS_FAVORABLE)
    return same


def _undone(decisions: Decisions) -> Decisions:
    weight = np.ones(len(decisions.rows)) if decisions.weight is None else decisions.weight
    return replace(decisions, weight=-weight)
