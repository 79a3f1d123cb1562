"""The rules, routes, dashboards and manifests that the package ships."""

import re
from pathlib import Path

from monitor.errors import InputError

DEFAULT_URL = "http://127.0.0.1:11980"

_PACKAGE = Path(__file__).parents[1]
SHIPPED = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent
"""A wheel holds copies of what a checkout has at its root."""
RUNBOOK = SHIPPED / "docs" / "runbook.md"

_FOLDERS = (
    "deploy/alertmanager",
    "deploy/kubernetes",
    "deploy/prometheus",
    "deploy/systemd",
    "grafana/dashboards",
    "grafana/provisioning",
)
# Nothing that YAML or an alert's template would read as its own, and no password.
_PLAIN_URL = re.compile(r"https?://[\w.:\[\]-]+(?<!:)(/[\w./~%+-]*)?", re.ASCII)


def deployment_files(url: str = DEFAULT_URL, runbook_url: str | None = None) -> dict[Path, str]:
    """Each file's text by its relative path, with alerts linking to fairmon at `url`."""
    url = _checked("--url", url).rstrip("/")
    runbook_url = _checked("--runbook-url", runbook_url or f"{url}/runbook")
    links = re.compile(re.escape(DEFAULT_URL) + "(/runbook)?")
    files = {Path(RUNBOOK.name): RUNBOOK.read_text("utf-8")}
    for folder in _FOLDERS:
        for source in sorted(filter(Path.is_file, (SHIPPED / folder).rglob("*"))):
            name = source.relative_to(SHIPPED).as_posix().removeprefix("deploy/")
            text = source.read_text("utf-8")
            files[Path(name)] = links.sub(lambda link: runbook_url if link[1] else url, text)
    return files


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


def _checked(option: str, url: str) -> str:
    if not _PLAIN_URL.fullmatch(url):
        raise InputError(
            f"{option}: write an address like https://fairmon.example.com/path,"
            " with no password, query or fragment"
        )
    return url
