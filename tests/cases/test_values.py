"""Which values get a name, and what a deletion or a new spelling does to them."""

import re

import numpy as np
import pandas as pd
import pytest

from monitor.config.durations import HOUR, MINUTE
from tests.cases.logs import counted, day, decisions, during
from tests.cases.product import model_with

NOW = day(10, 12)
ADDRESS = "ann.lee@example.org"


def delete(daemon, start, end):
    since, until = (pd.Timestamp(time, unit="s").isoformat() for time in (start, end))
    why = "--by", "risk", "--reason", "a shifted column"
    daemon.command("counts", "delete", "--model", "loans", "--from", since, "--to", until, *why)
    daemon.evaluate(daemon.now + 15)


def size_of(daemon, group, window="1d"):
    return daemon.value("fairmon_group_decisions", group=group, window=window)


def test_a_value_is_rare_until_it_has_been_seen_five_times(daemon_at):
    daemon = daemon_at(NOW, decisions(11))
    for seen in range(1, 6):
        daemon.post(counted(daemon.now, island=(1, 1)))
        daemon.evaluate(daemon.now + MINUTE)
        expected = (None, seen) if seen < 5 else (5, None)
        assert (size_of(daemon, "island"), size_of(daemon, "(rare)") or None) == expected


@pytest.mark.parametrize("times", [1, 20, 400])
def test_a_deleted_value_is_gone_from_the_metrics_and_the_stores_files(daemon_at, times):
    log = decisions(12).assign(band="low")
    daemon = daemon_at(NOW, log, strata=["band"])
    daemon.post(counted(NOW, **{ADDRESS: (0, times)}).assign(band=ADDRESS))
    daemon.run(log, day(11, 6), 3 * HOUR)  # a baseline is learned meanwhile
    assert (ADDRESS in daemon.page("/metrics")) == (times >= 5)
    alerts = daemon.incidents()
    assert (ADDRESS in {alert.group for alert in daemon.firing()}) or times < 400
    delete(daemon, NOW, NOW + HOUR)
    assert {alert.id for alert in daemon.incidents()} >= {alert.id for alert in alerts}
    assert "(deleted)" not in {alert.group for alert in daemon.firing()}

    def traces():
        files = b"".join(path.read_bytes() for path in daemon.config.parent.glob("fairmon.db*"))
        records = [f"/incidents/{alert.id}" for alert in alerts]
        shown = "".join(map(daemon.page, ("/metrics", "/v1/status", "/models/loans", *records)))
        return files.count(ADDRESS.encode()) + shown.count(ADDRESS)

    assert traces() == 0
    daemon.run(log, day(11, 7), HOUR)
    daemon.restart()
    assert traces() == 0
    assert daemon.states("di_drift")["a"] == "ok"


@pytest.mark.slow
def test_the_newest_of_hourly_versions_has_its_own_counts(daemon_at):
    log = decisions(22)
    log["version"] = "build-" + ((log.ts - day(0)) // HOUR).astype(str)
    daemon = daemon_at(day(10), log, fields={"version": "version"})
    daemon.run(log, day(21, 12), 12 * HOUR)
    last_two = log[during(log, day(21, 12) - 2 * HOUR, day(21, 12))]
    path = daemon.config.with_name("counts.csv")
    daemon.command(
        "counts", "export", "--from", "2024-01-22T10:00", "--facet", "version", "-o", path
    )
    exported = pd.read_csv(path).groupby("level").n.sum()
    assert exported.to_dict() == last_two.groupby("version").size().to_dict()
    side_by_side = decisions(1, 100_000, start=daemon.now)
    side_by_side["version"] = np.resize([last_two.version.iloc[-1], "newest"], len(side_by_side))
    daemon.run(side_by_side, daemon.now + HOUR, HOUR)
    assert "newest" in daemon.page("/v1/releases/loans")


@pytest.mark.parametrize("fields", [{}, {"id": "id"}])
def test_a_batch_counts_again_under_its_key_for_the_period_that_was_deleted(daemon_at, fields):
    daemon = daemon_at(NOW, fields=fields)
    batch = decisions(11)
    batch = batch[during(batch, NOW - 2 * HOUR, NOW)].reset_index(names="id")

    def post():
        body, key = batch.to_json(orient="records", lines=True), {"Idempotency-Key": "batch-1"}
        answer = daemon.http.post("/v1/decisions", content=body, headers=key).json()
        daemon.evaluate(daemon.now + 15)
        return answer["counted"], sum(size_of(daemon, group) for group in "rab")

    assert post() == post() == (len(batch), len(batch))
    delete(daemon, NOW - HOUR, NOW)
    assert post() == post() == (during(batch, NOW - HOUR).sum(), len(batch))
    delete(daemon, NOW - 2 * HOUR, NOW)
    assert post() == (len(batch), len(batch))


def test_a_new_spelling_keeps_the_history_and_the_record_says_what_to_correct(daemon_at):
    def spelled(*favorable):
        return model_with(outcome={"field": "decision", "favorable": favorable})

    log = decisions(11)
    log["decision"] = np.where(log.approved, "approve", "deny")
    log.loc[during(log, NOW - 3 * HOUR, approved=1), "decision"] = "approved"
    daemon = daemon_at(NOW - 4 * HOUR, log, models=[spelled("approve")])
    daemon.run(log, NOW, HOUR)
    week = log[during(log, NOW - 7 * 24 * HOUR, NOW, group="a")]
    wrong = during(log, 0, NOW, decision="approved").sum()

    assert [alert.signal for alert in daemon.firing()] == ["outcome_rate"]
    daemon.configure(models=[spelled("approve", "approved")])
    checked = daemon.command("check")
    daemon.reload()
    daemon.evaluate()
    assert (checked["starts_afresh"], size_of(daemon, "a", "7d")) == ({}, len(week))
    advice = checked["to_correct"]["loans"]
    assert f"stay so: {wrong}." in advice
    assert "--from 2024-01-11T09:00Z --to 2024-01-11T12:00Z" in advice
    assert advice in re.sub("</?code>", "`", daemon.page("/models/loans"))

    delete(daemon, NOW - 3 * HOUR, NOW)
    daemon.backfill(log[during(log, NOW - 3 * HOUR, NOW)])
    daemon.evaluate(NOW)
    assert daemon.value("fairmon_group_favorable", group="a", window="7d") == week.approved.sum()
    assert (daemon.command("check")["to_correct"], daemon.firing()) == ({}, [])
