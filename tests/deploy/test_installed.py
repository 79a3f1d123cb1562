"""The package away from its checkout."""

import os
import re
import subprocess
import sys
import sysconfig
import time

import httpx
import pytest

from tests.services.programs import Server, wait_for
from tests.services.stack import ROOT


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The command and its options. Dependencies are shared, but not the checkout's own path."""
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder],
        cwd=ROOT,
        check=True,
    )
    subprocess.run(
        [sys.executable, "-m", "zipfile", "-e", *folder.glob("*.whl"), folder / "site"], check=True
    )
    path = os.pathsep.join([str(folder / "site"), sysconfig.get_path("purelib")])
    return [sys.executable, "-S", "-m", "monitor"], {
        "cwd": folder,
        "env": os.environ | {"PYTHONPATH": path},
    }


def test_it_audits_and_writes_out_rules_and_dashboards(installed, write, tmp_path):
    command, options = installed
    log, flags = (
        write("l.csv", "g,y\na,1\nb,1\nb,0\n"),
        ["--group", "g", "--outcome", "y", "--favorable", "1"],
    )
    subprocess.run(
        [*command, "audit", log, *flags, "--html", tmp_path / "a.html"], check=True, **options
    )
    assert "<svg" in (tmp_path / "a.html").read_text()
    subprocess.run(
        [*command, "deploy", tmp_path / "out", "--url", "https://fairmon.example"],
        check=True,
        **options,
    )
    assert "https://fairmon.example/runbook#" in next(tmp_path.glob("out/**/rules.yml")).read_text()
    assert len(list(tmp_path.glob("out/**/dashboards/*.json"))) == 8


def test_the_demo_shows_its_alert_in_the_terminal_and_on_the_page(installed, tmp_path):
    (command, options), log = installed, tmp_path / "demo.log"
    with Server(
        [*command, "demo", "--port", "0"], log, lambda: "Open http" in log.read_text(), **options
    ):
        began = time.monotonic()
        wait_for(lambda: "ALERT di_drift city_tier = tier_3" in log.read_text(), "the alert", 150)
        print(f"The alert came {time.monotonic() - began:.0f} s after the stream began")
        url = re.search(r"Open (\S+)", log.read_text())[1]
        assert "out of band" in httpx.get(url, trust_env=False, timeout=60).text
    assert "monitor.client" not in log.read_text().rpartition("ALERT")[2]
