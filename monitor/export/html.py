"""Renders pages that need no network and no scripts."""

from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from monitor.config.durations import format_duration
from monitor.errors import InputError
from monitor.export import numbers

_environment = Environment(
    loader=PackageLoader("monitor.export"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters |= {
    "ratio": numbers.ratio,
    "count": numbers.count,
    "percent": numbers.percent,
    "moment": numbers.moment,
    "duration": format_duration,
    "segment": lambda name: quote(name, safe=""),
}


def render(template: str, **context: object) -> str:
    return _environment.get_template(template).render(context)


def save(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}") from None
