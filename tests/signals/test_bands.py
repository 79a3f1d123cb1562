"""The statistics under the bands, against scipy, statsmodels and plain simulation."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import signal, stats

from monitor.signals.series import Band
from monitor.stats import bands, tuning
from monitor.stats.families import Count, MeanDifference, Proportion, Ratio, Spread
from monitor.stats.floor import judge_floor, may_fail
from monitor.stats.rates import Rates

pytestmark = pytest.mark.filterwarnings("ignore")


def sums_of(*samples):
    return np.array([term for x in samples for term in (len(x), x.sum(), (x * x).sum())])[:, None]


def test_a_proportions_score_is_the_root_of_the_g_statistic():
    (score,) = Proportion().score(np.array([[200.0], [70]]), np.array([0.45]), None)
    assert score == pytest.approx(
        -np.sqrt(stats.power_divergence([70, 130], [90, 110], lambda_=0)[0])
    )


def test_a_ratios_score_is_the_root_of_a_log_binomial_models_deviance():
    family = sm.families.Binomial(sm.families.links.Log())
    fit = sm.GLM([[30, 70], [210, 190]], np.ones(2), family, offset=np.log([0.9, 1])).fit()
    (score,) = Ratio().score(np.array([[100.0], [30], [400], [210]]), np.array([0.9]), None)
    assert score == pytest.approx(-np.sqrt(fit.deviance))


def test_a_gaps_score_is_welchs():
    rng = np.random.default_rng(0)
    first, second = rng.normal(1, 2, 80), rng.normal(0, 1, 300)
    sums = sums_of(first, second)
    welch = stats.ttest_ind(first, second, equal_var=False).statistic
    assert MeanDifference().score(sums, np.zeros(1), sums) == pytest.approx(welch)


@pytest.mark.parametrize("score", [-4.0, 4.0])
@pytest.mark.parametrize(
    ("family", "sums", "expected"),
    [
        (Proportion(), np.array([[300.0], [100]]), 0.3),
        (Ratio(), np.array([[300.0], [100], [900], [400]]), 0.9),
        (Count(), np.array([[50.0], [40]]), 1.1),
        (MeanDifference(), sums_of(np.arange(40.0), np.arange(90.0)), -20),
        (Spread(), sums_of(np.arange(90.0)), 25),
    ],
)
def test_a_bands_edge_has_the_limits_score(family, sums, expected, score):
    expected = np.array([expected], float)
    edge = family.value_at(np.array([score]), sums, expected, sums)
    assert family.score(family.moved_to(sums, edge), expected, sums) == pytest.approx(
        score, rel=1e-3
    )


@pytest.mark.parametrize("freedom", [6, 20, 200])
def test_t_limits_are_scipys(freedom):
    exact = stats.t.isf(stats.norm.sf(4), freedom) * np.sqrt(1 - 2 / freedom)
    found = bands.t_limits(np.array([4.0]), np.ones(1), np.array([1 / freedom]))
    assert found == pytest.approx(exact, rel=0.04)


def test_a_moving_sum_crosses_its_limit_as_often_as_was_asked():
    noise = np.random.default_rng(0).standard_normal(200 * 8766)
    (limit,) = bands.normal_limits((24,), (1,), 3 / tuning.OVERLAP)
    crossings = np.flatnonzero(np.convolve(noise, np.ones(24), "valid") / np.sqrt(24) > limit)
    assert (np.diff(crossings) > 24).sum() / 200 == pytest.approx(3, rel=0.2)


def noise_of(hourly):
    history = []
    for length in bands.LEARNED_HOURS:
        ends = np.arange(length, hourly.shape[1], max(length // 3, 1))
        running = np.pad(hourly.cumsum(1), ((0, 0), (1, 0)))
        scores = (running[:, ends] - running[:, ends - length]) / np.sqrt(length)
        history.append(
            bands.PastScores(scores, 0 * scores + length, ends, length / max(length // 3, 1))
        )
    return bands.fit_noise(history, hourly.shape[1])


def test_independent_scores_have_no_excess_and_drifting_ones_their_own():
    rng = np.random.default_rng(0)
    calm = rng.standard_normal((4, 8766))
    drift = signal.lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], rng.standard_normal(calm.shape))
    assert noise_of(calm).excess.max() < 0.25
    lags = np.arange(1, 24)
    of_a_day = 1 + 2 * ((1 - lags / 24) * 0.9**lags).sum()
    assert noise_of(calm + drift).excess[:, 3] == pytest.approx(of_a_day, rel=0.2)


def test_rough_days_make_the_tail_heavier_and_one_wild_hour_does_not():
    rng = np.random.default_rng(0)
    calm = rng.standard_normal((2, 56 * 24))
    wild, rough = calm.copy(), calm * np.sqrt(3 / rng.chisquare(5, (2, 56))).repeat(24, axis=1)
    wild[0, 700] = 40
    limits = [
        bands.t_limits(np.array(4.5), np.ones(1), noise.tail[0, 0])
        * np.sqrt(1 + noise.excess[0, 0])
        for noise in map(noise_of, (calm, wild, rough))
    ]
    assert limits[1] < 1.1 * limits[0] < 0.9 * limits[2]


@pytest.mark.parametrize("rarity", [1, 1e-4])
@pytest.mark.parametrize("family", [Proportion(), Ratio(), Count()])
def test_edges_of_few_decisions_are_those_of_a_bisection(family, rarity):
    rng, size = np.random.default_rng(0), 300
    n, other_n = rng.integers(5, 200, (2, size)).astype(float)
    rate, score = rng.uniform(0.05, 0.9, size), rng.choice([-1, 1], size) * rng.uniform(3, 7, size)
    rate *= rarity
    sums = np.array([n, n * rate, other_n, np.ceil(other_n * rate)])
    sums, expected = (sums, np.ones(size)) if isinstance(family, Ratio) else (sums[:2], rate)
    most = {Proportion: 1, Ratio: other_n, Count: 1000 * expected}[type(family)]
    low, high = np.where(score < 0, 0, expected), np.where(score < 0, expected, most)
    for _ in range(50):
        middle = (low + high) / 2
        is_under = family.score(family.moved_to(sums, middle), expected, sums) < score
        low, high = np.where(is_under, middle, low), np.where(is_under, high, middle)
    edges = family.value_at(score, sums, expected, sums)
    assert edges - expected == pytest.approx(low - expected, rel=0.01)


def test_with_very_many_decisions_the_least_change_sets_the_edges():
    sums, one = np.array([[[1e6]], [[5e5]]]), np.ones((1, 1))
    least, limits = np.array([0.45 * one, 0.55 * one]), np.array([4 * one, 5 * one])
    edges = Band(sums, sums, one / 2, one, limits, least, one / 2).edges(Proportion())
    assert edges.ravel() == pytest.approx([0.45, 0.55], abs=0.001)


def test_the_quick_test_of_the_floor_misses_no_failing_group():
    rng = np.random.default_rng(0)
    n = np.round(10 ** rng.uniform(0, 4, (3000, 4)))
    harm = 10 ** rng.uniform(-2, -0.2, (3000, 1)) * rng.uniform(0.7, 1.4, n.shape)
    rates = Rates(rng.binomial(n.astype(int), 1 - harm).astype(float), n)
    suspect = may_fail(rates, 0.8, 30)
    for reference in (None, 0):
        standing = judge_floor(rates, 0.8, 30, reference)
        assert standing.below.any()
        assert standing.adverse.any()
        assert not (standing.below | standing.adverse)[~suspect].any()
    assert suspect.mean() < 0.7


def test_the_limit_for_an_outage_is_passed_as_often_as_was_asked():
    rng = np.random.default_rng(0)
    limits = [bands.silence_limit(rng.exponential(20, 400), 10_000, 1, 0.5) for _ in range(200)]
    assert np.median(limits) == pytest.approx(20 * np.log(400 / 0.5), rel=0.1)


def test_effects_are_kept_where_classes_differ_and_shrunk_to_nothing_where_not():
    rng, classes = np.random.default_rng(0), np.arange(700) % 7
    true = np.array([1, 1, 1, 1, 1, -2.5, -2.5])
    deviations = rng.normal(size=(2, 700)) + np.outer([1, 0], true[classes])
    real, none = bands.shrunk_effects(deviations, np.ones((2, 700)), classes, 7)
    assert real == pytest.approx(true, abs=0.3)
    assert not none.any()
