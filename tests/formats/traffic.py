"""One set of decisions, settings that read them, and a plain recount to compare with."""

import random
import time
from collections import Counter

from monitor.config.load import validate
from monitor.config.settings import Settings
from monitor.counting.counts import Facet

START = int(time.time()) // 60 * 60 - 1800

RECORD = ("id", "ts", "applicant.gender", "applicant.age", "score", "approved")
CALL = ("event.id", "event.time", "request.gender", "request.age")
CALL += ("response.score", "response.approved")
CAPTURE = ("event.id", "event.time", "request.0", "request.1", "response.0", "response.1")


def decisions(size=120):
    chance = random.Random(7)
    return [
        {
            "id": f"d{number}",
            "ts": START + number // 4 * 20,
            "applicant": {
                "gender": chance.choice(["female", "male", None]),
                "age": chance.choice([0, 24, 25, 70]),
            },
            "score": chance.choice([0.0, 0.3, 0.7, 0.9]),
            "approved": chance.random() < 0.6,
        }
        for number in range(size)
    ]


def settings_for(names, folder=None, **more):
    """Two models: one by a boolean, and one by a threshold that 32 bits cannot hold."""
    id_field, time_field, gender, age, score, approved = names
    outcomes = {
        "flag": {"field": approved, "favorable": [True]},
        "threshold": {"field": score, "threshold": 0.7},
    }
    shared = {
        "fields": {"id": id_field, "time": time_field},
        "attributes": [gender, {"field": age, "bins": [25]}],
    }
    models = [shared | {"name": name, "outcome": outcome} for name, outcome in outcomes.items()]
    if folder:
        more |= {"store": f"sqlite:///{folder}/fairmon.db", "listen": "127.0.0.1:0"}
    return validate(Settings, {"models": models, **more})


def recount(decisions, age_zero="<25"):
    counts = Counter()
    for each in decisions:
        person = each["applicant"]
        band = ">=25" if person["age"] >= 25 else "<25" if person["age"] else age_zero
        for model, favorable in (("flag", each["approved"]), ("threshold", each["score"] >= 0.7)):
            for group in (person["gender"] or "unknown", band):
                counts[model, each["ts"] // 60 * 60, group, "n"] += 1
                counts[model, each["ts"] // 60 * 60, group, "favorable"] += favorable
    return +counts


def _flattened(tables):
    counts = Counter()
    for model, table in tables.items():
        for row in table.to_pylist():
            for column in ("n", "favorable"):
                counts[model, row["time"], row["group"], column] += row[column]
    return Counter({key: count for key, count in counts.items() if count})


def tallied(tally):
    return _flattened({m: t for (m, facet), t in tally.counts.items() if facet is Facet.TOTAL})


def stored(store, settings):
    return _flattened({model.name: store.read(model, Facet.TOTAL) for model in settings.models})


def unzip(messages):
    return [value for value, _ in messages], [headers for _, headers in messages]


def cells(batch):
    return {field: column.to_pylist() for field, column in batch.columns.items()}
