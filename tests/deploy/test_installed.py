"""The package away from its checkout."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.services.programs import Server, wait_for
from tests.services.stack import ROOT

pytestmark = pytest.mark.slow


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
    path = os.pathsep.join([str(folder / "site"), str(Path(pytest.__file__).parents[1])])
    return [sys.executable, "-S", "-m", "monitor"], {
        "cwd": folder,
        "env": os.environ | {"PYTHONPATH": path},
    }


def test_it_audits_and_writes_out_rules_and_dashboards(installed, write, tmp_path):
    command, options = installed
    log, flags = (
        write("l.csv", "g,y\n" + "a,1\nb,1\nb,0\n" * 50),
        ["--group", "g", "--outcome", "y", "--favorable", "1"],
    )
    subprocess.run(
        [*command, "audit", log, *flags, "--html", tmp_path / "a.html"], check=True, **options
    )
    assert "<figure" in (tmp_path / "a.html").read_text()
    subprocess.run(
        [*command, "deploy", tmp_path / "out", "--url", "https://fairmon.example"],
        check=True,
        **options,
    )
    assert "https://fairmon.example/runbook#" in next(tmp_path.glob("out/**/rules.yml")).read_text()
    for folder in ("grafana", "helm/fairmon/files"):
        assert len(list(tmp_path.glob(f"out/{folder}/dashboards/*.json"))) == 4


def test_the_demo_leads_from_its_alert_to_closing_the_incident(installed, tmp_path):
    (command, options), log = installed, tmp_path / "demo.log"

    def said(pattern, timeout=60):
        return wait_for(lambda: re.search(pattern, log.read_text()), pattern, timeout)

    demo = [*command, "demo", "--port", "0", "--fall-after", "1s"]
    with Server(demo, log, lambda: "Open http" in log.read_text(), **options):
        said(r"(?s)as a canary.*ALERT version_gap [^\n]*tier_3.*Likeliest cause", 240)
        page = said(r"Incident: (\S+)")[1]
        said("Acknowledge it on that page")
        form = {"action": "ack", "by": "the pager", "text": "Seen"}
        assert httpx.post(page, data=form, trust_env=False, timeout=60).status_code == 303
        close = said(r"(?m)^ +(.* incident close .*)\n")[1]
        subprocess.run(shlex.split(close), check=True, **options)
        said("Closed")
        shown = httpx.get(page, trust_env=False, timeout=60).text
        assert "the pager" in shown
        assert "Rolled back" in shown
    assert "monitor.client" not in log.read_text()
