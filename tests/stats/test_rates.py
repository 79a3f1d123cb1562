"""Arithmetic on rates, against recounts."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.stats.rates import Rate, is_below, range_with_unknowns, weighted_quantiles


@pytest.mark.parametrize("floor", [0.7, 0.8, 0.85, 0.9])
@pytest.mark.parametrize("scale", [1, 3, 7, 10**9])
def test_a_ratio_that_equals_the_floor_is_not_below_it(floor, scale):
    at_floor, reference = round(floor * 60) * scale, Rate(60 * scale, 100 * scale)
    assert is_below(floor, Rate(at_floor, 100 * scale), reference) is False
    assert is_below(floor, Rate(at_floor - 1, 100 * scale), reference) is True


def test_the_range_with_unknowns_is_that_of_every_assignment():
    group, reference, unknown = Rate(3, 10), Rate(6, 9), Rate(2, 5)
    ratios = []
    for sides in product(["group", "reference", "other"], repeat=unknown.n):
        decisions = {"group": [1] * 3 + [0] * 7, "reference": [1] * 6 + [0] * 3, "other": []}
        for side, outcome in zip(sides, [1, 1, 0, 0, 0], strict=True):
            decisions[side].append(outcome)
        ratios.append(np.mean(decisions["group"]) / np.mean(decisions["reference"]))
    found = range_with_unknowns(group, reference, unknown)
    assert found == pytest.approx((min(ratios), max(ratios)))


@given(st.lists(st.tuples(st.integers(-5, 5), st.integers(0, 4)), max_size=12))
def test_weighted_quantiles_are_those_of_the_repeated_values(pairs):
    values, weights = np.array([*pairs, (1, 2)], float).T
    repeated = np.sort(values.repeat(weights.astype(int)))
    shares = [0.25, 0.5, 0.75]
    expected = np.quantile(repeated, shares, method="averaged_inverted_cdf")
    assert weighted_quantiles(values, weights, shares) == expected.tolist()
    assert weighted_quantiles(repeated, np.ones(len(repeated)), [0.5]) == [np.median(repeated)]
