"""The rules, routes, dashboards and manifests that the package ships."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from monitor.errors import InputError

DEFAULT_URL = "http://127.0.0.1:11980"
_GRAFANA_URL = "http://127.0.0.1:3000"
_GRAFANA_LINKS = re.compile(r"^ *dashboard_url: .*\n", re.MULTILINE)
_LINK_WHILE_DOWN = re.compile(r"^ *#.*\n *runbook_url: .*#fairmondown\n", re.MULTILINE)
DEFAULT_RELEASE = "kube-prometheus-stack"

_PACKAGE = Path(__file__).parents[1]
SHIPPED = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent
"""A wheel holds copies of what a checkout has at its root."""
RUNBOOK = SHIPPED / "docs" / "runbook.md"

_FOLDERS = (
    "deploy/alertmanager",
    "deploy/argo",
    "deploy/helm",
    "deploy/kubernetes",
    "deploy/prometheus",
    "deploy/systemd",
    "grafana/dashboards",
    "grafana/provisioning",
)
_ROUTES, _OWNER = Path("alertmanager/alertmanager.yml"), "ml_platform_team"
_OWNERS_PART = re.compile(rf"^( +)- .*{_OWNER}.*\n(\1 .*\n)*\n?", re.MULTILINE)
"""An item of a list that names the example's owner, with its indented lines."""
# Nothing that YAML or an alert's template would read as its own, and no password.
_PLAIN_URL = re.compile(r"https?://[\w.:\[\]-]+(?<!:)(/[\w./~%+-]*)?", re.ASCII)
_KUBERNETES_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?")


def deployment_files(
    url: str = DEFAULT_URL,
    runbook_url: str | None = None,
    namespace: str | None = None,
    prometheus_release: str = DEFAULT_RELEASE,
    owners: Sequence[str] | None = None,
    grafana_url: str | None = None,
) -> dict[Path, str]:
    """Each file's text by its relative path, with alerts linking to fairmon at `url`."""
    url = _checked_url("--url", url).rstrip("/")
    runbook = _checked_url("--runbook-url", runbook_url or f"{url}/runbook")
    release = _checked_name("--prometheus-release", prometheus_release)
    grafana = (grafana_url or "").partition("?")[0]  # alerts know their own job
    grafana = grafana and _checked_url("--grafana-url", grafana).rstrip("/")
    links = {f"{DEFAULT_URL}/runbook": runbook, DEFAULT_URL: url, _GRAFANA_URL: grafana}
    manifests = links | {f'release: "{DEFAULT_RELEASE}"': f'release: "{release}"'}
    if namespace is not None:
        install = f'job="fairmon", namespace="{_checked_name("--namespace", namespace)}"'
        manifests['job=~"fairmon.*"'] = install
    values = {
        DEFAULT_URL: url,
        'runbookUrl: ""': f'runbookUrl: "{runbook_url or ""}"',
        'grafanaUrl: ""': f'grafanaUrl: "{grafana}"',
        f"release: {DEFAULT_RELEASE}": f'release: "{release}"',
    }

    files = {Path(RUNBOOK.name): RUNBOOK.read_text("utf-8")}
    for folder in _FOLDERS:
        for source in sorted(filter(Path.is_file, (SHIPPED / folder).rglob("*"))):
            name = source.relative_to(SHIPPED).as_posix().removeprefix("deploy/")
            text = source.read_text("utf-8")
            if folder != "deploy/helm":
                text = text if grafana else _GRAFANA_LINKS.sub("", text)
                text = text if runbook_url else _LINK_WHILE_DOWN.sub("", text)
            if folder == "deploy/kubernetes":
                text = _replaced(text, manifests)
            elif source.name == "values.yaml":
                text = _replaced(text, values)
            elif folder != "deploy/helm":  # the chart puts its values into its other files itself
                text = _replaced(text, links)
            files[Path(name)] = text
    if owners is not None:
        files[_ROUTES] = _for_each_owner(files[_ROUTES], owners)
    return files


def _for_each_owner(routes: str, owners: Sequence[str]) -> str:
    """Repeats the example's route and its receivers. Models without an owner are the operators'."""

    def for_owner(part: str, owner: str) -> str:
        matcher = f"owner={_quoted(owner)}"
        names = {f'owner="{_OWNER}"': _quoted(matcher), f"/{_OWNER}/": f"/{quote(owner, safe='')}/"}
        names |= {f"{_OWNER}-{kind}": _quoted(f"{owner}-{kind}") for kind in ("page", "ticket")}
        return _replaced(part, names)

    own = [owner for owner in owners if owner not in ("unowned", "operators")]
    return _OWNERS_PART.sub(lambda part: "".join(for_owner(part[0], one) for one in own), routes)


def _quoted(text: str) -> str:
    """For YAML, and for Alertmanager's matchers."""
    return json.dumps(text, ensure_ascii=False)


def write_files(files: dict[Path, str], folder: Path, force: bool) -> None:
    """Writes nothing if that would replace a different file, unless forced."""
    contents = {folder / name: text.encode() for name, text in files.items()}
    try:
        edited = [str(at) for at, new in contents.items() if at.exists() and at.read_bytes() != new]
        if edited and not force:
            raise InputError(
                f"this would replace {', '.join(edited)}: choose another folder, or add --force"
            )
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    except OSError as error:
        raise InputError(f"{error.filename or folder}: {error.strerror}") from None


def _replaced(text: str, replacements: dict[str, str]) -> str:
    """In one pass, so that no replacement is replaced in turn."""
    return re.sub("|".join(map(re.escape, replacements)), lambda old: replacements[old[0]], text)


def _checked_name(option: str, name: str) -> str:
    if not _KUBERNETES_NAME.fullmatch(name):
        raise InputError(f"{option}: write a Kubernetes name: a to z, digits and hyphens")
    return name


def _checked_url(option: str, url: str) -> str:
    if not _PLAIN_URL.fullmatch(url):
        raise InputError(
            f"{option}: write an address like https://fairmon.example.com/path,"
            " with no password, query or fragment"
        )
    return url
