"""fairmon as its users meet it: commands, and a real daemon whose clock the caller moves."""

import io
import json
from contextlib import ExitStack, redirect_stdout
from datetime import datetime
from typing import NamedTuple
from unittest import mock

import httpx
import numpy as np
from prometheus_client.parser import text_string_to_metric_families
from typer.main import get_command

from monitor.cli import app
from monitor.config.load import load_settings
from monitor.daemon.daemon import Daemon
from monitor.export.alerts import alert_json
from monitor.signals.stored import alerts_between
from tests.cases.logs import during

MODEL = {
    "name": "loans",
    "fields": {"time": "ts", "count": "n"},
    "outcome": {"field": "approved", "favorable": [1]},
    "attributes": [{"field": "group", "reference": "r"}],
}

BANDED = {
    "di_drift": "fairmon_disparate_impact",
    "sample_size": "fairmon_group_decisions",
    "group_mix": "fairmon_group_share",
    "outcome_rate": "fairmon_favorable_rate",
    "measure_gap": "fairmon_measure_gap",
}
"""The metric that each signal holds against a band."""

_COMMANDS = get_command(app)
"""Built once, since that takes longer than most commands do."""


def model_with(**settings):
    return MODEL | settings | {"fields": MODEL["fields"] | settings.get("fields", {})}


def models_for(logs, **settings):
    """A model for each named log, and the logs' rows marked for them."""
    models = [model_with(name=name, match={"model": name}, **settings) for name in logs]
    return models, [log.assign(model=name) for name, log in logs.items()]


class Alert(NamedTuple):
    model: str
    signal: str
    group: str | None
    severity: str
    start: float
    end: float | None
    id: str
    part_of: str | None
    evidence: dict

    @classmethod
    def of(cls, shown):
        start, end = (
            shown[name] and datetime.fromisoformat(shown[name]).timestamp()
            for name in ("start", "end")
        )
        return cls(**{name: shown[name] for name in cls._fields} | {"start": start, "end": end})

    def __repr__(self):
        start, end = (time and np.datetime64(int(time), "s") for time in (self.start, self.end))
        return f"<{self.model} {self.signal} {self.group} {self.severity}, {start} to {end}>"


def having(alerts, **wanted):
    return [alert for alert in alerts if wanted.items() <= alert._asdict().items()]


def pages(alerts, **wanted):
    return having(alerts, severity="page", **wanted)


def command(*arguments):
    """What the command prints as JSON."""
    with redirect_stdout(io.StringIO()) as output:
        _COMMANDS([*map(str, arguments), "--format", "json"], standalone_mode=False)
    return json.loads(output.getvalue())


def backtest(folder, log, models, *flags):
    """Its JSON, with each alert as an Alert."""
    log.to_parquet(folder / "backtest.parquet")
    (folder / "backtest.yaml").write_text(json.dumps({"models": models}))
    result = command(
        "backtest", folder / "backtest.parquet", "-c", folder / "backtest.yaml", *flags
    )
    return result | {"alerts": [Alert.of(alert) for alert in result["alerts"]]}


class _Jobs(list):
    """Stands in for the scheduler, so that the jobs run when the made-up clock moves."""

    def repeat(self, job, seconds, first_in):
        self.append(job)

    def start(self):
        pass

    def stop(self):
        pass


class ClockedDaemon:
    """Takes decisions by HTTP, and evaluates whenever its clock is moved."""

    def __init__(self, folder, models, now, **settings):
        self.now, self.config = now, folder / "fairmon.yaml"
        self._settings = {"store": f"sqlite:///{folder}/fairmon.db", "listen": "127.0.0.1:0"}
        self._running = ExitStack()
        self.configure(models=models, **settings)

    def configure(self, **changes):
        self._settings |= changes
        self.config.write_text(json.dumps(self._settings))

    def start(self):
        def new_jobs(turns):
            self._jobs = _Jobs()
            return self._jobs

        enter = self._running.enter_context
        enter(mock.patch("monitor.daemon.daemon.Scheduler", new_jobs))
        self._daemon = enter(Daemon(load_settings(self.config), lambda: self.now))
        self.http = enter(httpx.Client(base_url=self._daemon.url, trust_env=False, timeout=60))
        self.evaluate()
        return self

    def stop(self):
        self._running.close()

    def restart(self, at=None):
        self.stop()
        self.now = at or self.now
        self.start()

    def reload(self):
        self._daemon.reload(lambda: load_settings(self.config))

    def command(self, *arguments):
        with mock.patch("time.time", return_value=self.now):
            return command(*arguments, "-c", self.config)

    def backfill(self, log):
        log.to_parquet(self.config.with_name("history.parquet"))
        return self.command("backfill", self.config.with_name("history.parquet"))

    def post(self, log):
        if len(log):
            body = log.to_json(orient="records", lines=True)
            self.http.post("/v1/decisions", content=body).raise_for_status()

    def evaluate(self, at=None):
        self.now = at or self.now
        for job in self._jobs:
            while job():
                pass

    def deliver(self, log, at):
        """Posts the decisions made since the clock last moved, and evaluates."""
        due, self.now = log[during(log, self.now, at)], at
        self.post(due)
        self.evaluate()

    def follow(self, log, until, step):
        """Delivers the log as it is made. Yields after each evaluation."""
        while self.now < until:
            self.deliver(log, min(self.now + step, until))
            yield self.now

    def run(self, log, until, step):
        for _ in self.follow(log, until, step):
            pass

    def status(self):
        return self.http.get("/v1/status").json()

    def firing(self):
        return [Alert.of(alert) for alert in self.status()["alerts"] if alert["end"] is None]

    def incidents(self):
        found = alerts_between(self._daemon.store, None)
        return [Alert.of(alert_json(incident)) for incident in found]

    def page(self, path="/"):
        return self.http.get(path).raise_for_status().text

    def samples(self, name=None, **labels):
        families = text_string_to_metric_families(self.page("/metrics"))
        return [
            sample
            for family in families
            for sample in family.samples
            if name in (None, sample.name) and labels.items() <= sample.labels.items()
        ]

    def value(self, name, **labels):
        return next((sample.value for sample in self.samples(name, **labels)), None)

    def states(self, signal, **labels):
        """By group, which is empty for the whole model."""
        found = self.samples("fairmon_state", signal=signal, **labels)
        return {sample.labels["group"]: sample.labels["state"] for sample in found}

    def band(self, name="fairmon_disparate_impact", **labels):
        return tuple(self.value(f"{name}_band_{side}", **labels) for side in ("lower", "upper"))

    def ok_outside_band(self, samples=None):
        """The exported values that lie outside their band while their state is `ok`."""
        samples = samples or self.samples()
        values = {(sample.name, *sample.labels.items()): sample.value for sample in samples}

        def subject(sample):
            return tuple(sample.labels.get(name) for name in ("model", "attribute", "group"))

        fine = {
            (BANDED.get(sample.labels["signal"]), subject(sample))
            for sample in samples
            if sample.name == "fairmon_state" and sample.labels["state"] == "ok"
        }
        outside = []
        for sample in samples:
            if (sample.name, subject(sample)) in fine:
                lower = values.get((f"{sample.name}_band_lower", *sample.labels.items()), -np.inf)
                upper = values.get((f"{sample.name}_band_upper", *sample.labels.items()), np.inf)
                if not lower <= sample.value <= upper:
                    outside.append((sample.name, sample.labels, lower, sample.value, upper))
        return outside
