"""An evaluator that only adds what is new must see what a fresh one reads whole."""

import numpy as np
import pandas as pd
import pytest

from monitor.config.durations import DAY, HOUR
from monitor.counting.counts import Facet
from monitor.signals.evaluator import Evaluator
from monitor.signals.figures import AT_THRESHOLD, PERCENTILE, PSI, TRUE_OUTCOMES
from monitor.signals.report import GROUP_DECISIONS
from monitor.store.rollup import roll_up
from monitor.store.store import Store
from tests.signals.readings import by_labels
from tests.simulation import MONDAY, load, settings_of

pytestmark = pytest.mark.slow

NOW = MONDAY + 9 * DAY + 23 * HOUR
SETTINGS = settings_of(
    every="15s",
    fields={"time": "ts", "score": "score"},
    attributes=[{"field": "group", "reference": "r"}, {"field": "tier", "reference": "x"}],
    truth={"field": "paid", "favorable": [1], "due": "3h"},
    review={"verdict": {"field": "verdict", "favorable": [1]}},
    timezone="Asia/Kolkata",
)


def decisions(rng, size, since, until, groups="rab"):
    score = rng.random(size).round(1)
    columns = {"ts": rng.uniform(since, until, size), "score": score, "approved": score >= 0.5}
    columns |= {name: rng.integers(2, size=size) for name in ("paid", "verdict")}
    columns |= {"group": rng.choice(list(groups), size), "tier": rng.choice(["x", "y"], size)}
    return pd.DataFrame(columns).astype({"approved": int})


def numbers(report, but=(PERCENTILE, PSI, AT_THRESHOLD)):
    """Less those that may lag. A group may be listed before any of its outcomes is due."""
    return {
        (measure.name, *labels, place): number
        for measure, parts in report.models[0].readings.items()
        if measure not in but
        for series in parts
        for labels, figures in by_labels(series).items()
        for place, number in enumerate(figures)
        if np.isfinite(number) and (number or measure is not TRUE_OUTCOMES)
    }


@pytest.mark.parametrize("seed", range(2))
def test_late_counts_new_groups_and_roll_ups_are_each_taken_in_once(any_store, seed):
    rng, now = np.random.default_rng(seed), NOW
    frames = [decisions(rng, 20_000, MONDAY, now)]
    load(any_store, SETTINGS, frames[0], now)
    evaluator = Evaluator(SETTINGS, any_store)
    for step in range(25):
        revisions = [any_store.revision()]
        now += rng.choice([15, 15, 70, 0.4 * HOUR, 3 * HOUR], p=[0.3, 0.3, 0.2, 0.15, 0.05])
        for _ in range(rng.integers(10)):
            late = rng.choice([10, 600, 6 * HOUR, 3 * DAY], p=[0.85, 0.09, 0.04, 0.02])
            frames.append(decisions(rng, 8, now - late, now, "rab" if step < 12 else "rabc"))
            load(any_store, SETTINGS, frames[-1], now)
            revisions.append(any_store.revision())
        if rng.random() < 0.5:
            roll_up(any_store, SETTINGS, now, int(rng.choice(revisions)))
        report = evaluator.evaluate(now)
        fresh = Evaluator(SETTINGS, any_store).evaluate(now, current=False)
        assert numbers(report) == pytest.approx(numbers(fresh), abs=1e-6)

        everything = pd.concat(frames)
        day = everything[everything.ts >= np.ceil(now / HOUR) * HOUR - DAY]
        counted = numbers(report)[GROUP_DECISIONS.name, "group", "a", "1d", 0]
        assert counted == (day.group == "a").sum()


def test_history_that_is_read_in_many_parts_gives_the_same_figures(store, monkeypatch):
    rng = np.random.default_rng(0)
    for since in (MONDAY, NOW - 3 * DAY, NOW - HOUR, NOW - HOUR):
        load(store, SETTINGS, decisions(rng, 5000, since, NOW, rng.choice(["rab", "rc"])), NOW)
    Evaluator(SETTINGS, store).evaluate(NOW)

    def figures():
        return numbers(Evaluator(SETTINGS, store).evaluate(NOW, current=False), but=())

    whole = figures()
    monkeypatch.setattr("monitor.store.store._PART_ROWS", 50)
    assert {name for name, *_ in whole} >= {PERCENTILE.name, PSI.name, AT_THRESHOLD.name}
    assert figures() == pytest.approx(whole, abs=1e-6)


def test_a_store_that_goes_back_to_a_backup_is_read_again(store, tmp_path):
    rng, evaluator = np.random.default_rng(0), Evaluator(SETTINGS, store)
    load(store, SETTINGS, decisions(rng, 500, NOW - HOUR, NOW), NOW)
    before = numbers(evaluator.evaluate(NOW))
    store.back_up(tmp_path / "backup.db")
    load(store, SETTINGS, decisions(rng, 500, NOW - HOUR, NOW), NOW)
    assert numbers(evaluator.evaluate(NOW)) != before

    backup = Store(f"sqlite:///{tmp_path}/backup.db")
    with backup.reading() as source, store.reading() as target:
        source.connection.driver_connection.backup(target.connection.driver_connection)
    backup.close()
    assert numbers(evaluator.evaluate(NOW)) == before


def test_news_that_is_read_a_commit_at_a_time_gives_the_same_figures(store, monkeypatch):
    monkeypatch.setattr("monitor.signals.cache._SEGMENTS_AT_ONCE", 1)
    rng, evaluator = np.random.default_rng(0), Evaluator(SETTINGS, store)
    load(store, SETTINGS, decisions(rng, 500, NOW - HOUR, NOW), NOW)
    evaluator.evaluate(NOW)
    for commit in range(20):
        load(store, SETTINGS, decisions(rng, 20, NOW - 600, NOW), NOW)
        if commit == 12:
            roll_up(store, SETTINGS, NOW)
    fresh = Evaluator(SETTINGS, store).evaluate(NOW, current=False)
    assert numbers(evaluator.evaluate(NOW)) == pytest.approx(numbers(fresh), abs=1e-6)


@pytest.mark.parametrize("start", [NOW - 3 * HOUR, NOW - 2.5 * HOUR])
def test_whole_hours_are_read_from_their_sums_and_parts_of_hours_from_minutes(any_store, start):
    (model,), end = SETTINGS.models, NOW - 0.25 * HOUR
    frame = decisions(np.random.default_rng(0), 9000, NOW - 3 * HOUR, NOW)
    load(any_store, SETTINGS, frame, NOW)
    (part,) = any_store.read_parts(model, Facet.SCORE, start, end, minutes_since=np.inf)
    times = np.unique(part["time"])
    assert times[(times >= NOW - 2 * HOUR) & (times < NOW - HOUR)].tolist() == [NOW - 2 * HOUR]
    attributes = 2
    assert part["n"].to_numpy().sum() == attributes * frame.ts.between(start, end).sum()


def test_models_take_turns_at_score_figures_when_there_is_no_time_for_all(store, monkeypatch):
    monkeypatch.setattr("monitor.signals.figures._LEAST_SECONDS", 1e-9)
    monkeypatch.setattr("monitor.signals.figures._SHARE_OF_TIME", 0)
    monkeypatch.setattr("monitor.signals.evaluator._READERS", 1)
    models = tuple(SETTINGS.models[0].model_copy(update={"name": name}) for name in "abc")
    settings, rng = SETTINGS.model_copy(update={"models": models}), np.random.default_rng(0)
    evaluator, with_figures = Evaluator(settings, store), []
    for _ in range(3):  # each load would make the first model's figures due again
        load(store, settings, decisions(rng, 300, NOW - 600, NOW), NOW)
        reports = evaluator.evaluate(NOW).models
        with_figures.append([report.model for report in reports if PERCENTILE in report.readings])
    assert with_figures == [["a"], ["a", "b"], ["a", "b", "c"]]
