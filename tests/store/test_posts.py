"""Requests that share a commit, without HTTP."""

import json
import threading
from concurrent.futures import Future
from queue import SimpleQueue

import pytest

from monitor.daemon.ingest import PostWriter
from monitor.errors import InputError
from monitor.store import rejections
from monitor.web.monitor import Post
from tests.store.ingesting import decisions, recount


def post(records, key=None, route="decisions"):
    return Post(route, [json.dumps(record).encode() for record in records], key=key)


def answers_to(ingest, *posts):
    """All of them are waiting when the writer begins."""
    queue, stopping, futures = SimpleQueue(), threading.Event(), [Future() for _ in posts]
    for request in zip(posts, futures, strict=True):
        queue.put(request)
    for future in futures:
        future.add_done_callback(lambda _: stopping.set())
    PostWriter(ingest, queue).run(stopping)
    return [json.loads(future.result(0)) for future in futures]


def test_each_request_of_one_commit_is_told_of_its_own_records(site):
    first, second, third = decisions(3)
    ingest = site.stream().ingest
    before = site.store.revision()
    answers = answers_to(ingest, post([first]), post([]), post([second, {}, first]), post([third]))
    assert [(answer["read"], answer["rejected"]) for answer in answers] == [
        (1, {}),
        (0, {}),
        (3, {"duplicate": 1, "missing_outcome": 1}),
        (1, {}),
    ]
    assert (site.store.revision(), site.counts()) == (before + 1, recount([first, second, third]))
    with site.store.reading() as connection:
        (listed,) = rejections.latest(connection, 10, "missing_outcome")
    assert listed.position == "POST /v1/decisions, record 2"


def test_a_request_with_a_key_counts_once_and_always_gets_its_first_answer(site):
    records = decisions(4)
    ingest = site.configure(fields={"time": "ts"}).stream().ingest
    answers = answers_to(ingest, post(records, "k"), post(records, "k"))
    answers += answers_to(site.stream().ingest, post(records, "k"))
    assert answers == [{"read": 4, "counted": 4, "rejected": {}}] * 3
    assert site.counts() == recount(records)


def test_a_request_that_another_replica_stores_meanwhile_counts_once(site):
    records = decisions(4)
    site.configure(fields={"time": "ts"})
    ours, theirs = site.stream().ingest, site.stream().ingest

    def clock():  # it is read after the keys were looked up, and before the commit
        answers_to(theirs, post(records[:2], "k"))
        return theirs.clock()

    ours.clock = clock
    answers = answers_to(ours, post(records[:2], "k"), post(records[2:]))
    assert ([answer["counted"] for answer in answers], site.counts()) == ([2, 2], recount(records))


def test_a_kind_of_record_that_no_model_takes_is_refused_with_the_setting(site):
    with pytest.raises(InputError, match="no model takes outcomes: add `joins"):
        answers_to(site.stream().ingest, post([{"id": 1}], route="outcomes"))
