"""Runs the daemon's periodic jobs."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import pyarrow as pa
from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from monitor.daemon.turns import Turns


class Scheduler:
    """Each job has a thread of its own, and hands back its working memory after every run.

    glibc gives each thread a heap that stays as large as it has ever been. One heap for all would
    be as small, but the Kafka client's thread and the consumer would queue for its lock.
    """

    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        self._scheduler = BackgroundScheduler(
            timezone=UTC, job_defaults={"misfire_grace_time": None, "coalesce": True}
        )

    def repeat(self, job: Callable[[], None], seconds: float, first_in: float) -> None:
        def run() -> None:
            with self._turns.job():
                job()
            pa.default_memory_pool().release_unused()

        name = job.__qualname__
        first = datetime.now(UTC) + timedelta(seconds=first_in)
        self._scheduler.add_executor(ThreadPoolExecutor(1), name)
        self._scheduler.add_job(
            run, "interval", seconds=seconds, next_run_time=first, name=name, executor=name
        )

    def start(self) -> None:
        self._scheduler.start()

    def stop(self) -> None:
        """Waits for the jobs that are running."""
        self._scheduler.shutdown()
