"""Fixtures that run the real programs fairmon works with, each on a free port of loopback."""

import pytest

pytest_plugins = [
    "tests.services.browser",
    "tests.services.daemon",
    "tests.services.kafka",
    "tests.services.postgres",
    "tests.services.prometheus",
    "tests.services.webhook",
]

SERVER_FIXTURES = {"browser", "kafka", "kafka_server", "postgres_server"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if SERVER_FIXTURES & set(item.fixturenames) or parameters.get("store_url") == "postgresql":
            item.add_marker("server")
