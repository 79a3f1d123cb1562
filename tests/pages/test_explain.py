"""Simulated incidents whose cause is known, raised by the daemon's evaluator and then explained."""

import shutil
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from monitor.explaining.explanation import explain
from monitor.signals.evaluator import Evaluator
from monitor.store.store import Store
from tests.simulation import MONDAY, load, settings_of

HOUR, HEALTHY = 3600, 8 * 24
CAUSES = ("model_version", "threshold", "one_stratum", "mix", "missing_groups", "all_strata")
MODEL = {
    "fields": {"time": "ts", "count": "n", "score": "score", "version": "version"},
    "strata": ["band"],
}
SCORES = np.arange(0.05, 1, 0.1)


def hours_of(first, last, rng, per_hour, cause=None, size=1):
    """Group a scores lower than the reference, and each band higher than the one before."""
    kinds = pd.MultiIndex.from_product(
        [["r", "a"], range(4), SCORES], names=["group", "band", "score"]
    ).to_frame(index=False)
    victim = (kinds.group == "a").to_numpy()
    lowered = {
        "model_version": 0.05,
        "all_strata": 0.05,
        "one_stratum": 0.18 * (kinds.band == 2),
    }.get(cause, 0)
    mean = 0.42 + 0.08 * kinds.band - victim * (0.07 + size * lowered)
    chance = norm.pdf(kinds.score, mean, 0.15)
    chance /= pd.Series(chance).groupby([kinds.group, kinds.band]).transform("sum")
    mix = np.where(
        victim & (cause == "mix"), 0.25 + 0.12 * min(size, 1.3) * (1.5 - kinds.band), 0.25
    )
    kinds["approved"] = (kinds.score >= (0.7 if cause == "threshold" else 0.5)) * 1
    expected = per_hour * chance * mix * np.where(victim, 0.35, 0.65)
    if cause == "missing_groups":
        lost = expected * victim * 0.3 * size * kinds.approved
        kinds, expected = pd.concat([kinds, kinds.assign(group=None)]), np.r_[expected - lost, lost]
    drawn = rng.poisson(expected, (last - first, len(kinds)))
    hour, kind = np.nonzero(drawn)
    # A harmless release went out days before any incident.
    version = np.where(cause == "model_version", "3", np.where(first + hour < 72, "1", "2"))
    return kinds.iloc[kind].assign(
        ts=MONDAY + (first + hour) * HOUR, n=drawn[hour, kind], version=version
    )


def learn(store, settings, per_hour, rng):
    now = MONDAY + HEALTHY * HOUR
    load(store, settings, hours_of(0, HEALTHY, rng, per_hour), now)
    Evaluator(settings, store).evaluate(now)


def raised(store, settings, cause, per_hour, rng):
    size, evaluator = rng.uniform(0.8, 1.5), Evaluator(settings, store)
    for hour in range(HEALTHY, HEALTHY + 96, 6):
        now = MONDAY + (hour + 6) * HOUR
        load(store, settings, hours_of(hour, hour + 6, rng, per_hour, cause, size), now)
        for incident in evaluator.evaluate(now).models[0].firing:
            if incident.signal == "di_drift":
                return incident, now
    return pytest.fail(f"{cause} did not page")


@pytest.mark.slow
def test_the_true_cause_is_named_first(tmp_path):
    settings, named, rng = settings_of(**MODEL), [], np.random.default_rng(0)
    for per_hour in (400, 700, 1200, 2000, 3000):
        healthy = tmp_path / f"{per_hour}.db"
        with closing(Store(f"sqlite:///{healthy}")) as store:
            learn(store, settings, per_hour, rng)
        for cause in CAUSES:
            copy = shutil.copy(healthy, tmp_path / f"{per_hour} {cause}.db")
            with closing(Store(f"sqlite:///{copy}")) as store:
                incident, now = raised(store, settings, cause, per_hour, rng)
                named.append((cause, explain(settings, store, incident.id, now).causes[0].cause))
    wrong = [pair for pair in named if pair[0] != pair[1]]
    print(f"{len(named) - len(wrong)} of {len(named)} named first; wrong: {wrong}")
    assert len(wrong) <= 0.1 * len(named)


@pytest.mark.slow
def test_no_cause_is_called_likely_for_approvals_that_are_lost_at_random(tmp_path):
    """Beside a harmless canary. Only `all_strata` is true of such a fault."""
    settings, wrong, faults = settings_of(**MODEL), [], 0
    for seed, (share, fall) in enumerate([(0.01, 0.5), (0.01, 0.9), (0.05, 0.5), (0.3, 0.3)] * 5):
        rng, size = np.random.default_rng(seed), 200_000
        hour, band = rng.integers(HEALTHY + 96, size=size), rng.integers(4, size=size)
        group = np.where(rng.random(size) < share, "a", "r")
        score = rng.normal(0.5 + 0.06 * band, 0.15).round(1)
        lost = (group == "a") & (hour >= HEALTHY) & (rng.random(size) < fall)
        version = np.where((hour >= HEALTHY) & (rng.random(size) < 0.3), "2", "1")
        log = pd.DataFrame({"ts": MONDAY + hour * HOUR, "group": group, "band": band, "n": 1})
        log = log.assign(score=score, version=version, approved=((score >= 0.5) & ~lost) * 1)
        with closing(Store(f"sqlite:///{tmp_path}/{seed}.db")) as store:
            load(store, settings, log, now := MONDAY + (HEALTHY + 96) * HOUR)
            firing = Evaluator(settings, store).evaluate(now).models[0].firing
            for alert in [alert for alert in firing if alert.signal == "di_drift"][:1]:
                faults += 1
                causes = explain(settings, store, alert.id, alert.start).causes
                wrong += [one for one in causes if one.is_likely and one.cause != "all_strata"]
    print(f"{len(wrong)} causes were wrongly called likely, in {faults} incidents")
    assert faults >= 15
    assert len(wrong) <= 1, wrong


def test_the_command_lists_incidents_and_takes_an_alerts_link(
    store, fairmon, write, tmp_path, page
):
    settings = settings_of(f"sqlite:///{tmp_path}/fairmon.db", **MODEL)
    config = write("f.yaml", settings.model_dump(mode="json", exclude_defaults=True))
    rng = np.random.default_rng(0)
    learn(store, settings, 1000, rng)
    incident, _ = raised(store, settings, "threshold", 1000, rng)
    assert (incident.part_of or incident.id) in fairmon("explain", "-c", config).out
    flags = (
        f"http://127.0.0.1:11980/incidents/{incident.id}",
        "--html",
        tmp_path / "i.html",
        "--format",
        "json",
    )
    first = fairmon("explain", "-c", config, *flags).json["causes"][0]
    assert "from >= 0.55 to >= 0.75" in first["finding"]
    page.goto((tmp_path / "i.html").as_uri())
    assert "Likeliest cause: a moved threshold" in page.inner_text("main")
    assert page.locator("svg[role=img]").count() == 1
    assert fairmon("explain", "-c", config, f"{flags[0]}/").status == 0
    assert "no incident has the id" in fairmon("explain", "-c", config, "nothing").error
