"""Runs the daemon's periodic jobs."""

import threading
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
        self._turns, self._stopping = turns, threading.Event()
        self._scheduler = BackgroundScheduler(
            timezone=UTC, job_defaults={"misfire_grace_time": None, "coalesce": True}
        )

    def repeat(self, job: Callable[[], bool | None], seconds: float, first_in: float) -> None:
        """A job that gives True has more to do, and runs again at once."""

        def run() -> None:
            has_more: bool | None = True
            while has_more and not self._stopping.is_set():
                with self._turns.job():
                    has_more = job()
            pa.default_memory_pool().release_unused()

        name = job.__qualname__
        first = datetime.now(UTC) + timedelta(seconds=first_in)
        self._scheduler.add_executor(ThreadPoolExecutor(1), name)
        self._scheduler.add_job(
            run, "interval", seconds=seconds, next_run_time=first, name=name, executor=name
        )

    def start(self) -> None:
        self._scheduler.start()
        threading.Thread(target=self._keep_time, name="clock", daemon=True).start()

    def stop(self) -> None:
        """Waits for the jobs that are running."""
        self._stopping.set()
        self._scheduler.shutdown()

    def _keep_time(self) -> None:
        """APScheduler waits for the time of day, so a clock that steps back would hold it up."""
        while not self._stopping.wait(1):
            now = datetime.now(UTC)
            for job in self._scheduler.get_jobs():
                if job.next_run_time > now + 2 * job.trigger.interval:
                    job.modify(next_run_time=now)
