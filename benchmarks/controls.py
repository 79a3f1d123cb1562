"""The audit's adjusted figures beside statsmodels, on the same frame."""

import time
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from scipy.special import expit

from benchmarks.measuring import median_and_range
from monitor import audit

TERMS = "C(group, Treatment('R')) + income + C(region)"


def people(size):
    rng = np.random.default_rng()
    group, region = rng.choice(["R", "A", "B"], size), rng.choice(list("abcdefgh"), size)
    income = rng.normal(50 - 8 * (group == "A"), 10)
    odds = (income - 48) / 10 - 0.7 * (region == "a") - 0.4 * (group == "A")
    frame = pd.DataFrame({"group": group, "income": income, "region": region})
    return frame.assign(approved=1 * (rng.random(size) < expit(odds)), apr=rng.normal(12 - odds))


def cpu_seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def side_by_side(label, ours, theirs, name="statsmodels"):
    mine, peer = np.array([[cpu_seconds(work) for work in (ours, theirs)] for _ in range(3)]).T
    beside = f"{name} {np.median(peer):.2g} s: {median_and_range(peer / mine, '.1f')} times"
    return label, f"{np.median(mine):.2g} CPU s", beside


def rows(folder, size):
    frame = people(int(1_000_000 * size))
    asked = partial(audit, frame, group="group", reference="R", control=["income", "region"])
    of_di = partial(asked, outcome="approved", favorable=1)
    of_gap = partial(asked, measure="apr", better="lower")

    def logit():
        return smf.logit(f"approved ~ {TERMS}", frame).fit(disp=0)

    def least_squares():
        return smf.ols(f"apr ~ {TERMS}", frame).fit(cov_type="HC1")

    fit, members = logit(), frame[frame.group == "A"]
    di = fit.predict(members).mean() / fit.predict(members.assign(group="R")).mean()
    gap = least_squares().params["C(group, Treatment('R'))[T.A]"]
    found = [row.adjusted_di for row in of_di().comparisons if row.group == "A"]
    found += [row.adjusted_difference for row in of_gap().measures if row.group == "A"]
    np.testing.assert_allclose(found, [di, gap], rtol=1e-6)

    yield side_by_side(f"Audit with two controls, {len(frame):,} rows", of_di, logit)
    yield side_by_side("The same for a measure", of_gap, least_squares)
