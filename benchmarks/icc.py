"""Times the six ICC forms beside pingouin, on the same frame, and checks that they agree.

python benchmarks/icc.py
"""

import time
from functools import partial

import numpy as np
import pandas as pd
import pingouin

from monitor import agreement


def ratings(subjects: int, raters: int, whole: bool) -> np.ndarray:
    rng = np.random.default_rng()
    table = rng.normal(4, 1.2, (subjects, 1)) + rng.normal(0, 0.3, raters)
    table += rng.normal(0, 0.7, table.shape)
    return table.round().clip(1, 7) if whole else table


def cpu_seconds(work, repeats: int) -> float:
    """The median, after a first call that loads what is needed."""
    work()
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return float(np.median(times))


def side_by_side(table: np.ndarray, text_ids: bool, label: str) -> None:
    wide = pd.DataFrame(table).add_prefix("rater ").rename_axis("subject").reset_index()
    if text_ids:
        wide["subject"] = "case-" + wide["subject"].astype(str)
    frame = wide.melt("subject", var_name="rater", value_name="score")
    ours = partial(agreement, frame, subject="subject", rater="rater", score="score")
    theirs = partial(pingouin.intraclass_corr, frame, "subject", "rater", "score")

    found, expected = list(ours().icc.values()), theirs()
    np.testing.assert_allclose([icc.value for icc in found], expected["ICC"], rtol=1e-8)
    np.testing.assert_allclose([icc.ci for icc in found], expected["CI95"].tolist(), rtol=1e-6)

    peer, long, array = (cpu_seconds(f, 31) for f in (theirs, ours, partial(agreement, table)))
    print(
        f"10,000 by 3, {label}: pingouin {peer * 1e3:.1f} ms;"
        f" fairmon {long * 1e3:.1f} ms ({peer / long:.1f} times),"
        f" from an array {array * 1e3:.1f} ms ({peer / array:.1f} times)"
    )


def main() -> None:
    pingouin.options["round.column.CI95"] = None
    side_by_side(ratings(10_000, 3, whole=False), False, "continuous")
    side_by_side(ratings(10_000, 3, whole=False), True, "continuous, ids in text")
    side_by_side(ratings(10_000, 3, whole=True), False, "7 points, with three kappas")

    gappy = ratings(1_000_000, 3, whole=False)
    gappy[np.random.default_rng().random(gappy.shape) < 0.1] = np.nan
    for label, table in {
        "continuous": ratings(1_000_000, 3, whole=False),
        "7 points, with three kappas": ratings(1_000_000, 3, whole=True),
        "a tenth missing": gappy,
        "five raters, 7 points": ratings(1_000_000, 5, whole=True),
    }.items():
        print(f"1,000,000 subjects, {label}: {cpu_seconds(partial(agreement, table), 3):.2f} s")


if __name__ == "__main__":
    main()
