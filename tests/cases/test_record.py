"""From a page to the people whom it concerns, on a record that can be relied on."""

import re
import shutil
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa

from benchmarks import impact
from monitor.config.durations import DAY, HOUR, MINUTE
from monitor.store import record
from monitor.store.store import Store
from tests.cases.logs import counted, day, decisions, during, fallen
from tests.cases.product import ClockedDaemon, model_with, models_for
from tests.pages.reading import text_of

JANUARY = "--from", "2024-01-01", "--to", "2024-02-01"
WHO = "--by", "on-call", "--text", "Seen"
NARROW = {"r": (0.5, 0.6), "a": (0.3, 0.42), "b": (0.2, 0.6)}


def leaders(daemon, *flags):
    listed = daemon.command("incident", "list", *flags)["incidents"]
    return [one for one in listed if one["part_of"] is None]


@pytest.fixture
def daemon(tmp_path, store_url):
    """On either database. Its group `a` has lost half of its approvals for a day."""
    healthy = decisions(15, 1500)
    log = fallen(healthy, during(healthy, day(14), group="a"), 0.5)
    daemon = ClockedDaemon(tmp_path, [model_with()], day(14), store=store_url)
    daemon.backfill(log[log.ts < day(14)])
    daemon.start().run(log, day(15), DAY)
    daemon.store_url, daemon.incident = store_url, leaders(daemon)[0]["id"]
    yield daemon
    daemon.stop()


def execute(daemon, *statements):
    with closing(Store(daemon.store_url)) as store, store.transaction() as connection:
        for statement in statements:
            connection.execute(sa.text(statement))


@pytest.mark.parametrize("kind", impact.KINDS)
def test_each_kind_of_fault_is_sized_and_its_wronged_are_listed(kind):
    """The first seed that pages may be one of the 5% outside the interval, but not far."""
    seeds = range(impact.KINDS.index(kind), 100, len(impact.KINDS))
    found = next(filter(None, map(impact.alone, seeds)))
    low, high = found.incident["impact"]["lost_ci"]
    assert abs(found.truth - found.incident["impact"]["lost"]) <= high - low
    assert found.listed >= 0.97 * found.wronged


def test_an_incident_that_deepened_tells_its_worst_level_its_cost_and_its_whole_period(
    daemon_at, tmp_path
):
    healthy = decisions(30, 4000)
    log = fallen(healthy, during(healthy, day(21), day(27), group="a"), 0.2)
    log = fallen(log, during(log, day(23), day(27), group="a"), 0.375)
    daemon = daemon_at(day(21), log)
    daemon.run(log, day(27), DAY)
    first = leaders(daemon)[0]
    page = text_of(daemon.page(f"/incidents/{first['id']}"))
    assert f"--from {first['onset']} --to 2024-01-28T00:00:00Z" in page
    (shown,) = (one for one in daemon.status()["alerts"] if one["id"] == first["id"])
    assert shown["impact"] == first["impact"]
    assert daemon.value("fairmon_incident_lost", incident=first["id"]) == first["impact"]["lost"]

    daemon.run(log, day(27, 4), DAY)
    worst, now = (
        daemon.value(f"fairmon_incident_{x}", incident=first["id"]) for x in ("worst", "value")
    )
    assert worst < now

    daemon.run(log, day(30), DAY)
    (ended,) = (one for one in leaders(daemon) if one["id"] == first["id"])
    low, high = ended["impact"]["lost_ci"]
    assert low < (healthy.approved - log.approved).sum() < high
    assert (ended["ended_as"], ended["evidence"]["value"] > 0.6) == ("recovered", True)
    assert ended["worst"] == pytest.approx(0.5, abs=0.04)
    daemon.command("report", *JANUARY, "--html", tmp_path / "r.html")
    for html in (daemon.page(f"/incidents/{first['id']}"), (tmp_path / "r.html").read_text()):
        assert re.search(rf"its worst:? (DI )?{ended['worst']:.2f}", text_of(html))
        assert f"among {ended['impact']['unfavorable']:,} unfavourable ones for a" in text_of(html)


def test_affected_writes_whole_rows_in_order_of_score_and_keeps_formulas_as_text(
    daemon_at, fairmon, tmp_path, monkeypatch
):
    monkeypatch.setattr("monitor.export.tables._SORTED_BYTES", 4000)
    log = decisions(15, 3000)
    log["score"] = np.random.default_rng(0).random(len(log)).round(4)
    log["approved"] = 1 * (log.score >= np.where(during(log, day(14), group="a"), 0.7, 0.4))
    log["id"] = "00" + log.index.astype(str)
    daemon = daemon_at(day(14), log, fields={"score": "score", "id": "id"})
    daemon.run(log, day(15), DAY)
    (incident,) = (one for one in leaders(daemon) if one["severity"] == "page")
    texts = {"account": "12.345.678", "codes": "3,12", "=note": "=HYPERLINK(1)"}
    noted = log.assign(**texts).rename(columns={"group": "GROUP"})
    pd.concat([noted, noted[-500:]]).to_csv(tmp_path / "log.csv", sep=";", decimal=",", index=False)
    before, out = daemon.command("record", "verify")["seal"], tmp_path / "out.csv"
    asked = "affected", incident["id"], tmp_path / "log.csv", "-o", out
    result = daemon.command(*asked)

    onset = pd.Timestamp(incident["onset"]).timestamp()
    refused = log[during(log, onset, group="a", approved=0)]
    written = pd.read_csv(out, dtype={"id": str})
    assert list(written.id) == list(refused.sort_values("score", ascending=False, kind="stable").id)
    assert list(written.columns) == [*noted.columns[:-1], "'=note"]
    assert set(written.iloc[:, -3:].stack()) == {"12.345.678", "3,12", "'=HYPERLINK(1)"}
    assert result["candidates"] == len(refused) == incident["impact"]["unfavorable"]
    assert (out.stat().st_mode & 0o077, daemon.command("record", "verify")["seal"]) == (0, before)
    assert result["lacking"] == daemon.command(*asked, "--from", "2024-01-15T12:30")["lacking"] == 0
    noted.drop(refused.index[-3:]).to_csv(tmp_path / "log.csv", index=False)
    told = fairmon(*asked, "-c", daemon.config).out
    assert ("candidates, and not all were wronged" in told, "counted 3 more" in told) == (
        True,
        True,
    )
    assert "would overwrite" in fairmon(*asked[:-1], asked[2], "-c", daemon.config).error


def test_an_incident_keeps_its_people_when_their_bins_are_edited(daemon_at, tmp_path):
    log = decisions(15, 3000).assign(age=lambda rows: np.resize([20, 40, 40, 70], len(rows)))
    log = fallen(log, during(log, day(14), age=70), 0.6)
    daemon = daemon_at(day(14), log, attributes=[{"field": "age", "bins": [25, 62]}])
    daemon.run(log, day(15), DAY)
    log.to_csv(tmp_path / "log.csv", index=False)
    asked = "affected", leaders(daemon)[0]["id"], tmp_path / "log.csv", "-o", tmp_path / "out.csv"
    before = daemon.command(*asked)
    daemon.configure(models=[model_with(attributes=[{"field": "age", "bins": [30, 50]}])])
    daemon.restart()
    after = daemon.command(*asked)
    assert after["candidates"] == before["candidates"] > 400
    assert after["incident"]["impact"] == before["incident"]["impact"]
    assert after["incident"]["ended_as"] == "settings"


def test_deleted_counts_leave_no_smaller_impact_and_no_false_fall_in_volume(daemon):
    deleted = "--from", "2023-12-01", "--to", "2024-01-15T12:00"
    daemon.command(
        "counts", "delete", "--model", "loans", *deleted, "--by", "me", "--reason", "bad"
    )
    daemon.run(decisions(3, 1500, start=day(15)), day(17), 6 * HOUR)
    assert (leaders(daemon)[0]["id"], leaders(daemon)[0]["impact"]) == (daemon.incident, None)
    assert "sample_size" not in [alert.signal for alert in daemon.incidents()]


def test_a_baseline_that_was_accepted_with_sql_is_found(daemon, fairmon):
    daemon.command("baseline", "accept", "--model", "loans", "--by", "me", "--reason", "meant")
    verify = "record", "verify", "-c", daemon.config
    assert fairmon(*verify).status == 0
    execute(daemon, "INSERT INTO acceptances SELECT ledger, 9, 1, 'quiet', NULL FROM models")
    assert "accepted as 'quiet' is not on record" in fairmon(*verify).out


def test_a_month_is_judged_by_its_own_settings_and_keeps_what_was_removed(tmp_path, store_url):
    log = decisions(31, 600, NARROW).assign(sex=lambda rows: np.resize(["f", "m"], len(rows)))
    model = model_with(attributes=["group", "sex"])
    token = "a token that is never told"
    daemon = ClockedDaemon(tmp_path, [model], day(31), store=store_url)
    daemon.backfill(log)
    (before,) = daemon.command("report", *JANUARY)["models"]
    assert [one["group"] for one in before["comparisons"] if one["verdict"] == "below_floor"] == [
        "a"
    ]
    edited = model | {"floor": 0.4, "attributes": ["group"]}
    daemon.configure(models=[edited])
    assert daemon.command("report", *JANUARY)["models"] == [before]

    daemon.configure(models=[model])
    daemon.start()
    for models in ([edited], [model_with(name="new")]):
        daemon.now += DAY
        daemon.configure(models=models, token=token)
        daemon.reload()
        after = {one["name"]: one for one in daemon.command("report", *JANUARY)["models"]}["loans"]
        assert (after["comparisons"], after["floor"]) == (before["comparisons"], 0.8)
    daemon.now += DAY
    february = daemon.command("report", "--from", "2024-02-01")
    daemon.stop()
    new, loans = ([one["text"] for one in its["changes"]] for its in february["models"])
    assert "`floor` from 0.8 to 0.4" in loans[-2]
    assert "`attributes` from [{field: group}, {field: sex}] to [{field: group}]" in loans[-2]
    assert ("watches it from now on" in new[0], token in str(february)) == (True, False)


def test_a_first_try_that_was_loaded_anew_does_not_judge_the_past(tmp_path):
    log = decisions(10, 600, NARROW)
    wrong = model_with(outcome={"field": "approved", "favorable": [0]})
    daemon = ClockedDaemon(tmp_path, [wrong], day(31))
    daemon.backfill(log)
    daemon.configure(models=[model_with()])
    daemon.backfill(log)
    (model,) = daemon.command("report", *JANUARY)["models"]
    assert min(one["di"] or 1 for one in model["comparisons"]) == pytest.approx(0.7, abs=0.1)


def test_the_owner_hears_that_a_removed_attributes_incident_is_unwatched(daemon):
    daemon.configure(models=[model_with(attributes=["sex"])])
    daemon.reload()
    assert daemon.value("fairmon_incident_unwatched", incident=daemon.incident) == 1
    (ended,) = leaders(daemon)
    assert (ended["ended_as"], ended["impact"]["lost"] > 100) == ("settings", True)


@pytest.mark.parametrize(
    ("forgery", "named"),
    [
        (
            "UPDATE record SET \"by\" = 'Chief Risk Officer' WHERE action = 'note'",
            "entry 3 of loans",
        ),
        ("DELETE FROM record WHERE action = 'note'", "entry 3 of loans was removed"),
        ("UPDATE record SET settings = replace(settings, '0.8', '0.4')", "entry 1 of loans"),
        ("DELETE FROM incidents WHERE part_of IS NULL", "incident {} of loans was removed"),
        ("UPDATE incidents SET start = start + 3600", "incident {} of loans was changed"),
        ('UPDATE incidents SET "end" = start', "incident {} of loans was changed"),
        ("UPDATE incidents SET id = 'x' || id", "No link has incident x{}"),
        ("DELETE FROM chain WHERE place = 2", "breaks at link 3"),
    ],
)
def test_a_forgery_is_found_and_fairmons_next_write_does_not_hide_it(
    daemon, fairmon, forgery, named
):
    daemon.command("incident", "note", daemon.incident, *WHO)
    verify = "record", "verify", "-c", daemon.config
    assert fairmon(*verify).status == 0
    execute(daemon, forgery)
    done = fairmon(*verify)
    assert (done.status, named.format(daemon.incident) in done.out) == (1, True)
    assert "tampered with" in fairmon("report", *JANUARY, "-c", daemon.config).out
    fairmon("incident", "close", daemon.incident, "--as", "fixed", *WHO, "-c", daemon.config)
    daemon.restart()
    assert fairmon(*verify).status == 1


def test_a_seal_finds_a_chain_that_was_cut_or_written_anew(daemon, fairmon, caplog):
    caplog.set_level("INFO")
    daemon.command("incident", "note", daemon.incident, *WHO)
    daemon.evaluate()
    seal = daemon.command("report", *JANUARY)["seal"]
    assert seal in fairmon("report", *JANUARY, "-c", daemon.config).out
    assert seal in [getattr(line, "seal", None) for line in caplog.records]

    def statuses():
        asked = [
            ("record", "verify", "-c", daemon.config, *more) for more in ((), ("--since", seal))
        ]
        return [fairmon(*one).status for one in asked]

    daemon.command("incident", "close", daemon.incident, "--as", "fixed", *WHO)
    daemon.stop()
    assert statuses() == [0, 0]
    execute(daemon, "DELETE FROM record WHERE action = 'note'", "DELETE FROM chain")
    with closing(Store(daemon.store_url)) as store, store.transaction() as connection:
        record.link_new(connection, "alert")
        record.link_new(connection, "entry")
    assert statuses() == [0, 1]


def test_a_backup_that_is_put_back_has_lost_the_later_seal(daemon_at, fairmon):
    daemon = daemon_at(day(1), decisions(1))
    store = daemon.config.with_name("fairmon.db")
    fairmon("backup", store.with_name("old"), "-c", daemon.config)
    daemon.command("drill", "--model", "loans", "--by", "on-call")
    seal = daemon.command("record", "verify")["seal"]
    daemon.stop()
    shutil.move(store.with_name("old"), store)
    done = fairmon("record", "verify", "-c", daemon.config, "--since", seal[:16].upper())
    assert (done.status, "cut at its end" in done.out) == (1, True)


def test_a_withdrawal_is_appended_and_listed(daemon):
    daemon.evaluate(day(18))
    (outage,) = (one for one in leaders(daemon) if one["signal"] == "no_data")
    seal = daemon.command("record", "verify")["seal"]
    daemon.evaluate(day(15) + MINUTE)
    found = daemon.command("record", "verify", "--since", seal)
    assert found["ok"]
    assert (outage["id"], "withdrawn") in [(one["id"], one["event"]) for one in found["amendments"]]


@pytest.mark.parametrize("action", ["note", "ack", "fixed"])
def test_a_double_click_is_one_entry(daemon, action):
    form = {"by": "on-call", "text": "Seen", "action": action}
    for _ in range(2):
        assert daemon.http.post(f"/incidents/{daemon.incident}", data=form).status_code == 303
    assert [entry["action"] for entry in leaders(daemon)[0]["record"]] == [action]


def test_the_reports_first_page_names_every_failing_group_and_counts_only_its_own_incidents(
    daemon_at, fairmon
):
    failing = {f"g{place}": (300 + 20 * place, 1000) for place in (3, 1, 4, 0, 5, 2, 6)}
    log = pd.concat([counted(day(days), r=(600, 1000), **failing) for days in range(40)])
    daemon = daemon_at(day(20), log)
    daemon.run(log, day(40), 10 * DAY)
    told = fairmon("report", "--from", "2024-02-01", "--to", "2024-02-10", "-c", daemon.config).out
    first_page = told.partition("Against the floor")[0]
    assert re.findall(r"group = (g\d)", first_page) == sorted(failing)
    assert "No incident was raised. 7 from before the period" in first_page


def test_the_summary_says_which_incidents_were_over_when_found(daemon_at, fairmon, tmp_path):
    healthy = decisions(28, 3000)
    hit = during(healthy, day(15), day(17), group="a") | during(healthy, day(27), group="b")
    log = fallen(healthy, hit, 0.5)
    daemon = daemon_at(day(26), log)
    daemon.run(log, day(28), DAY)
    summary = fairmon("report", *JANUARY, "-c", daemon.config, "--html", tmp_path / "q.html").out
    words = " ".join(summary.split())
    assert "2 incidents raised, among them 2 pages." in words
    assert "1 had ended before fairmon saw the decisions" in words
    assert words.count("found once it was over") == 1
    (past,) = [one for one in leaders(daemon, *JANUARY) if one["end"]]
    told = " ".join(fairmon("explain", past["id"], "-c", daemon.config).out.split())
    assert "It was over when fairmon found it, at 2024-01-27 00:00" in told


def test_an_accepted_baseline_answers_the_incidents_that_it_ends(daemon_at, fairmon, tmp_path):
    healthy = decisions(28, 3000)
    daemon = daemon_at(day(28), fallen(healthy, during(healthy, day(22), group="a"), 0.15))
    daemon.command("baseline", "accept", "--by", "risk", "--reason", "New policy")
    fairmon("report", *JANUARY, "-c", daemon.config, "--html", tmp_path / "q.html")
    told = text_of((tmp_path / "q.html").read_text())
    assert "1 closed as intended" in told
    assert "not closed" not in told
    assert "Nobody has responded" not in told


@pytest.fixture
def fleet(daemon_at):
    """Two owners' three models each. Five lose the same group's approvals, and one another's."""
    logs = {}
    for place in range(6):
        log = decisions(11, 2500, seed=place)
        logs[f"m{place}"] = fallen(log, during(log, day(10), group="a" if place else "b"), 0.6)
    models, logs = models_for(logs)
    models = [model | {"owner": f"team{place // 3}"} for place, model in enumerate(models)]
    daemon = daemon_at(day(10), pd.concat(logs), models)
    daemon.run(pd.concat(logs), day(10, 12), 3 * HOUR)
    return daemon


def test_one_cause_in_many_models_is_one_card_and_one_notification_an_owner(fleet):
    overview = fleet.page()
    assert (overview.count("<article"), "The same began in 4 other models" in overview) == (2, True)
    paging = {
        one.labels["incident"]: one.labels["model"]
        for one in fleet.samples("fairmon_incident_open", severity="page")
    }
    shared = {
        one.labels["model"]: paging[one.labels["told_by"]]
        for one in fleet.samples("fairmon_incident_shared")
    }
    assert len(paging) - len(shared) == 3
    assert all(int(model[1]) // 3 == int(teller[1]) // 3 for model, teller in shared.items())

    (first,) = leaders(fleet, "--model", "m3")
    assert len(fleet.command("incident", "ack", first["id"], "--shared", *WHO)["shared"]) == 2
    fleet.evaluate()
    seen = fleet.samples("fairmon_incident_acknowledged")
    assert {one.labels["model"] for one in seen if one.value} == {"m3", "m4", "m5"}


def test_an_owners_week_fits_one_screen_and_lists_what_nobody_has_answered(fleet, fairmon):
    ids = {one["model"]: one["id"] for one in leaders(fleet)}
    fleet.command("incident", "ack", ids["m1"], *WHO)
    week = "report", "--from", "2024-01-08", "--to", "2024-01-15", "-c", fleet.config
    told = fairmon(*week, "--owner", "team0").out
    assert len(told.splitlines()) <= 40
    assert [name for name in sorted(ids) if ids[name] in told] == ["m0", "m2"]
    assert "m3" not in told
    assert "the owners are team0, team1" in fairmon(*week, "--owner", "team").error
