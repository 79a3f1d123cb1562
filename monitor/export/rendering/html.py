"""Renders pages that need no network and no scripts."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from monitor.export.rendering.document import Document, software

_environment = Environment(
    loader=PackageLoader("monitor.export.rendering"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters["kind"] = lambda part: type(part).__name__
_environment.globals["software"] = software


def render(template: str, **context: object) -> str:
    return _environment.get_template(template).render(context)


def page(document: Document) -> str:
    return render("document.html", document=document)


def fragment(document: Document) -> str:
    """The report without a page around it, for a notebook."""
    return render("fragment.html", document=document)
