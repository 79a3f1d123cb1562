"""A made-up lender's applicants, and a log of its decisions."""

import time
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from monitor.config.durations import DAY, WEEK
from monitor.stats.arrays import Floats

MODEL = "credit_score_v2"
VICTIM = "tier_3"
PER_SECOND = 50
SOUND_VERSION, FAULTY_VERSION = "2.0.3", "2.1.0"
CANARY_SHARE = 0.4

# Each value's share of applicants, and what it adds to their merit.
_TRAITS: dict[str, dict[Any, tuple[float, float]]] = {
    "city_tier": {"tier_1": (0.45, 0), "tier_2": (0.3, -0.01), VICTIM: (0.25, -0.02)},
    "gender": {"male": (0.52, 0), "female": (0.48, 0)},
    "age": {22: (0.2, -0.02), 41: (0.62, 0), 67: (0.18, 0.01)},
    "income_band": {"lower": (0.5, -0.05), "upper": (0.5, 0.05)},
}
_MERITS = np.arange(0.05, 1, 0.1)
# A share of cases, and how far their reviewer's rating lies from the applicant's merit.
_REVIEWS = {np.nan: 0.9, -0.1: 0.02, 0: 0.06, 0.1: 0.02}
_THRESHOLD = 0.5
_FALL = 0.2

_HEALTHY, _FAULTY, _PER_DAY = 10 * WEEK, 4 * DAY, 600


def applicants(faulty: bool) -> pd.DataFrame:
    """A record for each kind of applicant, without time and id, and with its `share` of all.

    Merit is the chance of repaying, and the score. The faulty version scores one tier too low.
    """
    names = [*_TRAITS, "merit", "offset", "repaid"]
    table = pd.DataFrame(product(*_TRAITS.values(), _MERITS, _REVIEWS, (0, 1)), columns=names)
    merit, offset = table.pop("merit"), table.pop("offset")
    traits = [[values[value] for value in table[name]] for name, values in _TRAITS.items()]
    shares, lifts = np.array(traits).T
    usual_merit = 0.56 + lifts.sum(axis=1)
    likelihood = _bell(merit - usual_merit) / _bell(_MERITS[:, None] - usual_merit).sum(axis=0)
    repaying = np.where(table["repaid"], merit, 1 - merit)
    score = (merit - _FALL * (faulty & (table["city_tier"] == VICTIM))).clip(_MERITS[0]).round(2)
    rating = (merit + offset).clip(0, 1).round(2)
    return table.assign(
        model=MODEL,
        version=FAULTY_VERSION if faulty else SOUND_VERSION,
        score=score,
        decision=_verdicts(score),
        review_rating=rating,
        review_verdict=_verdicts(rating).where(rating.notna()),
        share=shares.prod(axis=1) * likelihood * repaying * offset.map(_REVIEWS),
    )


def applicants_with_canary() -> pd.DataFrame:
    """The kinds of applicant while the faulty version takes a random part of the traffic."""
    sound, faulty = applicants(faulty=False), applicants(faulty=True)
    sound["share"] *= 1 - CANARY_SHARE
    faulty["share"] *= CANARY_SHARE
    return pd.concat([sound, faulty], ignore_index=True)


def per_second(times: Floats | float) -> Floats:
    """Decisions a second, which have a daily rhythm."""
    flow: Floats = PER_SECOND * (1 - 0.2 * np.cos(2 * np.pi * np.asarray(times) / DAY))
    return flow


def _bell(distance: Any) -> Any:
    return np.exp(-((distance / 0.2) ** 2) / 2)


def _verdicts(scores: "pd.Series[float]") -> "pd.Series[str]":
    return (scores >= _THRESHOLD).map({True: "approved", False: "declined"})


def sample_log() -> str:
    """CSV of ten healthy weeks and then, up to today, four days of the faulty version."""
    rng, release = np.random.default_rng(0), time.time() // DAY * DAY - _FAULTY
    parts = []
    for faulty, start, length in ((False, release - _HEALTHY, _HEALTHY), (True, release, _FAULTY)):
        size = length // DAY * _PER_DAY
        people = applicants(faulty).sample(size, replace=True, weights="share", random_state=rng)
        times = pd.to_datetime(np.sort(start + rng.integers(length, size=size)), unit="s", utc=True)
        parts.append(people.drop(columns=["share", "model"]).assign(ts=times))
    log = pd.concat(parts, ignore_index=True).rename_axis("id")
    return log[["ts", *log.columns[:-1]]].to_csv(date_format="%Y-%m-%dT%H:%M:%SZ")
