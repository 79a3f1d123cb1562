"""HTTP: rows that are stored before the reply. The clients share the daemon's machine."""

import asyncio
import time

from benchmarks.measuring import MODEL, as_messages, cost_so_far, decisions, recount
from tests.services.daemon import Fairmon

LOADS = (  # rows a request, clients, rows in all
    (100_000, 1, 1_000_000),
    (1000, 1, 500_000),
    (1000, 4, 1_000_000),
    (1, 1, 1000),
    (1, 16, 15_000),
)


async def post_all(address, bodies, clients):
    """On plain sockets, so that the clients leave the processor to the daemon."""
    waiting = iter(bodies)

    async def client():
        reader, writer = await asyncio.open_connection(*address.split(":"))
        for body in waiting:
            head = f"POST /v1/decisions HTTP/1.1\r\nHost: {address}\r\nContent-Length: {len(body)}"
            writer.write(head.encode() + b"\r\n\r\n" + body)
            assert (await reader.readuntil(b"}}")).startswith(b"HTTP/1.1 200")
        writer.close()

    await asyncio.gather(*(client() for _ in range(clients)))


def rows(folder, size):
    for each, clients, total in LOADS:
        frame = decisions(int(total * size), seconds=60)
        messages = as_messages(frame)
        bodies = [
            b"[" + b",".join(messages[at : at + each]) + b"]" for at in range(0, len(frame), each)
        ]
        place = folder / f"{each}-{clients}"
        place.mkdir()
        with Fairmon(place, {"models": [MODEL], "evaluate_every": "15s"}) as daemon:
            start, idle = time.perf_counter(), cost_so_far(daemon.process.pid)
            asyncio.run(post_all(daemon.address, bodies, clients))
            rate = len(frame) / (time.perf_counter() - start)
            cost = cost_so_far(daemon.process.pid)
        assert daemon.stored() == recount(frame)
        cpu_rate = len(frame) / (cost.cpu_seconds - idle.cpu_seconds)
        yield (
            f"HTTP, {each:,} a request, {clients} at a time",
            f"{rate:,.0f} rows a second, {cpu_rate:,.0f} a CPU second, {cost.megabytes:.0f} MB",
            "",
        )
