"""The six ICC forms beside pingouin, on the same frame."""

from functools import partial

import numpy as np
import pandas as pd
import pingouin

from benchmarks.measuring import median_and_range, median_seconds
from monitor import agreement


def ratings(subjects: int, raters: int, whole: bool) -> np.ndarray:
    rng = np.random.default_rng()
    table = rng.normal(4, 1.2, (subjects, 1)) + rng.normal(0, 0.3, raters)
    table += rng.normal(0, 0.7, table.shape)
    return table.round().clip(1, 7) if whole else table


def side_by_side(table: np.ndarray, text_ids: bool, label: str) -> tuple[str, str, str]:
    wide = pd.DataFrame(table).add_prefix("rater ").rename_axis("subject").reset_index()
    if text_ids:
        wide["subject"] = "case-" + wide["subject"].astype(str)
    frame = wide.melt("subject", var_name="rater", value_name="score")
    ours = partial(agreement, frame, subject="subject", rater="rater", score="score")
    theirs = partial(pingouin.intraclass_corr, frame, "subject", "rater", "score")

    found, expected = list(ours().icc.values()), theirs()
    np.testing.assert_allclose([icc.value for icc in found], expected["ICC"], rtol=1e-8)
    np.testing.assert_allclose([icc.ci for icc in found], expected["CI95"].tolist(), rtol=1e-6)

    # In turns, so that a slow spell of the machine falls on both alike.
    rounds = np.array([[median_seconds(work, 7) for work in (theirs, ours)] for _ in range(15)])
    peer, mine = rounds.T
    return (
        f"Six ICC forms, 10,000 by 3, {label}",
        f"{np.median(mine) * 1e3:.1f} ms",
        f"pingouin {np.median(peer) * 1e3:.0f} ms: {median_and_range(peer / mine, '.1f')} times",
    )


def rows(folder, size):
    pingouin.options["round.column.CI95"] = None
    yield side_by_side(ratings(10_000, 3, whole=False), False, "continuous")
    yield side_by_side(ratings(10_000, 3, whole=True), True, "7 points, ids in text, with kappas")
    table = ratings(int(1_000_000 * size), 3, whole=False)
    yield (
        f"ICC with intervals, {len(table):,} subjects",
        f"{median_seconds(partial(agreement, table), 3):.2f} s",
        "",
    )
