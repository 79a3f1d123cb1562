"""Who hears of what: a real daemon, Prometheus and Alertmanager, on the files of `deploy -c`."""

import math
import time
from contextlib import contextmanager

import pandas as pd
import pytest

from monitor.config.durations import DAY, HOUR
from tests.cases.logs import day, decisions, during, fallen, hourly
from tests.cases.product import ClockedDaemon, models_for
from tests.services.programs import wait_for
from tests.services.stack import alerting

pytestmark = pytest.mark.slow

WHO = "--by", "on-call", "--text", "Seen"


@pytest.fixture
def watched(tmp_path, webhook, fairmon):
    """Starts all three on the logs' first days. `heard` gives what was sent since its last call."""

    @contextmanager
    def start(logs, owners, now):
        models, logs = models_for(logs)
        models = [model | {"owner": owner} for model, owner in zip(models, owners, strict=True)]
        daemon, log, out = ClockedDaemon(tmp_path, models, now), pd.concat(logs), tmp_path / "out"
        daemon.backfill(log[log.ts < now])
        assert fairmon("deploy", out, "-c", daemon.config).status == 0
        address = daemon.start().http.base_url.netloc.decode()
        with alerting(tmp_path, address, webhook, files=out) as prometheus:

            def heard():
                """Each notification's receiver, status and alert."""
                last = daemon.value("fairmon_last_evaluation_timestamp_seconds")
                wait_for(
                    lambda: prometheus.query(f"fairmon_last_evaluation_timestamp_seconds >= {last}")
                )
                ruled = f"timestamp(fairmon:groups_judged) > {time.time() + 1}"
                wait_for(lambda: prometheus.query(ruled), "the rules")
                time.sleep(2.5)  # Alertmanager's two waits
                daemon.sent, webhook.received = webhook.received, []
                names = (
                    (to, one["status"], one["groupLabels"]["alertname"]) for to, one in daemon.sent
                )
                return sorted(
                    (to, status, name.removeprefix("Fairmon")) for to, status, name in names
                )

            yield daemon, log, heard
        daemon.stop()

    return start


def harmed(seed, start, end=math.inf, fall=0.4):
    log = decisions(13, 3000, seed=seed)
    return hourly(fallen(log, during(log, start, end, group="a"), fall))


def pages_in(heard):
    return [one for one in heard if one[0].endswith("/page")]


def test_a_drill_reaches_its_owner_alone_and_a_fault_in_forty_models_sends_five(watched):
    logs = {f"m{seed}": harmed(seed, day(10), day(11)) for seed in range(40)}
    owners = [f"team{seed % 5}" for seed in range(40)]
    with watched(logs, owners, day(10)) as (daemon, log, heard):
        daemon.command("drill", "--model", "m7", "--by", "on-call")
        daemon.evaluate()
        assert heard() == [("/team2/page", "firing", "Drill")]
        assert daemon.sent[0][1]["commonAnnotations"]["summary"].startswith("TEST")

        sent = []
        for hours in (3, 6, 9, 12, 24):
            daemon.deliver(log, day(10, hours))
            sent += [one for one in pages_in(heard()) if one[1] == "firing"]
        assert sent == [(f"/team{n}/page", "firing", "DisparateImpactDrift") for n in range(5)]
        assert len(daemon.samples("fairmon_incident_open", severity="page")) == 40

        sent = []
        for hours in (3, 6, 12, 47):
            daemon.deliver(log, day(11, hours))
            sent += pages_in(heard())
        assert sorted(sent) == [
            (f"/team{n}/page", "resolved", "DisparateImpactDrift") for n in range(5)
        ]


def test_each_closing_a_plan_and_an_edit_notify_as_the_manual_says(watched):
    owners = "fixed", "false_alarm", "intended", "planned", "edited"
    logs = {name: harmed(seed, day(10), fall=0.3) for seed, name in enumerate(owners)}
    with watched(logs, owners, day(10)) as (daemon, log, heard):
        period = "--from", "2024-01-11", "--to", "2024-01-20"
        daemon.command("plan", "--model", "planned", *period, "--by", "risk", "--reason", "New")
        daemon.run(log, day(11), DAY)
        told = [(f"/{one}/page", "firing", "DisparateImpactDrift") for one in sorted(owners)]
        assert heard() == told[:-1]
        description = daemon.sent[0][1]["commonAnnotations"]["description"]
        assert "favourable outcomes are lost (" in description

        ids = {one.model: one.id for one in daemon.firing() if not one.part_of}
        for name in owners[:3]:
            daemon.command("incident", "close", ids[name], "--as", name, *WHO)
        *kept, edited = daemon._settings["models"]
        daemon.configure(models=[*kept, edited | {"attributes": ["sex"]}])
        daemon.reload()
        sent = heard()
        assert pages_in(sent) == [(to, "resolved", name) for to, _, name in told[1:-1]]
        assert ("/edited/ticket", "firing", "NoLongerWatched") in sent

        daemon.run(log, day(12, 12), 12 * HOUR)
        assert [one for one in pages_in(heard()) if one[1] == "firing"] == told[1:3]


def test_a_page_that_steps_down_is_resolved_and_followed_by_a_ticket(watched):
    log = decisions(37, 3000)
    log = hourly(log[(log.ts < day(28)) | (log.index % 4 == 0)])
    with watched({"loans": log}, ["risk"], day(28)) as (daemon, log, heard):
        daemon.run(log, day(30), DAY)
        assert heard() == [("/risk/page", "firing", "GroupVolumeLow")]
        daemon.run(log, day(37), DAY)
        assert heard() == [
            ("/risk/page", "resolved", "GroupVolumeLow"),
            ("/risk/ticket", "firing", "GroupVolumeLow"),
        ]
