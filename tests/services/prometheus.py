"""Prometheus and Alertmanager, and the command-line tools that check their files."""

import subprocess

import httpx
import pytest

from tests.services.programs import Server, answers, free_port, require

_RETENTION = "--storage.tsdb.retention.time=90d"


class WebServer(Server):
    def __init__(self, program, config, *flags):
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        command = [program, f"--config.file={config}", f"--web.listen-address={self.address}"]
        log = config.with_suffix(".log")
        super().__init__([*command, *flags], log, lambda: answers(f"{self.url}/-/ready"))

    def get(self, path, **parameters):
        response = httpx.get(self.url + path, params=parameters, trust_env=False)
        assert response.is_success, f"{parameters}: {response.text}"
        return response.json()


class Prometheus(WebServer):
    """A context manager. It keeps its data and its log beside `config`."""

    def __init__(self, config):
        program = require("prometheus", install="prometheus")
        storage = f"--storage.tsdb.path={config.with_suffix('.data')}"
        super().__init__(program, config, storage, "--rules.alert.resend-delay=1s", _RETENTION)

    def query(self, expression):
        return self.get("/api/v1/query", query=expression)["data"]["result"]

    def firing(self):
        """The labels of each alert that fires."""
        alerts = self.get("/api/v1/alerts")["data"]["alerts"]
        return [alert["labels"] for alert in alerts if alert["state"] == "firing"]


class Alertmanager(WebServer):
    """A context manager. It keeps its data and its log beside `config`."""

    def __init__(self, config):
        program = require("alertmanager", "prometheus-alertmanager", install="Alertmanager")
        storage = f"--storage.path={config.with_suffix('.data')}"
        super().__init__(program, config, storage, "--cluster.listen-address=")


def command_line(program):
    """Runs `program` with given arguments and returns its output; a non-zero status fails."""

    def run(*arguments, **options):
        done = subprocess.run([program, *arguments], capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="session")
def promtool():
    return command_line(require("promtool", install="prometheus"))


@pytest.fixture(scope="session")
def amtool():
    return command_line(require("amtool", install="Alertmanager"))


@pytest.fixture(scope="session")
def helm():
    return command_line(require("helm", install="Helm"))
