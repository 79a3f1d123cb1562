"""A PostgreSQL server, with a fresh database for each test."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
import pytest

from tests.services.programs import Server, free_port, require


class Postgres(Server):
    """`stop()` drops open connections; `stop(signal.SIGQUIT)` is a crash."""

    stop_signal = signal.SIGINT

    def __init__(self, folder):
        debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
        path = os.pathsep.join([os.environ["PATH"], *debian])
        self.programs = Path(require("initdb", install="postgresql", path=path)).resolve().parent
        self.port = free_port()
        process = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(folder, "nobody")
            process["user"] = "nobody"
        initdb = [self.programs / "initdb", "--username=fairmon", "--auth=trust", "--no-sync"]
        text = ["--encoding=UTF8", "--no-locale"]
        subprocess.run([*initdb, *text, "data"], check=True, stdout=subprocess.DEVNULL, **process)
        command = [self.programs / "postgres", "-D", "data", "--fsync=off"]
        address = ["-h", "127.0.0.1", "-p", str(self.port), "--unix-socket-directories="]
        super().__init__([*command, *address], folder / "log", self._answers, **process)

    def create_database(self):
        """The URL of a new, empty database."""
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, database):
        return f"postgresql://fairmon@127.0.0.1:{self.port}/{database}"

    def _answers(self):
        try:
            psycopg.connect(self._url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True


@pytest.fixture(scope="session")
def postgres_server():
    # Not under pytest's own folder, which no other user may enter.
    with tempfile.TemporaryDirectory() as folder, Postgres(Path(folder)) as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    """The server, shared by all tests. A test may stop it; the next finds it running."""
    postgres_server.start()
    return postgres_server


@pytest.fixture
def postgres_url(postgres):
    return postgres.create_database()
