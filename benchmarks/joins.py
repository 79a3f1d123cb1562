"""The time and memory that decisions take while they wait for their outcomes."""

import asyncio

from benchmarks.measuring import MODEL, as_messages, cost_so_far, decisions
from benchmarks.posts import post_all
from tests.services.daemon import Fairmon
from tests.services.programs import wait_for

PART, EACH = 500_000, 20_000


def rows(folder, size):
    total = max(int(5_000_000 * size) // PART, 1) * PART
    waits = {"truth": {"field": "paid", "favorable": [1], "due": "90d"}, "joins": {"outcomes": {}}}
    with Fairmon(folder, {"models": [MODEL | waits], "evaluate_every": "5s"}) as daemon:
        idle = cost_so_far(daemon.process.pid)
        for first in range(0, total, PART):
            messages = as_messages(decisions(PART, first))
            bodies = (b"\n".join(messages[at : at + EACH]) for at in range(0, PART, EACH))
            asyncio.run(post_all(daemon.address, bodies, 1))
        wait_for(lambda: daemon.value("fairmon_join_waiting", side="decision") == total)
        cost = cost_so_far(daemon.process.pid)
    with daemon:
        restarted = cost_so_far(daemon.process.pid)
    rate = total / (cost.cpu_seconds - idle.cpu_seconds)
    yield (
        f"{total:,} decisions that wait for outcomes",
        f"{rate:,.0f} a CPU second, {cost.megabytes:.0f} MB;"
        f" {restarted.megabytes:.0f} MB after a restart",
        "",
    )
