import itertools
import time

import pytest

from tests.simulator.lives import draw
from tests.simulator.living import live, stamp

SECONDS = 120


@pytest.mark.slow
@pytest.mark.parametrize(
    "seed",
    [
        *(999, 1885, 2977),  # an alert began in minutes that are now summed
        1482,  # the model ran only briefly
        3462,  # a fall below a level that has just been accepted
        4493,  # the largest group's fall lasts until the whole rate's slow alert is a page
    ],
)
def test_lives_that_are_too_rare_to_be_drawn_in_time(seed):
    assert live(draw(seed))[0] == []


@pytest.mark.slow
def test_no_life_fails_a_check():
    """`python -m tests.simulator --seed N` replays one that does."""
    deadline = time.monotonic() + SECONDS
    seeds = itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count())
    failures = [
        f"seed {seed}, {stamp(when)}, {check}: {text}"
        for seed in seeds
        for check, when, text in live(draw(seed))[0]
    ]
    assert not failures, "\n".join(failures)
