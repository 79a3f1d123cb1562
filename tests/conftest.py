import os
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings

from monitor.store.store import Store

pytest_plugins = ["tests.services"]

# For the workers, as the command does: on busy cores, BLAS's threads mostly wait for each other.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public logs, which is kept beside the repository and not in it."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public logs are not in ../shared/data")
    return folder


@pytest.fixture(params=["sqlite", "postgresql"])
def store_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/fairmon.db"
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def any_store(store_url):
    with closing(Store(store_url)) as opened:
        yield opened


@pytest.fixture
def store(tmp_path):
    with closing(Store(f"sqlite:///{tmp_path}/fairmon.db")) as opened:
        yield opened
