"""An evaluation's time and memory at ten times the models, the groups and the history."""

import time
import tracemalloc
from contextlib import closing

import numpy as np

from benchmarks.evaluation import PLAIN, stored_counts
from benchmarks.measuring import median_seconds
from monitor.config.load import validate
from monitor.config.settings import Settings
from monitor.counting.counts import Facet
from monitor.signals.evaluator import Evaluator
from monitor.store.store import Store
from monitor.store.writer import Draft, Writer


def row(folder, models, groups, days):
    settings = validate(Settings, {"models": [PLAIN | {"name": f"m{n}"} for n in range(models)]})
    now = int(time.time())
    own = stored_counts(Facet.TOTAL, now, np.random.default_rng(), days, groups)
    counts = {(model.name, Facet.TOTAL): own for model in settings.models}
    with closing(Store(f"sqlite:///{folder}/{models}-{groups}-{days}.db")) as store:
        Writer(store, settings).commit(lambda: Draft(counts, lambda _: None), now)
        Evaluator(settings, store).evaluate(now)
        tracemalloc.start()
        evaluator = Evaluator(settings, store)
        evaluator.evaluate(now)
        held = tracemalloc.get_traced_memory()[0] / 1e6
        tracemalloc.stop()
        seconds = median_seconds(lambda: evaluator.evaluate(now), 9)
    return (
        f"{models} models, {groups} groups, {days} days",
        f"{seconds * 1e3:.0f} ms, {held:.1f} MB held",
        "",
    )


def rows(folder, size):
    for sizes in ((3, 20, 70), (30, 20, 70), (3, 200, 70), (3, 20, 700)):
        yield row(folder, *sizes)
