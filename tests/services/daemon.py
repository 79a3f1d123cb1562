"""fairmon itself, as a user runs it."""

import json
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from monitor.cli import main
from monitor.config.load import load_settings
from monitor.store.store import Store
from tests.services.programs import Server, answers, free_port
from tests.simulation import stored


class Fairmon(Server):
    """A daemon in a process of its own. It listens on a free port of loopback."""

    def __init__(self, folder, settings, name="fairmon", **popen):
        self.address = f"127.0.0.1:{free_port()}"
        self.url, self.config = f"http://{self.address}", folder / f"{name}.yaml"
        self.values = {"store": f"sqlite:///{folder}/fairmon.db", "evaluate_every": "500ms"}
        self.configure(**settings | {"listen": self.address})
        command = [sys.executable, "-m", "monitor", "run", "-c", self.config]
        super().__init__(
            command, folder / f"{name}.log", lambda: answers(f"{self.url}/readyz"), **popen
        )
        token = settings.get("token")
        headers = {"authorization": f"Bearer {token}"} if token else {}
        self.http = httpx.Client(base_url=self.url, trust_env=False, headers=headers, timeout=60)

    def configure(self, **changes):
        self.values |= changes
        self.config.write_text(yaml.safe_dump(self.values))

    @property
    def settings(self):
        return load_settings(self.config)

    def launch(self):
        """Starts it without waiting."""
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, **self.popen)

    def post(self, records, route="decisions"):
        response = self.http.post(f"/v1/{route}", json=records)
        assert response.is_success, response.text
        return response.json()

    def samples(self, name, **labels):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        found = (sample for family in families for sample in family.samples if sample.name == name)
        return [sample for sample in found if labels.items() <= sample.labels.items()]

    def value(self, name, **labels):
        return next((sample.value for sample in self.samples(name, **labels)), None)

    def stored(self, model=None):
        """The counts of the model of this name, or of the first, read from the store."""
        with closing(Store(self.settings.store)) as store:
            return stored(store, self.settings.chosen(model)[0])

    def peak_megabytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1000

    def alerts(self):
        return self.http.get("/v1/status").json()["alerts"]


def source_of(broker, topic, client="kafka-python", **more):
    kafka = {"bootstrap_servers": broker.bootstrap_servers, "topics": [topic], "group_id": topic}
    return {"kafka": kafka | {"client": client, "options": broker.client_options(client)} | more}


@dataclass
class Done:
    status: int
    out: str
    error: str

    @property
    def json(self):
        assert self.status == 0, self.error
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture
def fairmon(capsys, monkeypatch):
    """Runs a command in this process."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["fairmon", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main()
        return Done(stopped.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def write(tmp_path):
    """Saves text, bytes or settings under a name, and returns the path."""

    def save(name, content):
        if isinstance(content, dict):
            content = yaml.safe_dump(content)
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save
