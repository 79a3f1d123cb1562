"""The floor rule on bare counts."""

import numpy as np
import pytest

from monitor.stats.floor import best_off, judge_floor
from monitor.stats.rates import Rates


def counts(*pairs):
    return Rates(*np.array(pairs, float).T)


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        ([(510, 1000), (720, 1000)], 1),
        ([(510, 1000), (49, 49)], 0),  # under min_sample
        ([(5100, 10000), (150, 150)], 0),  # under 2%
        ([(4900, 9800), (200, 200)], 1),  # exactly 2%
        ([(5, 10), (8, 10)], -1),
        ([*[(50, 100)] * 59, (60, 100)], 59),  # none has 2%
    ],
)
def test_the_best_off_group_has_enough_decisions(pairs, expected):
    assert best_off(counts(*pairs), 50) == expected


def test_a_small_group_is_settled_by_its_interval():
    standing = judge_floor(counts((2500, 5000), (2000, 4000), (0, 45), (20, 40)), 0.8, 50)
    assert standing.below.tolist() == [False, False, True, False]
    assert standing.clear.tolist() == [False, True, False, False]


def test_a_rare_harm_is_judged_by_the_unfavourable_rates():
    standing = judge_floor(counts((9900, 10000), (4720, 5000), (4945, 5000)), 0.8, 50)
    assert standing.adverse.tolist() == [False, True, False]
    assert standing.adverse_ratio[1] == pytest.approx(5.6)
    assert judge_floor(counts((1000, 1000), (940, 1000)), 0.8, 50).adverse[1]


def test_a_lucky_small_group_does_not_hide_a_gap_from_a_large_one():
    standing = judge_floor(counts((42, 50), (800, 1000), (600, 1000)), 0.85, 50)
    assert standing.reference == 0
    assert standing.below[2]


@pytest.mark.parametrize("sizes", [[200] * 10, [2000, *[100] * 8], [100, *[2000] * 5]])
def test_the_interval_allows_for_choosing_the_best_off(sizes):
    n = np.broadcast_to(np.array(sizes, float), (4000, len(sizes)))
    truth = np.array([0.4, *[0.5] * (len(sizes) - 1)])
    favorable = np.random.default_rng(0).binomial(n.astype(int), truth).astype(float)
    assert judge_floor(Rates(favorable, n), 0.8, 50).below[:, 0].mean() < 0.03


def test_leading_axes_are_judged_apart():
    rng = np.random.default_rng(1)
    n = rng.integers(0, 400, (3, 5, 4))
    rates = Rates(rng.binomial(n, [0.9, 0.85, 0.5, 0.7]).astype(float), n.astype(float))
    together = judge_floor(rates, 0.8, 50)
    for at in np.ndindex(3, 5):
        alone = judge_floor(Rates(rates.favorable[at], rates.n[at]), 0.8, 50)
        for whole, part in zip(together, alone, strict=True):
            np.testing.assert_array_equal(whole[at], part)
