"""History outlives the settings, and replicas agree on them."""

import threading
import time

import httpx
import pytest

from monitor.counting.counts import Facet
from monitor.daemon.daemon import Daemon
from monitor.daemon.evaluation import EvaluationJob
from monitor.store import record, watches
from tests.services.programs import wait_for
from tests.store.ingesting import LOANS, NOW, decisions, recount

RECORDS = decisions(release="1", age=30, v="a")
BEFORE = {"match": {"release": "1"}, "fields": {"time": "ts", "id": "id", "version": "v"}}


def outcome(**changes):
    return {"outcome": LOANS["outcome"] | changes}


def fields(**changes):
    return {"fields": BEFORE["fields"] | changes}


def announced(site):
    return " ".join(site.run("check").json["starts_afresh"].get("loans", []))


def open_incident(site):
    row = dict.fromkeys(["signal", "attribute", "group", "settings_hash"], "x")
    row |= {"id": "abc", "ledger": site.store.ledger_of(site.model), "model": "loans", "start": NOW}
    row |= {"evidence": "{}", "severity": "page", "planned": False}
    with site.store.transaction() as connection:
        connection.execute(watches.alerts.insert(), row)


def ending_and_record(site):
    with site.store.reading() as connection:
        texts = [entry.text for entry in record.entries(connection, "loans")]
        return watches.alert(connection, "abc")["ended_as"], " ".join(texts)


def post(daemon, records):
    return httpx.post(f"{daemon.url}/v1/decisions", json=records, trust_env=False).json()


@pytest.mark.parametrize(
    "edit",
    [
        outcome(unfavorable=["no"]),
        outcome(favorable=["yes", "approved"]),
        outcome(order=["no", "maybe", "yes"]),
        fields(time_format="epoch_s"),
        {"timezone": "Etc/UTC"},
        {"timezone": "America/New_York"},  # no time was written without a zone
        {"match": {"release": ["1", "2"]}},
        {"missing": ["withheld"]},
        {"shadow": {"v": "b"}},
        {"aliases": {"sex": "gender", "decision": "result"}},
        outcome(field="result")
        | fields(version="model")
        | {"aliases": {"result": "decision", "model": "v"}},
    ],
)
def test_an_edit_that_changes_no_past_count_keeps_counts_and_ids(site, edit):
    site.configure(**BEFORE).stream().send(RECORDS)
    ledger = site.store.ledger_of(site.model)
    site.configure(**BEFORE | edit)
    assert "Its counts" not in announced(site)
    assert site.counts() == recount(RECORDS)
    assert site.stream().send(RECORDS).counted == 0
    assert site.store.ledger_of(site.model) == ledger
    assert site.store.read(site.model, Facet.VERSION)["n"].to_numpy().sum() == len(RECORDS)


@pytest.mark.parametrize(
    ("edit", "why"),
    [
        (outcome(favorable=["yes", "no"]), "'no' was counted as unfavourable"),
        (outcome(unfavorable=["declined"]), "'no' was counted as unfavourable"),
        ({"missing": ["no"]}, "'no' was counted as unfavourable"),
        (outcome(field="result"), "list decision under `aliases`"),
        ({"match": {"release": "2"}}, "`match` leaves out"),
        (fields(time="decided"), "`fields.time`"),
        ({"timezone": "Asia/Tokyo"}, "`timezone`"),
    ],
)
def test_any_other_edit_is_announced_and_can_be_taken_back(site, edit, why):
    records = [record | {"ts": "2024-01-01 10:00"} for record in RECORDS]
    site.configure(**BEFORE).stream().send(records)
    assert why in announced(site.configure(**BEFORE | edit))
    site.stream()
    assert site.counts() == {}
    assert site.configure(**BEFORE).counts() == recount(records)


def test_swapping_day_and_month_starts_afresh(site):
    site.configure(**fields(time_format="%d/%m/%Y")).stream().send(decisions(ts="02/01/2024"))
    assert "time_format" in announced(site.configure(**fields(time_format="%m/%d/%Y")))


def test_check_names_the_attribute_or_facet_that_starts_afresh(any_site):
    any_site.configure(**BEFORE).stream().send(RECORDS)
    any_site.configure(**BEFORE | fields(version="age"), attributes=["sex", "age"])
    assert "attribute 'age' starts afresh" in announced(any_site)
    assert "`fields.version` start afresh" in announced(any_site)
    assert any_site.counts() == recount(RECORDS)


@pytest.mark.parametrize(("name", "alias"), [("sex", "gender"), ("gender", "sex")])
def test_a_renamed_field_is_followed_under_either_name(site, name, alias):
    site.stream().send(RECORDS[:100])
    site.configure(attributes=[name], aliases={name: alias})
    assert announced(site) == ""
    renamed = [{k.replace("sex", "gender"): v for k, v in record.items()} for record in RECORDS]
    assert site.stream().send(renamed).counted == 200
    assert site.counts() == {(name, group): n for (_, group), n in recount(RECORDS).items()}


def test_a_value_that_comes_to_mean_missing_leaves_the_past_groups_too(site):
    site.stream().send(RECORDS)
    assert set(site.configure(missing=["m"]).counts()) == {("sex", "F"), ("sex", "unknown")}


@pytest.mark.parametrize(
    ("edit", "ended_as", "told"),
    [
        (
            outcome(unfavorable=["no"]),
            None,
            "Changed: `outcome.unfavorable` from nothing to [no]. The history is kept.",
        ),
        (outcome(favorable=["no"]), "settings", "start afresh: '"),
        ({"name": "cards"}, "settings", "no longer in the settings"),
    ],
)
def test_the_daemon_records_an_edit_and_ends_the_incidents_that_it_orphans(
    any_site, monkeypatch, caplog, edit, ended_as, told
):
    monkeypatch.setattr(EvaluationJob, "run", lambda self: None)
    with Daemon(any_site.settings) as daemon:
        post(daemon, RECORDS)
        open_incident(any_site)
        daemon.reload(lambda: any_site.configure(**edit).settings)
    ending, texts = ending_and_record(any_site)
    assert (ending, told in texts, told in caplog.text) == (ended_as, True, True)


@pytest.mark.slow
def test_replicas_with_different_settings_lose_nothing_and_say_so(any_site):
    loans, cards = (LOANS | {"name": name, "match": {"m": name}} for name in ("loans", "cards"))
    old = any_site.configure({"models": [loans]}).settings
    new = any_site.configure({"models": [loans | {"history": "4w"}, cards]}).settings
    records = decisions(m="cards")
    with Daemon(old) as first:
        with Daemon(new) as second:
            assert (
                post(first, records[:150])["counted"]
                == post(second, records[150:])["counted"]
                == 150
            )
            assert first.settings.models == second.settings.models == new.models
            assert not first.health.settings_agree
            assert not second.health.settings_agree
        # The rollout is taken back.
        assert post(first, records)["rejected"] == {"no_model": 300}
        assert (first.settings.models, first.health.settings_agree) == (old.models, True)
    assert any_site.configure(**cards).counts() == recount(records)


def test_the_daemon_is_healthy_throughout_a_reload(site, monkeypatch):
    evaluating, statuses = threading.Event(), set()
    with Daemon(site.settings) as daemon:
        wait_for(lambda: daemon.report)
        monkeypatch.setattr(EvaluationJob, "run", lambda self: (evaluating.set(), time.sleep(0.2)))
        reload = threading.Thread(target=daemon.reload, args=[lambda: site.settings])
        reload.start()
        with httpx.Client(trust_env=False) as client:
            while reload.is_alive():
                statuses.add(client.get(f"{daemon.url}/healthz").status_code)
    assert (statuses, evaluating.is_set()) == ({200}, True)


@pytest.mark.parametrize("has_ids", [True, False])
def test_rows_that_were_rejected_are_not_called_loaded_once_the_settings_take_them(site, has_ids):
    records = [*decisions(200), *decisions(100, sex="M", decision="granted")]
    fields = {"fields": {"time": "ts"} | ({"id": "id"} if has_ids else {})}
    assert (
        site.configure(**outcome(unfavorable=["no"]), **fields).backfill(records)["counted"] == 200
    )
    assert site.backfill(records)["counted"] == 0
    site.configure(**outcome(favorable=["yes", "granted"], unfavorable=["no"]), **fields)
    if not has_ids:
        assert "counts delete" in site.run("backfill", site.config.with_name("log.csv")).error
        site.delete("2024-01-01", "2024-01-04")
    site.backfill(records)
    assert site.backfill(records)["counted"] == 0
    assert sum(n for n, _ in site.counts().values()) == 300
