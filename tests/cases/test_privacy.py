"""Nothing that a daemon serves tells of one person.

Two daemons get decisions that differ only in what must stay hidden. Then every route of the one
must answer as that of the other.
"""

import re
from html import unescape
from unittest import mock
from urllib.parse import urljoin, urlsplit

import numpy as np
import pandas as pd
import pytest
import yaml
from starlette.applications import Starlette

from monitor.config.durations import HOUR, MINUTE
from tests.cases.logs import GROUPS, day, decisions, during, fallen, some
from tests.cases.product import ClockedDaemon, model_with

NOW = day(15, 12)
PRICED = {"measures": [{"field": "apr", "better": "lower"}]}
MODEL = model_with(
    fields={"version": "version", "score": "score", "id": "id"},
    attributes=[{"field": "group", "reference": "r", "groups": ["north", "south"]}, "sex"],
    intersections=[["group", "sex"]],
    strata=["band"],
    features=["debt", "channel"],
    truth={"field": "repaid", "favorable": [1], "due": "1h"},
    review={"verdict": {"field": "verdict", "favorable": [1]}, "rating": "rating"},
    **PRICED,
)
TEXT_FIELDS = ["group", "sex", "band", "channel", "version"]
_OF_THE_PROCESS = re.compile(
    r"^.*(_duration_seconds|_time(stamp)?_seconds|process_|python_).*$|127\.0\.0\.1:\d+", re.M
)


def priced(log, seed=0):
    return log.assign(apr=np.random.default_rng(seed).normal(9, 2, len(log)).round(2))


def lending():
    """A canary of the last hours refuses group a, and overcharges group b."""
    log, rng = priced(decisions(16)), np.random.default_rng(1)
    log = log.assign(
        group=log.group.astype(str),
        sex=rng.choice(["f", "m"], len(log)),
        band=rng.choice(["low", "high"], len(log)),
        channel=rng.choice(["web", "branch"], len(log)),
        score=rng.random(len(log)).round(3),
        rating=rng.random(len(log)).round(3),
        debt=rng.integers(1000, size=len(log)),
        repaid=rng.integers(2, size=len(log)),
        verdict=rng.integers(2, size=len(log)),
        version=np.where(some(during(log, NOW - 9 * HOUR), 0.5), "2", "1"),
        id=np.arange(len(log)).astype(str),
    )
    log.loc[during(log, 0, group="b", version="2"), "apr"] += 3
    return fallen(log, during(log, 0, group="a", version="2"), 0.9)


def people(count, group, **fields):
    """So many decisions of the last minutes."""
    usual = {"sex": "f", "band": "low", "channel": "web", "version": "2", "n": 1, "rating": 0.5}
    usual |= {"approved": 1, "apr": 9.0, "score": 0.5, "debt": 500, "repaid": 1, "verdict": 1}
    ids = [f"{group}-{number}" for number in range(count)]
    return pd.DataFrame(usual | {"ts": NOW - 2 * MINUTE, "group": group, "id": ids} | fields)


def all_answers(folder, log):
    """By method and address, what every route gives, and every link that a page has."""
    folder.mkdir()
    daemon = ClockedDaemon(folder, [MODEL], NOW - 10 * HOUR)
    daemon.backfill(log[log.ts < daemon.now])
    with mock.patch("monitor.web.app.Starlette", wraps=Starlette) as made:
        daemon.start()
    try:
        daemon.run(log, NOW, 2 * HOUR)
        ids = [alert.id for alert in daemon.incidents()]
        assert {"di_drift", "measure_gap", "version_gap"} <= {one.signal for one in daemon.firing()}
        waiting = [
            (method, route.path_format.format(name="loans", id=incident))
            for route in made.call_args.kwargs["routes"]
            for method in route.methods - {"HEAD"}
            for incident in ids
        ]
        answers = {}
        while waiting:
            if (request := waiting.pop()) not in answers:
                answer = daemon.http.request(*request)
                assert answer.status_code < (400 if request[0] == "GET" else 500), request
                answers[request] = _OF_THE_PROCESS.sub("", answer.text)
                for link in re.findall(r'href="([^"#]+)', answer.text):
                    if not urlsplit(link).scheme:
                        waiting.append(("GET", urljoin(request[1], unescape(link))))
        period = "--from", "2024-01-01", "--html", folder / "report.html"
        answers["report"] = str(daemon.command("report", *period))
        answers["report.html"] = (folder / "report.html").read_text()
        return answers | {one: str(daemon.command("explain", one)) for one in ids}
    finally:
        daemon.stop()


@pytest.mark.slow
def test_no_route_tells_what_a_few_people_got_or_a_rare_value_or_one_price(tmp_path):
    lucky = {"approved": 1, "apr": 4.13, "score": 0.91, "debt": 77, "repaid": 1, "verdict": 1}
    unlucky = {"approved": 0, "apr": 13.47, "score": 0.12, "debt": 931, "repaid": 0, "verdict": 0}

    def world(name, north, south, price):
        strays = people(4, "stray").assign(**dict.fromkeys(TEXT_FIELDS, f"{name}@example.org"))
        few = [people(4, "north", **north), people(4, "south", **south), strays]
        return all_answers(
            tmp_path / name,
            pd.concat([lending(), *few, people(1, "r", apr=price, rating=price / 20)]),
        )

    first, second = world("ann", lucky, unlucky, 12.47), world("bob", unlucky, lucky, 12.48)
    assert first.keys() == second.keys()
    assert len(first) > 25
    for request, answer in first.items():
        assert "example.org" not in answer, request
        assert answer.splitlines() == second[request].splitlines(), request
    assert 'group="north"' in first["GET", "/metrics"]


@pytest.mark.parametrize("is_named", [False, True])
def test_a_card_has_only_the_number_of_a_lone_person(daemon_at, is_named):
    attribute = {"field": "group", "reference": "r", "groups": ["island"] * is_named}
    daemon = daemon_at(NOW, priced(decisions(16)), attributes=[attribute], **PRICED)
    daemon.post(people(1, "island", approved=0, apr=23.47))
    daemon.evaluate(NOW + 15)
    card = daemon.page("/models/loans/card.yaml")

    def rows(part):
        if isinstance(part, dict) and part.get("group") == ("island" if is_named else "(rare)"):
            yield part
        elif isinstance(part, dict | list):
            for inner in part.values() if isinstance(part, dict) else part:
                yield from rows(inner)

    found = list(rows(yaml.safe_load(card)))
    assert {row["n"] for row in found} == {1}
    assert {row.get(name) for row in found for name in ("favorable", "rate", "mean")} == {None}
    assert ("23.47" in card, "island" in card) == (False, is_named)


def test_two_scrapes_do_not_give_a_price(daemon_at):
    log = priced(decisions(16, 2400, GROUPS))
    daemon = daemon_at(NOW, log, **PRICED)

    def scrape():
        names = "fairmon_measure_gap", "fairmon_group_decisions"
        return [daemon.value(name, group="a", window="7d") for name in names]

    week = log[during(log, NOW - 7 * 24 * HOUR, NOW)].groupby("group", observed=True).apr
    error = (week.var() / week.size())[["a", "r"]].sum() ** 0.5
    assert scrape()[0] == pytest.approx(week.mean()["a"] - week.mean()["r"], abs=error / 5)
    misses = []
    for price in np.arange(5, 14, 0.93):
        before, _ = scrape()
        daemon.post(people(1, "a", apr=price))
        daemon.evaluate()
        after, n = scrape()
        misses.append(abs(week.mean()["a"] + (after - before) * n - price))
    assert np.median(misses) > 1


def test_a_percentile_has_five_people_on_either_side(daemon_at):
    daemon = daemon_at(NOW, fields={"score": "score"})
    sizes = {"a": 9, "b": 20, "r": 100}
    daemon.post(pd.concat(people(n, name, score=np.linspace(0, 1, n)) for name, n in sizes.items()))
    daemon.evaluate(NOW + 15)
    shown = {
        group: [
            one.labels["percent"]
            for one in daemon.samples("fairmon_score_percentile", group=group, window="1h")
        ]
        for group in sizes
    }
    assert shown == {"a": [], "b": ["25", "50", "75"], "r": ["5", "25", "50", "75", "95"]}
