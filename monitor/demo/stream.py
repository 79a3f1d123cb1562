"""Sends simulated decisions in real time, as a model server would."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any
from uuid import uuid4

import msgspec
import numpy as np
import pandas as pd

from monitor.client import DecisionLog
from monitor.config.settings import Settings
from monitor.demo.traffic import applicants, per_second
from monitor.sources.kafka.client import Letter, connect

Record = dict[str, Any]
Send = Callable[[list[Record]], None]


class Applications:
    def __init__(self, since: float, fall_at: float) -> None:
        self._since, self._fall_at = since, fall_at
        self._rng = np.random.default_rng()
        self._kinds = {faulty: applicants(faulty) for faulty in (False, True)}

    def due(self) -> list[Record]:
        """Those made since the last call."""
        now = time.time()
        size = self._rng.poisson(per_second(now) * max(now - self._since, 0))
        times = np.sort(self._rng.uniform(min(self._since, now), now, size))
        self._since = now
        people = self._kinds[now >= self._fall_at].sample(
            int(size), replace=True, weights="share", random_state=self._rng
        )
        ids = [uuid4().hex for _ in times]
        records: Any = people.drop(columns="share").assign(ts=times, id=ids).to_dict("records")
        return [{key: value for key, value in own.items() if pd.notna(value)} for own in records]


@contextmanager
def sender(settings: Settings, url: str) -> Iterator[Send]:
    """To the first Kafka topic of the settings or, without one, to the daemon at `url`."""
    if settings.source is None:
        token = settings.token.get_secret_value() if settings.token else None
        with DecisionLog(url, token=token) as logger:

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
            [Letter(own["id"].encode(), msgspec.json.encode(own)) for own in records],
        )
