"""The dashboards on a real Prometheus: their past, the links to them, and the scrape."""

import gzip
import re
import time
from contextlib import contextmanager
from html import unescape

import numpy as np
import pandas as pd
import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from grafana.source.panels import STATES
from monitor.config.durations import DAY, HOUR, WEEK
from tests.cases.faults import with_fault
from tests.cases.logs import counted, day, decisions
from tests.cases.product import ClockedDaemon, model_with
from tests.services.grafana import Dashboard
from tests.services.programs import wait_for
from tests.services.prometheus import Prometheus

BLOCKS = "tsdb", "create-blocks-from", "openmetrics", "--max-block-duration=744h"
NOON = day(20, 12)
ODD = 'a "b" (c|d)'
SETTINGS = {
    "fields": {"version": "version", "score": "score"},
    "outcome": {"field": "step", "order": ["declined", "referred", "kept", "approved"]},
    "attributes": [{"field": "age", "reference": "old"}, {"field": "group", "reference": "r"}],
    "measures": [{"field": name, "better": "lower"} for name in ("apr", "fee")],
}
# Each fault, with the title of its panel, and the series that this must show.
FAULTS = {
    "di": (f"DI: {ODD}", "disparate_impact", {}),
    "age": ("DI: young", "disparate_impact", {"group": "young"}),
    "reference": (f"DI: {ODD}", "disparate_impact", {}),
    "step": (f"DI at the step: {ODD}", "disparate_impact_at_step", {"step": "referred"}),
    "fee": (f"Gap: {ODD}", "measure_gap", {"field": "fee"}),
    "canary": (f"New DI over old: {ODD}", "version_di_ratio", {"new": "v3.0", "window": ""}),
    "everybody": ("Favourable rate", "favorable_rate", {"group": ""}),
    "volume": (f"Decisions: {ODD}", "group_decisions", {}),
    "outage": ("All decisions", "model_decisions", {"group": ""}),
    "group_scores": (f"Shift: {ODD}", "score_shift", {}),
}


def log_of(kind, now):
    log = decisions(21, 6000, {"r": (0.5, 0.6), ODD: (0.5, 0.6)}, start=now // DAY * DAY - 20 * DAY)
    versions, refusals = ("v2.0", "v3.0"), ("referred", "kept")
    return with_fault(log[log.ts < now], kind, now - 10 * HOUR, ODD, versions, refusals)


@contextmanager
def scraped(folder, daemon):
    address = daemon.http.base_url.netloc.decode()
    (folder / "prometheus.yml").write_text(
        "scrape_configs: [{job_name: fairmon, scrape_interval: 1s,"
        f" static_configs: [{{targets: ['{address}']}}]}}]"
    )
    with Prometheus(folder / "prometheus.yml") as prometheus:
        wait_for(lambda: prometheus.query("up == 1"), "a scrape")
        yield prometheus


@contextmanager
def running(folder, kinds, now):
    models = [model_with(name=kind, match={"model": kind}, **SETTINGS) for kind in kinds]
    log = pd.concat([log_of(kind, now).assign(model=kind) for kind in kinds])
    daemon = ClockedDaemon(folder, models, now - 12 * HOUR, grafana_url="http://g.example/?orgId=2")
    daemon.backfill(log[log.ts < daemon.now])
    try:
        daemon.start().run(log, now, 4 * HOUR)
        yield daemon
    finally:
        daemon.stop()


@pytest.mark.slow
def test_each_kind_of_incident_links_to_its_own_series_whatever_was_open_before(tmp_path):
    with running(tmp_path, FAULTS, NOON + 600) as daemon, scraped(tmp_path, daemon) as prometheus:
        earliest_last = sorted(daemon.firing(), key=lambda one: -one.start)
        leaders = {one.model: one for one in earliest_last if not one.part_of}
        opened = None
        for kind, (title, metric, labels) in [*FAULTS.items(), *reversed(FAULTS.items())]:
            page = daemon.page(f"/incidents/{leaders[kind].id}")
            url = unescape(re.search(r'href="(http://g.example/d/[^"]*orgId=2)"', page)[1])
            opened = Dashboard.at(url, prometheus, after=opened)
            panels, window = opened.panels(), opened.values["window"][0]
            wanted = {"model": kind, "group": ODD, "window": window} | labels
            matchers = ",".join(f"{name}=`{value}`" for name, value in wanted.items())
            (own,) = prometheus.query(f"fairmon_{metric}{{{matchers}}}")
            assert panels[title][0][0]["value"][1] == own["value"][1], kind
            (firing,) = prometheus.query(f'fairmon_incident_value{{incident="{leaders[kind].id}"}}')
            assert panels["The linked incident"][0][0]["value"][1] == firing["value"][1], kind


@pytest.mark.slow
def test_the_history_loads_and_joins_the_scraped_series_in_every_banded_panel(tmp_path, promtool):
    now, path = time.time(), tmp_path / "history.om"
    with running(tmp_path, ["di"], now) as daemon:
        told = daemon.command("history", "--from", "2w", "--to", "now", "-o", path)
        assert (
            sum(len(one.samples) for one in text_string_to_metric_families(path.read_text()))
            == told["samples"]
        )
        promtool(*BLOCKS, path, tmp_path / "prometheus.data")
        with scraped(tmp_path, daemon) as prometheus:
            end = time.time()
            span, linked = (end - WEEK, end, 900), {"attribute": "group", "window": "1d"}
            for name in ("overview", "model", "evidence"):
                dashboard = Dashboard(name, prometheus, span, **linked)
                with_past = {
                    re.sub(r": \$.*|$", "", panel["title"])
                    for panel in dashboard.json["panels"]
                    if "history" in str(panel.get("targets")) and panel["type"] == "timeseries"
                }
                lengths = {
                    title: {len(line["values"]) for lines in results for line in lines}
                    for title, results in dashboard.panels().items()
                    if title.partition(": ")[0] in with_past and results[0]
                }
                assert len(lengths) >= 2
                assert lengths == {title: {WEEK // 900 + 1} for title in lengths}


def test_the_history_has_what_the_daemon_exported_at_that_hour_and_nothing_of_one_person(tmp_path):
    now, path = NOON, tmp_path / "history.om"
    with running(tmp_path, ["fee"], now) as daemon:
        lone = counted(now - 60, lone=(1, 1)).assign(model="fee", step="approved", fee=77.0)
        daemon.post(lone.assign(age="old"))
        daemon.evaluate()
        daemon.command("history", "--from", "1h", "--to", "now", "-o", path)
        live = {(one.name, *sorted(one.labels.items())): one.value for one in daemon.samples()}
    last = [
        one
        for family in text_string_to_metric_families(path.read_text())
        for one in family.samples
        if one.timestamp.sec == now
    ]
    assert len(last) > 200
    assert "lone" not in path.read_text()
    for name, labels, value, *_ in last:
        del labels["job"], labels["instance"]
        tolerance = 1e-3 if "_band_" in name else 1e-9  # an edge is found by iteration
        assert value == pytest.approx(live[name, *sorted(labels.items())], rel=tolerance), labels


def test_a_history_that_no_daemon_has_judged_has_bands_and_stops_three_hours_ago(tmp_path, fairmon):
    now, path = time.time(), tmp_path / "history.om"
    daemon = ClockedDaemon(tmp_path, [model_with()], now)
    daemon.backfill(decisions(20, 500, start=now // DAY * DAY - 20 * DAY))
    seal = daemon.command("record", "verify")["seal"]
    told = daemon.command("history", "--from", "3d", "-o", path, "--namespace", "eu")
    assert 3 * HOUR <= now - pd.Timestamp(told["to"]).timestamp() < 4 * HOUR
    assert re.search(r'fairmon_disparate_impact_band_lower\{.*namespace="eu"', path.read_text())
    assert daemon.command("record", "verify")["seal"] == seal
    asked = "history", "-c", daemon.config, "-o", path, "--from"
    assert "is not before" in fairmon(*asked, "1h").error
    assert "no decisions" in fairmon(*asked, "2001-01-01", "--to", "2002-01-01").error


def test_a_scrape_is_compressed_if_it_asks_and_follows_each_evaluation(tmp_path):
    with running(tmp_path, ["di"], NOON) as daemon:

        def scrape(encoding):
            asking = daemon.http.stream("GET", "/metrics", headers={"accept-encoding": encoding})
            with asking as answer:
                return b"".join(answer.iter_raw())

        def figures(text):
            return [
                line for line in text.splitlines() if not line.startswith((b"process", b"python"))
            ]

        for later in (0, 0, HOUR):
            daemon.evaluate(NOON + later)
            plain, packed = scrape("gzip;q=0"), scrape("gzip")
            assert (
                figures(gzip.decompress(packed))
                == figures(plain)
                == figures(gzip.decompress(scrape("gzip")))
            )
            assert 5 * len(packed) < len(plain)


@pytest.mark.slow
def test_a_short_incident_shows_in_a_month_and_an_open_one_while_fairmon_is_down(
    tmp_path, promtool
):
    now, model = time.time() // HOUR * HOUR, 'job="fairmon",model="m"'
    short, down = np.arange(now - DAY + 600, now - DAY + 3000, 15), now - 2 * HOUR
    of_state = f'{model},signal="di_drift",attribute="group",group="a",state='
    series = {
        f"fairmon_model_info{{{model}}}": [down],
        f'fairmon_state{{{of_state}"ok"}}': np.arange(now - 2 * DAY, short[0], 60),
        f'fairmon_state{{{of_state}"out_of_band"}}': short,
        f'fairmon_incident_open{{{model},incident="short",severity="page"}}': short,
        f'fairmon_incident_info{{{model},incident="held",headline="It fell",charts="x"}}': [down],
        f'fairmon:alert_firing{{{model},incident="held",severity="page"}}': [now],
    }
    lines = [f"{name} 1 {at:.0f}" for name, times in series.items() for at in times]
    (tmp_path / "made.om").write_text("\n".join([*lines, "# EOF\n"]))
    promtool(*BLOCKS, tmp_path / "made.om", tmp_path / "prometheus.data")
    (tmp_path / "prometheus.yml").write_text("{}")
    with Prometheus(tmp_path / "prometheus.yml") as prometheus:
        month = now - 30 * DAY, now, HOUR
        overview, one = (
            Dashboard(name, prometheus, month).panels() for name in ("overview", "model")
        )
    (troubles,), (states,) = (
        overview["Models that needed attention"][0],
        one["State of di_drift"][0],
    )
    assert [value for _, value in troubles["values"]] == ["2"]
    assert states["values"][-1][1] == str(list(STATES).index("out_of_band"))
    assert [row["metric"]["headline"] for row in overview["Open incidents"][0]] == ["It fell"]
    assert overview["Incidents"][0][0]["value"][1] == "1"
