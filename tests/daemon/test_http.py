"""The daemon without Kafka: posts in, metrics and pages out."""

import gzip
import json
import signal
import time

import httpx
import pytest
import yaml

from monitor.client import DecisionLog
from tests.formats.writers import cloud_event
from tests.services.daemon import Fairmon
from tests.services.programs import wait_for

pytestmark = pytest.mark.slow

MODEL = {
    "name": "loans",
    "fields": {"time": "ts", "id": "id", "count": "n"},
    "outcome": {"field": "approved", "favorable": [True]},
    "attributes": [{"field": "group", "reference": "R"}],
}
TOKEN = "a-token-of-some-length"


def decisions(age=0, **groups):
    rows = [(g, y, n) for g, (x, size) in groups.items() for y, n in ((True, x), (False, size - x))]
    return [{"ts": time.time() - age, "group": g, "approved": y, "n": n} for g, y, n in rows]


@pytest.fixture
def daemon(tmp_path):
    with Fairmon(tmp_path, {"models": [MODEL]}) as running:
        yield running


def test_only_the_window_counts_on_every_interface(daemon, fairmon, promtool):
    daemon.post(
        decisions(age=30 * 86_400, A=(0, 10), R=(10, 10)) + decisions(age=1, A=(5, 10), R=(5, 10))
    )
    assert daemon.post({"ts": "2099-01-01T00:00:00Z", "approved": True, "n": 1})["rejected"] == {
        "future_time": 1
    }
    wait_for(lambda: daemon.value("fairmon_disparate_impact", window="7d") == 1)
    assert daemon.value("fairmon_group_decisions", group="A", window="1h") == 10
    assert daemon.value("fairmon_group_favorable", group="A", window="1d") == 5
    assert daemon.value("fairmon_decisions_total", model="loans") == 40
    assert daemon.value("fairmon_records_rejected_total", reason="future_time") == 1
    assert (
        daemon.http.get("/v1/status").json()["models"][0]["groups"][0]["windows"]["1h"]["di"] == 1
    )
    assert (
        yaml.safe_load(daemon.http.get("/models/loans/card.yaml").text)["disparate_impact"][0]["di"]
        == 1
    )
    since = time.strftime("%Y-%m-%d", time.gmtime(time.time() - 7 * 86_400))
    assert (
        fairmon("audit", "-c", daemon.config, "--from", since, "--format", "json").json[
            "comparisons"
        ][0]["di"]
        == 1
    )
    promtool("check", "metrics", input=daemon.http.get("/metrics").text)


def test_names_stay_text_and_what_is_undefined_is_left_out(daemon, page, promtool):
    name = '<script>alert("\\x")</script>'
    daemon.post(decisions(age=1, **{name: (2, 5), "R": (0, 5)}))
    wait_for(lambda: daemon.value("fairmon_group_decisions", group=name) == 5)
    assert daemon.samples("fairmon_disparate_impact") == []
    promtool("check", "metrics", input=daemon.http.get("/metrics").text)
    page.goto(f"{daemon.url}/models/loans")
    assert (page.locator("main script").count(), name in page.inner_text("main")) == (0, True)
    assert "Cannot tell" in page.inner_text("main")


def test_an_answered_post_survives_kill_9_and_its_retry_counts_once(daemon):
    lines = [
        json.dumps(record | {"id": number})
        for number, record in enumerate(decisions(age=1, R=(3, 10)))
    ]
    body = gzip.compress("\n".join([*lines, "{oops"]).encode())

    def post():
        return daemon.http.post(
            "/v1/decisions", content=body, headers={"content-encoding": "gzip"}
        ).json()

    assert post() == {"read": 3, "counted": 2, "rejected": {"malformed": 1}}
    daemon.stop(signal.SIGKILL)
    daemon.start()
    assert post() == {"read": 3, "counted": 0, "rejected": {"duplicate": 2, "malformed": 1}}
    wait_for(lambda: daemon.value("fairmon_group_decisions", window="1h") == 10)


def test_a_request_then_kill_9_then_its_response_twice_is_one_decision(tmp_path):
    model = {
        "name": "m",
        "outcome": {"field": "response.approved", "favorable": [True]},
        "attributes": ["request.group"],
    }

    def log(half, payload):
        body, headers = cloud_event(half, "call-1", payload, "ce-")
        daemon.http.post("/v1/kserve", content=body, headers=dict(headers)).raise_for_status()

    with Fairmon(tmp_path, {"models": [model]}) as daemon:
        log("request", {"instances": [{"group": "A"}]})
        daemon.stop(signal.SIGKILL)
        daemon.start()
        for _ in range(2):
            log("response", {"predictions": [{"approved": True}]})
        assert daemon.value("fairmon_decisions_total") == 1
        wait_for(lambda: daemon.value("fairmon_group_decisions", group="(rare)", window="1h") == 1)


def test_sighup_takes_good_settings_and_keeps_the_old_over_bad_ones(daemon):
    daemon.post(decisions(age=1, A=(5, 10), R=(5, 10)))
    daemon.configure(models=[MODEL | {"flor": 0.9}])
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: daemon.value("fairmon_settings_reload_ok") == 0)
    assert "did you mean 'floor'" in daemon.log.read_text()
    wait_for(lambda: daemon.value("fairmon_disparate_impact", model="loans") == 1)
    daemon.configure(models=[MODEL | {"name": "other"}])
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: daemon.value("fairmon_settings_reload_ok") == 1)
    assert 'model="loans"' not in daemon.http.get("/metrics").text


def test_sigterm_exits_cleanly_and_the_log_is_json_without_records(daemon):
    daemon.http.post(
        "/v1/decisions", content=b'{"group": "a secret", "ts": "a secret", "approved": true}'
    )
    daemon.process.terminate()
    assert daemon.process.wait(10) == 0
    lines = daemon.log.read_text().splitlines()
    assert json.loads(lines[-1])["message"] == "Stopped"
    assert all(json.loads(line) and "secret" not in line for line in lines)


def test_rejected_records_are_listed_by_position(daemon, fairmon):
    daemon.post([*decisions(R=(1, 1)), {"ts": time.time(), "group": "A", "n": 1}])
    (record,) = fairmon("rejected", "-c", daemon.config, "--format", "json").json["rejected"]
    assert (record["position"], record["reason"]) == (
        "POST /v1/decisions, record 3",
        "missing_outcome",
    )
    assert "missing_outcome" in fairmon("rejected", "-c", daemon.config).out


def test_past_a_limit_the_refusal_is_clear(daemon):
    bomb = gzip.compress(b" " * (200 << 20), 1)
    assert (
        daemon.http.post(
            "/v1/decisions", content=bomb, headers={"content-encoding": "gzip"}
        ).status_code
        == 413
    )
    deep = b'{"a":' * 100_000 + b"1" + b"}" * 100_000
    assert daemon.http.post("/v1/decisions", content=deep).json()["counted"] == 0
    assert daemon.http.get("/incidents/none").status_code == 404
    assert daemon.http.get("/healthz").is_success


def test_another_origins_page_can_neither_post_nor_read(daemon, webhook, page):
    page.goto(webhook.url)
    script = """async ([url, body]) => {
        await fetch(url + "/v1/decisions", {method: "POST", mode: "no-cors", body}).catch(() => {});
        return fetch(url + "/v1/status").then(() => "read", () => "refused");
    }"""
    assert page.evaluate(script, [daemon.url, json.dumps(decisions(R=(1, 1)))]) == "refused"
    assert daemon.value("fairmon_decisions_total") == 0
    assert daemon.http.get("/metrics", headers={"host": "rebound.example"}).status_code == 403


def test_with_a_token_only_health_checks_are_open_and_the_client_sends_it(tmp_path):
    with Fairmon(tmp_path, {"models": [MODEL], "token": TOKEN}) as daemon:
        statuses = [
            httpx.get(daemon.url + path, trust_env=False).status_code
            for path in ("/", "/metrics", "/healthz")
        ]
        assert statuses == [401, 401, 200]
        with DecisionLog(daemon.url, token=TOKEN) as log:
            for record in decisions(A=(5, 10)):
                log.log(record)
        assert daemon.value("fairmon_decisions_total") == 10
    assert TOKEN not in daemon.log.read_text()


def test_the_client_never_raises_counts_what_it_drops_and_delivers_after_an_outage(daemon):
    daemon.stop()
    with DecisionLog(daemon.url, max_waiting_bytes=2000) as log:
        for _ in range(100):
            log.log(decisions(A=(1, 1))[0])
        log.log(unwritable=object())
        assert not log.flush(0.2)
        daemon.start()
        assert log.flush(30)
        stats = log.stats()
    assert 0 < daemon.value("fairmon_decisions_total") == stats.counted < 100
    assert stats.counted + sum(stats.dropped.values()) == 101


def test_a_largest_request_of_empty_arrays_takes_memory_in_proportion(daemon):
    record = b'{"group":[' + b"[]," * 1_390_000 + b"[]]}\n"
    before = daemon.peak_megabytes()
    assert daemon.http.post("/v1/decisions", content=record * 8).json()["read"] == 8
    assert daemon.peak_megabytes() - before < 300


def test_kserve_is_told_and_the_log_says_why_its_events_are_refused(tmp_path):
    body, headers = cloud_event("request", "call-1", {"instances": [[1]]}, "ce-")
    with Fairmon(tmp_path, {"models": [MODEL], "token": TOKEN}) as daemon:
        url = f"{daemon.url}/v1/kserve"
        refused = httpx.post(url, content=body, headers=dict(headers), trust_env=False)
        health, headers = cloud_event("request", "call-2", b"", "ce-")
        passed = daemon.http.post(url, content=health, headers=dict(headers))
    assert (refused.status_code, "never retries" in daemon.log.read_text()) == (401, True)
    assert passed.json() == {"read": 0, "counted": 0, "rejected": {}}
