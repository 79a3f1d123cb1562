"""The manual's examples run, and its names and links exist."""

import inspect
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import psycopg
import pytest
import yaml

from monitor.config.load import load_settings
from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.signals.watcher import Watcher
from tests.services.programs import free_port

ROOT = Path(__file__).parents[2]
REACHES_OUT = r"\b(kubectl|helm|docker|systemctl|sudo|curl|pip|ssh) "
PAGES = {
    path.name: path.read_text()
    for path in (ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").glob("*.md"))
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)


def pages_with(*languages):
    return [page for page in sorted(PAGES) if any(blocks(page, each) for each in languages)]


@pytest.mark.slow
@pytest.mark.parametrize("page", pages_with("sh", "python"))
def test_commands_and_python_run(page, tmp_path):
    outside = re.search(REACHES_OUT, "\n".join(blocks(page, "sh")))
    assert not outside, f"`{outside[0]}` would act on a real system: fence it as `console`"
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    }
    scripts = [["bash", "-ec", "\n".join(blocks(page, "sh"))]]
    # On a port where no daemon of the reader's could be.
    scripts += [
        [sys.executable, "-c", each.replace("11980", str(free_port()))]
        for each in blocks(page, "python")
    ]
    for script in scripts:
        done = subprocess.run(script, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", pages_with("yaml"))
def test_settings_load(page, write, monkeypatch):
    """A fragment is laid over the smallest settings, or their model. Lists are Prometheus's."""
    for name in re.findall(r"\$\{(\w+)\}", PAGES[page]):
        monkeypatch.setenv(name, name.ljust(44, "x"))
    model = {"name": "m", "outcome": {"field": "y", "favorable": [1]}, "attributes": ["sex"]}
    for block in blocks(page, "yaml"):
        stated = yaml.load(block, yaml.BaseLoader)
        if isinstance(stated, list):
            continue
        if stated.keys() <= Model.model_fields.keys():
            stated = {"models": [model | stated]}
        settings = block if re.search("(?m)^models:", block) else {"models": [model]} | stated
        assert load_settings(write("f.yaml", settings)).models


def test_the_query_sums_decisions_by_the_minute(postgres_url):
    with psycopg.connect(postgres_url) as connection:
        connection.execute(
            "CREATE TABLE decisions AS SELECT timestamp '2026-01-01' + interval '1 second' * i"
            " AS decided_at, 'f' AS gender, 'approved' AS decision FROM generate_series(0, 89) i"
        )
        rows = connection.execute(blocks("sources.md", "sql")[0]).fetchall()
    assert sorted(row[3] for row in rows) == [30, 60]


def test_every_setting_is_in_the_manual():
    keys = [*Settings.model_fields, *Model.model_fields]
    assert [key for key in keys if f"`{key}" not in PAGES["settings.md"]] == []


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_somewhere(page):
    folder = ROOT if (ROOT / page).exists() else ROOT / "docs"
    for target, _, anchor in (
        each.partition("#") for each in re.findall(r"\]\(((?!http)[^)]+)\)", PAGES[page])
    ):
        assert (folder / target).exists(), target
        headings = re.findall(r"^#+ (.*)", PAGES.get(Path(target).name or page, ""), re.MULTILINE)
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
        ]


def test_the_architecture_shows_the_evaluation_as_it_is():
    source = textwrap.dedent(inspect.getsource(Watcher.evaluate))
    assert source[source.index("def ") :] in PAGES["architecture.md"]
