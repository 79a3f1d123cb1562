"""The one environment and the one table, for the reports and the daemon's pages."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined, Undefined
from jinja2.bccache import Bucket, FileSystemBytecodeCache
from markupsafe import Markup, escape

from monitor.export import numbers
from monitor.export.document import Badge, Document, software

_LONG = 24
"""Longer text may break anywhere."""
_STACKED_FROM, _WIDE_FROM = 4, 8
"""So many columns do not fit a phone, or paper in the usual type."""


class Heading(NamedTuple):
    text: str
    kind: str = ""
    """`number` is set to the right. `text` needs no label where a phone stacks the cells."""


def table(body: str, *columns: str | Heading | list[Heading] | Undefined, kind: str = "") -> Markup:
    """Completes rows that are written as `<tr><td>one<td>two`. Without any, it gives nothing.

    Under empty headings, it is a list of names and values, without those that have no value.
    """
    given = [one for part in columns for one in (part if isinstance(part, list) else [part])]
    defined = [one for one in given if not isinstance(one, Undefined)]
    headings = [Heading(one) if isinstance(one, str) else one for one in defined]
    rows = [[cell.strip() for cell in row.split("<td>")[1:]] for row in str(body).split("<tr>")[1:]]
    is_headed = any(heading.text for heading in headings)
    if not (rows := [row for row in rows if is_headed or row[-1]]):
        return Markup()

    def cell(tag: str, heading: Heading, content: str) -> str:
        is_long = len(content) > _LONG and "<" not in content
        style = f"{heading.kind} long".strip() if is_long else heading.kind
        label = f' data-label="{escape(heading.text)}"' if tag == "td" else ""
        label += f' class="{style}"' if style else ""
        return f"<{tag}{label}>{content}</{tag}>"

    head = "".join(cell("th", heading, escape(heading.text)) for heading in headings)
    head = f"<thead><tr>{head}</tr></thead>" if is_headed else ""
    lines = ("".join(map(cell, ["td"] * len(row), headings, row)) for row in rows)
    kind += " stacks" if len(headings) >= _STACKED_FROM else "" if is_headed or kind else "facts"
    kind += " wide" * (len(headings) >= _WIDE_FROM)
    rendered = "".join(f"<tr>{line}</tr>\n" for line in lines)
    return Markup(f'<div class="scrolls"><table class="{kind}">{head}{rendered}</table></div>')


class _Compiled(FileSystemBytecodeCache):
    """Compiling takes a tenth of a short command. It is kept where Python keeps its own."""

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):  # the package may be read-only
            super().dump_bytecode(bucket)


environment = Environment(
    loader=ChoiceLoader([PackageLoader("monitor.export"), PackageLoader("monitor.web")]),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    bytecode_cache=_Compiled(str(Path(__file__).with_name("__pycache__"))),
    finalize=lambda value: "" if value is None else value,
)
environment.filters |= numbers.FILTERS | {"table": table}
environment.globals.update(
    badge=Badge,
    numeric=lambda *texts: [Heading(text, "number") for text in texts],
    prose=lambda text: Heading(text, "text"),
    software=software,
)


def render(template: str, **context: object) -> Markup:
    return Markup(environment.get_template(template).render(context))


def page(document: Document, frame: str = "document.html") -> str:
    """One file that needs no network and no scripts. `fragment.html` frames it for a notebook."""
    body = render(document.template, **document.context, drawn=True)
    title = Markup(str(body).partition("<h1>")[2].partition("</h1>")[0])
    return str(render(frame, title=title, body=body))
