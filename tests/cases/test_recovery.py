"""A small version of `benchmarks.recoveries`."""

import numpy as np
import pytest

from benchmarks import recoveries
from monitor.config.durations import MINUTE


@pytest.mark.slow
def test_alerts_on_sparse_traffic_last_as_long_as_their_faults_and_then_end(tmp_path):
    falls = recoveries.watch(tmp_path, range(6), every=23 * MINUTE)
    assert max(fall.paged_after for fall in falls) < 24
    assert not any(fall.ended_early for fall in falls)
    assert np.median([fall.ended_after for fall in falls]) <= 6
    assert max(fall.ended_after for fall in falls) < 24
