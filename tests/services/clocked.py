"""The daemon in this process, on a clock that the test moves, so that hours pass in seconds."""

import time

import httpx

from monitor.config.load import validate
from monitor.config.settings import Settings
from monitor.daemon.daemon import Daemon
from tests.services.programs import wait_for


def settings_in(folder, values):
    place = {"store": f"sqlite:///{folder}/fairmon.db", "listen": "127.0.0.1:0"}
    return validate(Settings, values | place)


class ClockedDaemon(Daemon):
    def __init__(self, settings, now):
        self.now = now
        super().__init__(settings, lambda: self.now)

    @property
    def address(self):
        return self.url.removeprefix("http://")

    def move_to(self, now):
        """Returns once an evaluation has seen that time."""
        self.now = now
        wait_for(self._evaluates_the_present, "the source to catch up", 180)
        assert [model.failure for model in self.report.models if model.failure] == []

    def _evaluates_the_present(self):
        is_replaying = self.evaluation.run()
        return not is_replaying and self.health.current and self.report.time >= self.now - 30

    def request(self, method, path, **options):
        token = self.settings.token
        headers = {"authorization": f"Bearer {token.get_secret_value()}"} if token else {}
        return httpx.request(
            method, self.url + path, headers=headers, trust_env=False, timeout=60, **options
        )

    def wait_for_rules(self, prometheus):
        """Returns once the rules have run on the present report."""
        scraped = f"fairmon_last_evaluation_timestamp_seconds >= {self.health.last_evaluation}"
        wait_for(lambda: prometheus.query(scraped), "a scrape")
        ruled = f"timestamp(fairmon:groups_judged) > {time.time()}"
        wait_for(lambda: prometheus.query(ruled), "the rules")
