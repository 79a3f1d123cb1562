from contextlib import closing

import pytest

from monitor.config.load import load_settings
from monitor.store.store import Store
from tests.simulation import stored
from tests.store.ingesting import LOANS, NOW, Stream, as_csv


class Site:
    """One store and its settings, used through commands and through the daemon's way in."""

    def __init__(self, store, url, fairmon, write):
        self.store, self._url, self._fairmon, self._write = store, url, fairmon, write
        self.configure()

    def configure(self, top=None, **model):
        values = {"store": self._url, "listen": "127.0.0.1:0", "models": [LOANS | model]}
        self.config = self._write("fairmon.yaml", values | (top or {}))
        self.settings = load_settings(self.config)
        self.model = self.settings.models[0]
        return self

    def run(self, *arguments):
        return self._fairmon(*arguments, "-c", self.config, "--format", "json")

    def backfill(self, records, *options, name="log.csv"):
        return self.run("backfill", self._write(name, as_csv(records)), *options).json["rows"]

    def delete(self, start, end):
        period = "--from", start, "--to", end
        why = "--by", "risk", "--reason", "wrong outcomes"
        return self.run("counts", "delete", "--model", "loans", *period, *why)

    def stream(self, now=NOW):
        return Stream(self.store, self.settings, now)

    def counts(self):
        return stored(self.store, self.model)


@pytest.fixture
def site(store, tmp_path, fairmon, write):
    return Site(store, f"sqlite:///{tmp_path}/fairmon.db", fairmon, write)


@pytest.fixture
def any_site(store_url, fairmon, write):
    with closing(Store(store_url)) as store:
        yield Site(store, store_url, fairmon, write)
