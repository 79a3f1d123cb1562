"""Counting gives way to a job for a time that follows from its own work."""

import pytest

from monitor.daemon import ingest


class Clocks:
    """Stands for both the clocks and the wait, which only notes how long it was to be."""

    def __init__(self):
        self.now, self.cpu, self.waits = 1000.0, 0.0, []

    def monotonic(self):
        return self.now

    def thread_time(self):
        return self.cpu

    def wait_for(self, is_over, patience):
        self.waits.append(0 if is_over() else max(patience, 0))


@pytest.mark.parametrize(
    ("worked", "idled", "wait"), [(0.1, 0, 0.4), (0.1, 0.3, 0.1), (0.1, 2, 0), (5, 0, 2)]
)
def test_a_busy_thread_waits_while_a_job_runs_and_only_then(monkeypatch, worked, idled, wait):
    clocks, shared = Clocks(), ingest.Turns()
    monkeypatch.setattr(ingest, "time", clocks)
    monkeypatch.setattr(shared._changed, "wait_for", clocks.wait_for)

    def batch():
        shared.give_way()
        clocks.now, clocks.cpu = clocks.now + worked + idled, clocks.cpu + worked

    batch()
    with shared.job():
        batch()
    batch()
    assert clocks.waits == pytest.approx([0, wait, 0])
