"""One fault of each kind, for the tests of what people are shown."""

import numpy as np

from tests.cases.logs import during, fallen, some


def with_fault(log, kind, onset, victim="a", canaries=("v2",), refusals=("referred",)):
    """Adds the columns that the kinds need. Of the `canaries`, the last is the faulty one.

    `refusals` are the steps between `declined` and `approved`, from the worst.
    """
    draw, rng = np.random.default_rng(1).random((4, len(log))), np.random.default_rng(2)
    late, hit = during(log, onset), during(log, onset, group=victim)
    log = log.assign(
        region=np.where(draw[0] < 0.15, "north", "south"),
        age=np.where(draw[3] < 0.3, "young", "old"),
        version="v1",
        apr=rng.normal(9, 2, len(log)),
        score=rng.normal(0.5, 0.1, len(log)),
        fee=rng.normal(9, 2, len(log)),
    )
    for place, version in enumerate(canaries if "canary" in kind else ()):
        log.loc[late & (draw[1] < 0.2 * (len(canaries) - place)), "version"] = version
    of_canary, nobody = hit & (log.version == canaries[-1]), late & False
    falling = {
        "di": hit,
        "age": late & (log.age == "young"),
        "reference": during(log, onset, group="r"),
        "everybody": late,
        "stratum": hit & (log.region == "north"),
        "canary": of_canary,
    }
    log = fallen(log, falling.get(kind, nobody), 0.7 if kind == "stratum" else 0.5)
    is_referred = (draw[2] < 0.6) & ~(hit & (kind == "step"))
    steps = log.approved == 1, (draw[2] < 0.1) & (len(refusals) > 1), is_referred
    log["step"] = np.select(steps, ["approved", refusals[-1], refusals[0]], "declined")
    log["apr"] += {"price": 0.9 * hit, "canary's price": 2 * of_canary}.get(kind, 0)
    log["fee"] += 2 * hit * (kind == "fee")
    log["score"] += {"scores": 0.05 * late, "group_scores": 0.04 * hit}.get(kind, 0)
    return log[~{"outage": late, "volume": some(hit, 0.8)}.get(kind, nobody)]
