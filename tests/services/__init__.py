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


@pytest.fixture(scope="session", autouse=True)
def state_folder(tmp_path_factory):
    """fairmon keeps a PostgreSQL store's secret there, which must not be the developer's own."""
    with pytest.MonkeyPatch.context() as environment:
        environment.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if SERVER_FIXTURES & set(item.fixturenames) or parameters.get("store_url") == "postgresql":
            item.add_marker("server")
