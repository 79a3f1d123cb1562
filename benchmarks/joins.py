"""The memory that decisions take while they wait for their outcomes."""

import asyncio

from benchmarks.measuring import MODEL, as_messages, cost_so_far, decisions
from benchmarks.posts import post_all
from tests.services.daemon import Fairmon
from tests.services.programs import wait_for

PART, EACH = 500_000, 20_000


def rows(folder, size):
    total = int(10_000_000 * size) // PART * PART
    waits = {"truth": {"field": "paid", "favorable": [1], "due": "90d"}, "joins": {"outcomes": {}}}
    with Fairmon(folder, {"models": [MODEL | waits], "evaluate_every": "5s"}) as daemon:
        for first in range(0, total, PART):
            messages = as_messages(decisions(PART, first))
            asyncio.run(
                post_all(
                    daemon.address,
                    (b"\n".join(messages[at : at + EACH]) for at in range(0, PART, EACH)),
                    1,
                )
            )
        wait_for(lambda: daemon.value("fairmon_join_waiting", side="decision") == total)
        peak = cost_so_far(daemon.process.pid).megabytes
    with daemon:
        again = cost_so_far(daemon.process.pid).megabytes
    yield (
        f"{total:,} decisions that wait for outcomes",
        f"{peak:.0f} MB; {again:.0f} MB after a restart",
        "",
    )
