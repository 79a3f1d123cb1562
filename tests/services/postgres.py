"""A PostgreSQL server, with a fresh database for each test."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from functools import partial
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
        super().__init__(
            [*command, *address],
            folder / "log",
            partial(_connects, self.url_of("postgres")),
            **process,
        )

    def create_database(self, encoding="UTF8"):
        """The URL of a new, empty database."""
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url_of("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING '{encoding}'")
        return self.url_of(name)

    def url_of(self, database):
        return f"postgresql://fairmon@127.0.0.1:{self.port}/{database}"


class PgBouncer(Server):
    """Pools by transaction, over so few sessions that its clients must share them."""

    def __init__(self, folder, postgres):
        program = require("pgbouncer", install="pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        self.port, self._postgres = free_port(), postgres
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=fairmon\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 3\n"
            "server_round_robin = 1\nmin_pool_size = 3\n"
        )
        folder.chmod(0o755)
        process = {"user": "nobody"} if os.geteuid() == 0 else {}
        ready = partial(_connects, self.url_of(postgres.url_of("postgres")))
        super().__init__([program, folder / "pgbouncer.ini"], folder / "log", ready, **process)

    def url_of(self, url):
        return url.replace(f":{self._postgres.port}/", f":{self.port}/")


def _connects(url):
    try:
        psycopg.connect(url).close()
    except psycopg.OperationalError:
        return False
    return True


@pytest.fixture
def pgbouncer(postgres):
    with tempfile.TemporaryDirectory() as folder, PgBouncer(Path(folder), postgres) as server:
        yield server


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
