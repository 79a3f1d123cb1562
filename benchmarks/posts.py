"""HTTP: rows that are stored before the reply. The clients share the daemon's machine."""

import asyncio
import time

from benchmarks.measuring import MODEL, as_messages, decisions, recount
from tests.services.daemon import Fairmon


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
    for each, clients, total in (
        (1000, 1, 500_000),
        (1000, 4, 1_000_000),
        (1, 1, 1000),
        (1, 16, 15_000),
    ):
        frame = decisions(int(total * size), seconds=60)
        messages = as_messages(frame)
        bodies = [
            b"[" + b",".join(messages[at : at + each]) + b"]" for at in range(0, len(frame), each)
        ]
        place = folder / f"{each}-{clients}"
        place.mkdir()
        with Fairmon(place, {"models": [MODEL], "evaluate_every": "15s"}) as daemon:
            start = time.perf_counter()
            asyncio.run(post_all(daemon.address, bodies, clients))
            rate = len(frame) / (time.perf_counter() - start)
        assert daemon.stored() == recount(frame)
        yield f"HTTP, {each:,} a request, {clients} at a time", f"{rate:,.0f} rows a second", ""
