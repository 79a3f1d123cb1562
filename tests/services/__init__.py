"""Fixtures that run the real programs fairmon works with, each on a free port of loopback."""

pytest_plugins = [
    "tests.services.browser",
    "tests.services.daemon",
    "tests.services.kafka",
    "tests.services.postgres",
    "tests.services.prometheus",
    "tests.services.webhook",
]
