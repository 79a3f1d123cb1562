"""The comparison of two versions on bare counts, looked at after every hour."""

from functools import partial

import numpy as np
import pytest

from monitor.stats.releases import ERROR, compare_means, compare_versions, more_needed, shared_sums

SHARES, RATES = np.array([0.5, 0.3, 0.15, 0.05]), np.array([0.6, 0.55, 0.5, 0.55])


def hourly(releases, days, change=1, canary=0.05, rates=RATES, season=1):
    """Running sums at 6,000 decisions a day, shaped (releases, hours, groups, terms)."""
    rng, shape = np.random.default_rng(0), (releases, 24 * days, len(SHARES))

    def version(share, rate):
        n = rng.poisson(250 * share * SHARES, shape)
        return np.array([n, rng.binomial(n, rate * season)], float)

    return shared_sums(version(1 - canary, rates), version(canary, rates * change)).cumsum(axis=1)


@pytest.mark.parametrize("harmed", [0, 1])
def test_a_small_canary_that_takes_a_third_is_called_worse_within_three_days(harmed):
    change = np.where(np.arange(4) == harmed, 2 / 3, 1)
    worse = compare_versions(hourly(100, 6, change), 0).worse[..., harmed]
    assert np.median(np.where(worse.any(axis=1), worse.argmax(axis=1), np.inf)) < 72


@pytest.mark.parametrize("rates", [RATES, np.full(4, 0.99), np.full(4, 0.03)])
def test_few_equal_releases_are_ever_called_worse(rates):
    ratios = compare_versions(hourly(200, 14, rates=rates), 0)
    assert ratios.worse.any(axis=(1, 2)).sum() <= 10


def test_a_season_that_comes_with_a_growing_canary_cancels():
    late = (np.arange(24 * 6) >= 72)[:, None]
    season = np.where(late, [1, 0.6, 1, 1], 1)
    ratios = compare_versions(hourly(50, 6, canary=np.where(late, 0.8, 0.05), season=season), 0)
    assert ratios.worse.any(axis=(1, 2)).sum() <= 3
    assert ratios.change[:, -1, 1].mean() == pytest.approx(1, abs=0.02)


def test_lifting_a_group_that_was_behind_is_no_worse_for_anyone():
    sums = hourly(20, 20, [1, 1.8, 1, 1], 0.5, np.array([0.6, 0.3, 0.6, 0.6]))[:, -1]
    assert compare_versions(sums, 0).no_worse[:, :3].all()


def test_a_doubled_rare_harm_is_not_called_no_worse():
    sums = hourly(100, 10, [1, 0.96 / 0.98, 1, 1], rates=np.full(4, 0.98))
    assert compare_versions(sums, 0).no_worse[..., 1].any(axis=1).sum() <= 5


def test_a_version_that_grants_a_group_nothing_is_worse():
    old = np.array([[1000.0, 1000], [600, 550]])
    new = np.array([[100.0, 100], [60, 0]])
    ratios = compare_versions(shared_sums(old, new), 0)
    assert (ratios.verdict(1), ratios.change[1]) == ("worse", 0)


def test_the_decisions_still_needed_would_bring_a_verdict():
    sums = hourly(1, 1)[0, -1]
    needed = more_needed(sums, partial(compare_versions, reference=0))[1]
    assert compare_versions(sums, 0).verdict(1) == "inconclusive"
    assert compare_versions(sums * (1 + needed / sums[1, -1]), 0).verdict(1) != "inconclusive"


def priced(releases, hours, draw, dearer=0):
    """Running sums of a price, at 40 decisions a group and hour, of which the canary has 4."""
    rng = np.random.default_rng(0)

    def version(n, added):
        prices = draw(rng, (releases, hours, 3, n)) + np.array([0, added, 0])[:, None]
        return np.array([(prices**power).sum(-1) for power in range(3)])

    return shared_sums(version(36, 0), version(4, dearer)).cumsum(axis=1)


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, shape: rng.normal(9, 2, shape),
        lambda rng, shape: rng.lognormal(9, 1.2, shape),
        lambda rng, shape: 1.0 * (rng.random(shape) < 0.02),
        lambda rng, shape: np.full(shape, 9.9),
    ],
)
def test_few_equal_prices_are_ever_called_worse(draw, side):
    changes = compare_means(priced(100, 200, draw), 0, ERROR, 3, side)
    assert changes.worse.any(axis=(1, 2)).sum() <= 5


def test_a_price_past_the_tolerance_is_seldom_called_no_worse_and_an_equal_one_is():
    def normal(rng, shape):
        return rng.normal(9, 2, shape)

    dearer, equal = (
        compare_means(priced(40, 2000, normal, by), 0, ERROR, 3, 1) for by in (0.21, 0)
    )
    assert dearer.no_worse[..., 1].any(axis=1).sum() <= 2
    assert equal.no_worse[:, -1].mean() > 0.8
