"""The runs of waiting records, against a dict."""

import numpy as np
import pyarrow as pa
import pytest

from monitor.counting.joins import Waiting

KEEP = 1600


@pytest.mark.parametrize("seed", range(3))
def test_what_waits_is_found_until_it_leaves_or_expires(seed):
    rng = np.random.default_rng(seed)
    waiting, since = Waiting("scope", lambda parts: KEEP), {}
    for now in range(0, 4000, 20):
        hashes = rng.choice(3000, 40, replace=False).astype(np.uint64) + np.uint64(1)
        found = waiting.find(hashes)
        held = found.parts != 0
        for number, is_held in zip(hashes.tolist(), held, strict=True):
            age = now - since.get(number, -np.inf)
            # A run expires whole, so a record may stay a sixteenth longer than it must.
            assert is_held if age <= KEEP else not is_held or age <= KEEP * 17 / 16 + 20
        if held.any():
            stored = found.table["since"].filter(held).to_pylist()
            assert stored == [since.pop(number) for number in hashes[held].tolist()]
        waiting.remove(found, held)
        waiting.add(1, hashes[~held], {"since": pa.repeat(now, int((~held).sum()))}, now)
        since |= dict.fromkeys(hashes[~held].tolist(), now)
        waiting.expire(now)
        waiting.compact(now)
        assert len(waiting.runs) <= 24
