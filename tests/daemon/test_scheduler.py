from datetime import datetime, timedelta

from monitor.daemon.daemon import Scheduler
from monitor.daemon.ingest import Turns
from tests.services.programs import wait_for


def test_jobs_go_on_when_the_clock_steps_back(monkeypatch):
    class SteppedBack(datetime):
        @classmethod
        def now(cls, zone=None):
            return datetime.now(zone) - timedelta(hours=1)

    runs, scheduler = [], Scheduler(Turns())
    scheduler.repeat(lambda: runs.append(1), 0.1, first_in=0)
    scheduler.start()
    try:
        wait_for(lambda: runs)
        for module in ("apscheduler.schedulers.base", "monitor.daemon.daemon"):
            monkeypatch.setattr(f"{module}.datetime", SteppedBack)
        before = len(runs)
        wait_for(lambda: len(runs) > before + 5, "further runs", timeout=10)
    finally:
        scheduler.stop()
