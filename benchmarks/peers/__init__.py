"""`python -m benchmarks peers`: which stream processor is the fastest at the work of `streams`.

It installs each in an environment of its own, so it is not among the default parts.
"""

from benchmarks.measuring import as_messages, decisions
from benchmarks.streams import EVENTS, PEERS, peer, running_kafka, topics_of


def rows(folder, size):
    with running_kafka(folder) as kafka:
        frame = decisions(int(EVENTS * size))
        topics = topics_of(kafka, as_messages(frame))
        for name in PEERS:
            theirs = peer(name, kafka, topics, frame, folder).run()
            yield f"Kafka to counts in memory, {len(frame):,} events", "", f"{name} {theirs}"
