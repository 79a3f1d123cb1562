"""Sends simulated decisions in real time, as a model server would."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any
from uuid import uuid4

import msgspec
import numpy as np
import pandas as pd

from monitor.client import DecisionLog
from monitor.config.settings import Settings
from monitor.demo.traffic import applicants, applicants_with_canary, per_second
from monitor.sources.kafka import connect
from monitor.sources.kafka.client import Letter
from monitor.sources.records import Record

Send = Callable[[list[Record]], None]


class Applications:
    """Decisions from `since` on. From `canary_at`, a faulty version makes some of them."""

    def __init__(self, since: float, canary_at: float = math.inf, seed: int | None = None) -> None:
        self.canary_at = canary_at
        self._since = since
        self._rng = np.random.default_rng(seed)
        self._sound, self._with_canary = applicants(faulty=False), applicants_with_canary()

    def due(self, now: float) -> list[Record]:
        """The decisions made since the last call."""
        if now <= self._since:
            return []
        size = int(self._rng.poisson(per_second(now) * (now - self._since)))
        times = np.sort(self._rng.uniform(self._since, now, size))
        kinds = self._with_canary if self._since >= self.canary_at else self._sound
        self._since = now
        people = kinds.sample(size, replace=True, weights="share", random_state=self._rng)
        ids = [uuid4().hex for _ in times]
        rows: Any = people.drop(columns="share").assign(ts=times, id=ids).to_dict("records")
        return [{key: value for key, value in row.items() if pd.notna(value)} for row in rows]


@contextmanager
def sender(settings: Settings, url: str) -> Iterator[Send]:
    """Sends to the settings' first Kafka topic or, without one, to the daemon at `url`."""
    if settings.source is None:
        with DecisionLog(url, token=settings.token_to_send()) as logger:

            def log(records: list[Record]) -> None:
                for record in records:
                    logger.log(record)
                logger.flush()  # or some would still be waiting when the demo's daemon stops

            yield log
        return
    kafka = settings.source.kafka
    with closing(connect(kafka)) as client:
        yield lambda records: client.send(
            kafka.topics[0],
            [Letter(record["id"].encode(), msgspec.json.encode(record)) for record in records],
        )
