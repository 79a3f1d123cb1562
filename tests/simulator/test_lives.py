import itertools
import time

import pytest

from tests.simulator.lives import draw
from tests.simulator.living import live, stamp

SECONDS = 120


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
