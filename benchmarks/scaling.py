"""An evaluation of all signals, at ten times the models, groups, decisions and history."""

import time
import tracemalloc
from contextlib import closing
from dataclasses import replace

import numpy as np

from benchmarks.fleet import FULL, LEVELS, dated, fill, judge_history, models_like, undated
from monitor.config.durations import HOUR, MINUTE
from monitor.config.load import validate
from monitor.config.records import Kind
from monitor.config.settings import Format, Settings
from monitor.daemon.ingest import Ingest
from monitor.export.metrics import render_report
from monitor.export.status import Health
from monitor.signals.evaluator import Evaluator
from monitor.sources.formats import decoder_for
from monitor.store.store import Store

USUAL = {"models": 3, "groups": 20, "per_hour": 300, "days": 70}
EVERY = 15


def row(folder, models, groups, per_hour, days):
    url = f"sqlite:///{folder}/{models}-{groups}-{per_hour}-{days}.db"
    settings = validate(Settings, {"store": url, "models": models_like(FULL, models)})
    now = int(time.time()) // HOUR * HOUR - 2 * MINUTE  # so that an hour begins while it is timed
    fill(settings, LEVELS, now, days=days, groups=groups, per_hour=per_hour)
    with closing(Store(url)) as store:
        judge_history(store, settings, now)
        start = time.process_time()
        Evaluator(settings, store).evaluate(now)
        restart = time.process_time() - start
        tracemalloc.start()
        evaluator = Evaluator(settings, store)
        evaluator.evaluate(now)
        held = tracemalloc.get_traced_memory()[0] / 1e6
        tracemalloc.stop()

        later = now
        ingest, seconds = Ingest(settings, store, Health(now, EVERY), lambda: later), []
        decoder = decoder_for(Format(), ingest.fields[Kind.DECISIONS])
        for later in range(now + EVERY, now + 21 * EVERY, EVERY):
            lines = undated(models * groups * per_hour * EVERY // 3600, models, groups)
            batch = decoder.decode(dated(lines, later - 1).splitlines(), None)
            ingest.write(replace(batch, arrived=np.full(batch.size, float(later))))
            start = time.process_time()
            render_report(evaluator.evaluate(later), (), settings)
            seconds.append(time.process_time() - start)
    return (
        f"{models} models, {groups} groups, {per_hour:,} an hour in each, {days} days",
        f"{np.median(seconds) * 1e3:.0f} CPU ms, at most {max(seconds) * 1e3:.0f}",
        f"after a restart {restart:.2f} CPU s; {held:.1f} MB held",
    )


def rows(folder, size):
    yield row(folder, **USUAL)
    for name, usual in USUAL.items():
        yield row(folder, **USUAL | {name: 10 * usual})
