from contextlib import ExitStack

import pytest

from tests.cases import product


@pytest.fixture
def backtest(tmp_path):
    """Backtests a log with these flags, as one model with these settings."""

    def run(log, *flags, **settings):
        return product.backtest(tmp_path, log, [product.model_with(**settings)], *flags)

    return run


@pytest.fixture
def daemon_at(tmp_path):
    """Starts a daemon at a time, after loading the part of a log that lies before it."""
    with ExitStack() as running:

        def start(now, log=None, models=None, windows=("1h", "1d", "7d"), **settings):
            folder = tmp_path / f"daemon-{len(list(tmp_path.iterdir()))}"
            folder.mkdir()
            models = models or [product.model_with(**settings)]
            daemon = product.ClockedDaemon(folder, models, now, windows=windows)
            if log is not None:
                daemon.backfill(log[log.ts < now])
            running.callback(daemon.stop)
            return daemon.start()

        yield start
