"""Made-up models of many groups: their settings, their stored past and their live decisions."""

import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pyarrow as pa

from monitor.config.durations import DAY, HOUR, MINUTE
from monitor.counting.counts import SCHEMA, Facet, as_stored
from monitor.counting.decisions import SUMS
from monitor.signals import stored
from monitor.signals.evaluator import Evaluator
from monitor.store.store import Store
from monitor.store.writer import Writer

GROUPS, PER_HOUR = 20, 300
PLAIN = {
    "fields": {"time": "ts"},
    "outcome": {"field": "approved", "favorable": [1]},
    "attributes": ["group"],
}
FULL = PLAIN | {
    "fields": {"time": "ts", "score": "score"},
    "truth": {"field": "paid", "favorable": [1]},
    "review": {"verdict": {"field": "verdict", "favorable": [1]}, "rating": "rating"},
}
BINARY = {"0": (0.5, 0.2), "1": (0.5, 0.8)}
LEVELS = {
    Facet.TOTAL: {"": (1, 0.5)},
    Facet.SCORE: {f"{edge / 100:g}": (1 / 50, edge >= 50) for edge in range(25, 75)},
    Facet.TRUTH: BINARY,
    Facet.TRUTH_DUE: BINARY,
    Facet.REVIEW: BINARY,
    Facet.RATING: {
        f"{name} unknown": (share, 0)
        for name, share in zip(SUMS, (1, 0.5, 0.5, 0.27, 1.77, 0.27, 3.4), strict=True)
    },
}
"""Each level's share of a group's decisions, and its favourable rate."""


def stored_counts(facet, now, rng, days=365, groups=GROUPS, per_hour=PER_HOUR):
    """In the buckets that the store would have by now."""
    minutes = np.arange(now - days * DAY, now, MINUTE) // MINUTE * MINUTE
    times, lengths = np.unique(as_stored(now)(minutes, "UTC", facet), return_counts=True)
    shares, rates = np.array(list(LEVELS[facet].values()), float).T
    expected = lengths[:, None, None] * MINUTE / HOUR * per_hour * np.ones((groups, 1))
    n = rng.poisson(expected) * shares if facet is Facet.RATING else rng.poisson(expected * shares)
    at, group, level = cells = np.nonzero(n)
    names = (
        pa.array([f"g{number}" for number in range(groups)]).take(group),
        pa.array(list(LEVELS[facet])).take(level),
    )
    counts = n[cells].astype(float), rng.binomial(n[cells].astype(int), rates[level]).astype(float)
    score = (level + 25) / 100 * (facet is Facet.SCORE)
    moments = counts[0] * score, counts[0] * score**2
    columns = [times[at], pa.repeat("group", len(at)), *names, *counts, *moments]
    return pa.table(columns, schema=SCHEMA)


def models_like(model, count):
    return [model | {"name": f"m{number}", "match": {"model": number}} for number in range(count)]


def fill(settings, facets, now=None, **sizes):
    """Stores a past for each model, and returns its end."""
    now, rng = now or int(time.time()), np.random.default_rng()
    counts = {facet: stored_counts(facet, now, rng, **sizes) for facet in facets}
    with closing(Store(settings.store)) as store:
        writer = Writer(store, settings)
        for model in settings.models:
            writer.add({(model.name, facet): table for facet, table in counts.items()}, now)
    return now


def judge_history(store, settings, until):
    """All models have the same past, so one is judged, and the others get copies of its state."""
    first, *others = settings.models
    Evaluator(settings.model_copy(update={"models": (first,)}), store).evaluate(until)
    state = stored.load(store, first).state
    for model in others:
        alerts = tuple(
            replace(
                alert,
                id=alert.id + model.name,
                part_of=alert.part_of and alert.part_of + model.name,
                model=model.name,
            )
            for alert in state.alerts
        )
        baseline = replace(state.baseline, settings_hash=model.settings_hash)
        copy = replace(state, alerts=alerts, baseline=baseline)
        stored.save(store, stored.load(store, model), copy)


def undated(size, models, groups=GROUPS, refused=()):
    """JSON Lines like the stored past, for every model in turn. NOW stands for their time."""
    kinds = np.random.default_rng().integers([groups, 50, 2, 5, 3], size=(size, 5)).tolist()
    return "\n".join(
        f'{{"model":{row % models},"ts":NOW,"group":"g{group}",'
        f'"score":0.{25 + score},"approved":{(yes := score // 25 * (group not in refused))},'
        f'"paid":{yes ^ (not rare)},"verdict":{yes ^ (not rare)},'
        f'"rating":{(25 + score) / 100 + 1.5 * (2 * sign - 1) * bool(far)}}}'
        for row, (group, score, sign, rare, far) in enumerate(kinds)
    ).encode()


def dated(lines, now):
    return lines.replace(b"NOW", str(now).encode())
