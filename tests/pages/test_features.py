"""A real model on public data, with one of its eight inputs broken for one group.

The data is the diabetes study of Efron, Hastie, Johnstone and Tibshirani (2004), as scikit-learn
ships it. The favourable decision is to be called low risk.
"""

import shutil
from contextlib import closing
from itertools import product

import numpy as np
import pytest
from sklearn.datasets import load_diabetes
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from monitor.config.durations import DAY, HOUR
from monitor.explaining.explanation import explain
from monitor.incidents.stored import open_incidents
from monitor.signals.evaluator import Evaluator
from monitor.store.store import Store
from tests.simulation import MONDAY, load, settings_of

FEATURES = ["bmi", "bp", "s1", "s2", "s3", "s4", "s5", "s6"]
BREAKS = {
    "missing": lambda values: values * np.nan,
    "stuck": lambda values: values * 0 + values.max(),
    "other unit": lambda values: values * 2.2,
    "shifted": lambda values: values + 1.5 * values.std(),
}
SETTINGS = settings_of(fields={"time": "ts"}, attributes=[{"field": "sex"}], features=FEATURES)
BROKEN_AT, AN_HOUR = MONDAY + 15 * DAY, 120


def decided(model, patients, start, end, rng, feature=None, how=None, share=0):
    people = patients.iloc[rng.integers(len(patients), size=AN_HOUR * (end - start) // HOUR)]
    people = people.reset_index(drop=True)
    if feature:
        hit = (people["sex"] == 2) & (rng.random(len(people)) < share)
        people.loc[hit, feature] = BREAKS[how](people.loc[hit, feature])
    approved = model.predict(people[FEATURES]).astype(int)
    return people.assign(ts=rng.uniform(start, end, len(people)), approved=approved)


@pytest.mark.slow
def test_the_broken_feature_is_named_first_in_at_least_18_of_20_incidents(tmp_path):
    patients = load_diabetes(scaled=False, as_frame=True).frame
    filling = SimpleImputer(strategy="constant", fill_value=0)
    model = make_pipeline(filling, StandardScaler(), LogisticRegression())
    model.fit(patients[FEATURES], patients["target"] < patients["target"].median())
    rng, named = np.random.default_rng(0), []
    with closing(Store(f"sqlite:///{tmp_path}/healthy.db")) as store:
        load(store, SETTINGS, decided(model, patients, MONDAY, BROKEN_AT, rng), BROKEN_AT)
        Evaluator(SETTINGS, store).evaluate(BROKEN_AT)
    breaks = list(product(FEATURES, BREAKS, (0.5, 0.9)))
    for place in rng.permutation(len(breaks)):
        feature, how, share = breaks[place]
        copy = shutil.copy(tmp_path / "healthy.db", tmp_path / f"{place}.db")
        with closing(Store(f"sqlite:///{copy}")) as store:
            evaluator = Evaluator(SETTINGS, store)
            for start in range(BROKEN_AT, BROKEN_AT + DAY, 8 * HOUR):
                now = start + 8 * HOUR
                load(
                    store,
                    SETTINGS,
                    decided(model, patients, start, now, rng, feature, how, share),
                    now,
                )
                incidents = open_incidents(store, evaluator.evaluate(now))
                new = [incident for incident in incidents if incident.start > BROKEN_AT]
                if new:
                    cause = explain(SETTINGS, store, new[0].leader.id, now).causes[0]
                    named.append((feature, how, cause.field, cause.finding))
                    break
        if len(named) == 20:
            break
    print(*named, sep="\n")
    assert len(named) == 20
    assert sum(feature == field for feature, _, field, _ in named) >= 18
