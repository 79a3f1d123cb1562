"""Runs `fairmon backtest` on an episode and its faulty copies, and reads back the alerts."""

import json
import shlex
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.field.alerts import WHOLE, Alert
from benchmarks.field.episodes import REFERENCE, Episode
from benchmarks.measuring import run

HOUR = pd.Timedelta(hours=1)


def alerts_in(command: str, copies: list[Episode]) -> list[list[Alert]]:
    """Each copy is a model of its own."""
    with tempfile.TemporaryDirectory(prefix="fairmon-benchmark-") as folder:
        data, settings = Path(folder, "decisions.parquet"), Path(folder, "fairmon.yaml")
        pd.concat(_table(copy, i) for i, copy in enumerate(copies)).to_parquet(data)
        models = [_model(copies[0], i) for i in range(len(copies))]
        settings.write_text(json.dumps({"models": models}))
        options = ["-c", settings, "--every", "1h", "--format", "json"]
        report = json.loads(run(*shlex.split(command), "backtest", data, *options).output)
    first = copies[0]

    def hour_ending(time: str) -> int:
        return int(np.ceil((pd.Timestamp(time) - first.start.tz_localize("UTC")) / HOUR)) - 1

    found: list[list[Alert]] = [[] for _ in copies]
    for alert in report["alerts"]:
        i, signal = int(alert["model"][1:]), alert["signal"]
        start, hours = hour_ending(alert["start"]), len(copies[i].total)
        pages = alert["severity"] == "page"
        group = first.groups.index(alert["group"]) if alert.get("group") else WHOLE
        if start < hours and (pages or not alert.get("follows")):  # a step down is no news
            end = hour_ending(alert["end"]) if alert["end"] else hours
            found[i].append(Alert(signal, pages, group, start, end))
    return found


def _table(episode: Episode, i: int) -> pd.DataFrame:
    counts = np.stack([episode.total - episode.favorable, episode.favorable], axis=-1)
    hour, group, outcome = np.nonzero(counts)
    minutes = hour * 60 + (30 if episode.resolution == 1 else 0)
    return pd.DataFrame(
        {
            "ts": episode.start.tz_localize("UTC") + pd.to_timedelta(minutes, unit="min"),
            "model": f"m{i}",
            "group": np.array(episode.groups)[group],
            "outcome": outcome,
            "n": counts[hour, group, outcome],
        }
    )


def _model(episode: Episode, i: int) -> dict[str, object]:
    """Default settings, and the country's holidays."""
    model: dict[str, object] = {
        "name": f"m{i}",
        "match": {"model": f"m{i}"},
        "fields": {"time": "ts", "count": "n"},
        "outcome": {"field": "outcome", "favorable": [1]},
        "attributes": [{"field": "group", "reference": episode.groups[REFERENCE]}],
    }
    if episode.country:
        model["holidays"] = episode.country
    return model
