"""DecisionLog, as model servers use it, against a real daemon."""

import dataclasses
import enum
import os
import signal
import subprocess
import sys
import textwrap
from collections import namedtuple

import httpx
import numpy as np
import pandas as pd
import pytest

from monitor.client import DecisionLog
from tests.services.daemon import Fairmon
from tests.services.programs import Server, answers, free_port

pytestmark = pytest.mark.slow

OUTCOMES = {
    "word": {"field": "word", "favorable": ["approved"]},
    "number": {"field": "number", "favorable": [1]},
    "score": {"field": "score", "threshold": 0.7},
}


class Verdict(enum.IntEnum):
    DENIED = 0
    APPROVED = 1


class Counted(enum.Enum):
    APPROVED = enum.auto()


class Worded(enum.Enum):
    YES = "approved"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    """A model of each kind. Each test's decisions are a group of their own."""
    models = [
        {"name": name, "match": {"model": name}, "outcome": outcome, "attributes": ["test"]}
        for name, outcome in OUTCOMES.items()
    ]
    with Fairmon(tmp_path_factory.mktemp("daemon"), {"models": models}) as running:
        yield running


@pytest.fixture
def group(tmp_path):
    return tmp_path.name


def counted(daemon, group, model="number"):
    return daemon.stored(model).get(("test", group), (0, 0))


@pytest.mark.parametrize(
    ("model", "value"),
    [
        ("word", Verdict.APPROVED),
        ("number", Verdict.APPROVED),
        ("word", Counted.APPROVED),
        ("word", [Counted.APPROVED]),
        ("word", Worded.YES),
        ("word", b"approved"),
        ("word", np.array([b"approved"])),
        ("word", pd.Series(["approved"], index=[7])),
        ("number", np.int8(1)),
        ("score", np.float32(0.7)),
        ("score", np.array([0.7], np.float32)),
        ("score", pd.Series([0.7], dtype="float32")),
    ],
)
def test_a_favourable_outcome_counts_as_one_in_any_type(daemon, group, model, value):
    with DecisionLog(daemon.url) as log:
        log.log(model=model, test=group, **{model: value})
    assert counted(daemon, group, model) == (1, 1)


@pytest.mark.parametrize(
    ("decision", "expected"),
    [
        (pd.Series({"word": Verdict.APPROVED, 3: pd.NA, "at": pd.Timestamp(0)}), (1, 1)),
        (pd.DataFrame({"word": ["approved", "denied"], "age": [30, 40]}), (2, 1)),
        (namedtuple("Row", "word")(Verdict.DENIED), (1, 0)),
        (dataclasses.make_dataclass("Row", ["word"])(b"approved"), (1, 1)),
    ],
    ids=["Series", "DataFrame", "named tuple", "dataclass"],
)
def test_a_decision_may_be_a_row_or_a_frame(daemon, group, decision, expected):
    with DecisionLog(daemon.url) as log:
        log.log(decision, model="word", test=group)
    assert counted(daemon, group, "word") == expected


def test_whatever_is_not_counted_is_logged(daemon, caplog):
    with DecisionLog(daemon.url) as log:
        log.log(model="word", word=object())
        log.log(7)
    assert "{'unencodable': 1, 'missing_outcome': 1}" in caplog.text
    log.log(model="word", word="approved")
    assert "'closed': 1" in caplog.text


def script(tmp_path, url, body, patience=30):
    head = f"""
        from monitor.client import DecisionLog

        def made():
            return DecisionLog("{url}", send_every=600, exit_timeout={patience})

        def decide(_=None):
            log.log(model="number", number=1, test="{tmp_path.name}")
    """
    path = tmp_path / "serving.py"
    path.write_text(textwrap.dedent(head) + textwrap.dedent(body))
    return path


APP = """
    import contextlib, os, sys
    from starlette.applications import Starlette
    from starlette.responses import Response
    from starlette.routing import Route

    def predict(request):
        for _ in range(100):
            decide()
        return Response()

    @contextlib.asynccontextmanager
    async def lifespan(app):
        global log
        log = log or made()
        yield
        decide()  # as a request does that is still in hand at the signal

    log = None if os.environ["MADE"] == "at start-up" else made()
    app = Starlette(routes=[Route("/", predict), Route("/up", Response())], lifespan=lifespan)
    if __name__ == "__main__":
        import uvicorn
        uvicorn.run(app, port=int(sys.argv[-1]))
"""


@pytest.mark.parametrize(
    ("command", "made", "requests"),
    [
        (["serving.py"], "at import", 1),
        (["-m", "uvicorn", "serving:app", "--port"], "at import", 1),
        (["-m", "uvicorn", "serving:app", "--port"], "at import", 0),
        (["-m", "uvicorn", "serving:app", "--port"], "at start-up", 1),
        (["-m", "uvicorn", "serving:app", "--port"], "at start-up", 0),
    ],
)
def test_a_uvicorn_server_that_gets_sigterm_loses_nothing(
    daemon, group, tmp_path, command, made, requests
):
    script(tmp_path, daemon.url, APP)
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    process = {"cwd": tmp_path, "env": os.environ | {"MADE": made}}
    with Server(
        [sys.executable, *command, str(port)],
        tmp_path / "log",
        lambda: answers(f"{url}/up"),
        **process,
    ) as server:
        for _ in range(requests):
            httpx.get(url, trust_env=False).raise_for_status()
    assert server.process.returncode == -signal.SIGTERM
    assert counted(daemon, group) == (100 * requests + 1,) * 2


POOL = """
    import multiprocessing, sys
    log = made()
    if __name__ == "__main__":
        decide()
        with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
            pool.map(decide, range(100))
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_that_is_terminated_loses_nothing(daemon, group, tmp_path, method):
    subprocess.run([sys.executable, script(tmp_path, daemon.url, POOL), method], check=True)
    assert counted(daemon, group) == (101, 101)


IN_NATIVE_CODE = """
    import hashlib, multiprocessing, os, signal, sys, threading, time
    log = made()

    def work():
        if not (child := os.fork()):
            time.sleep(30)
        os.kill(child, signal.SIGTERM)  # which must not end this worker
        time.sleep(1)
        decide()
        signal.alarm(30)
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGTERM]).start()
        hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)

    if __name__ == "__main__":
        worker = multiprocessing.get_context(sys.argv[1]).Process(target=work)
        worker.start()
        worker.join(20)
        sys.exit(worker.exitcode != -signal.SIGTERM)
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_sigterm_ends_a_worker_whose_main_thread_cannot_handle_it(daemon, group, tmp_path, method):
    path = script(tmp_path, daemon.url, IN_NATIVE_CODE)
    subprocess.run([sys.executable, path, method], check=True)
    assert counted(daemon, group) == (1, 1)


TERMINATED_AT_BIRTH = """
    import os, signal, sys, time
    log = made()
    for _ in range(50):
        if not (child := os.fork()):
            signal.alarm(5)
            while True:
                time.sleep(0.01)
        os.kill(child, signal.SIGTERM)
        if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) != -signal.SIGTERM:
            sys.exit(1)
"""


def test_sigterm_ends_a_child_that_is_still_being_forked(tmp_path):
    path = script(tmp_path, f"http://127.0.0.1:{free_port()}", TERMINATED_AT_BIRTH)
    subprocess.run([sys.executable, path], check=True)


def test_with_the_daemon_away_sigterm_still_ends_the_process_and_the_loss_is_logged(tmp_path):
    body = "import signal\nlog = made()\ndecide()\nsignal.raise_signal(signal.SIGTERM)"
    path = script(tmp_path, f"http://127.0.0.1:{free_port()}", body, patience=0.1)
    done = subprocess.run([sys.executable, path], capture_output=True, text=True)
    assert done.returncode == -signal.SIGTERM
    assert "Decisions that may never reach fairmon: 1" in done.stderr
