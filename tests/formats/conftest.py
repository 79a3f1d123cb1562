import pytest

from tests.formats.registry import running_registry


@pytest.fixture
def registry():
    with running_registry() as running:
        yield running
