"""The runbook as HTML, so that an alert's link works with no site to host it."""

import re
import shlex
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt
from markupsafe import Markup

from monitor.export.deployment import RUNBOOK
from monitor.export.document import rfc3339
from monitor.signals.report import Alert

_MARKDOWN = MarkdownIt("js-default")
_PLACEHOLDER = re.compile(r"\b(INCIDENT|ID|MODEL|START|END)\b")


class Steps(NamedTuple):
    anchor: str
    html: Markup


@cache
def whole() -> Markup:
    tokens = _MARKDOWN.parse(RUNBOOK.read_text("utf-8"))
    for opening, title in pairwise(tokens):
        if opening.type == "heading_open":
            opening.attrSet("id", _anchor(title.content))
    return Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))


def steps_for(alert: Alert, during: tuple[float, float], root: str) -> Steps | None:
    """The entry for the alert's signal, with the commands filled in. None if there is none."""
    if alert.signal not in _entries():
        return None
    title, text = _entries()[alert.signal]
    values = {"INCIDENT": alert.id, "ID": alert.id, "MODEL": shlex.quote(alert.model)}
    values |= {"START": rfc3339(during[0]), "END": rfc3339(during[1])}
    tokens = _MARKDOWN.parse(text.replace("](#", f"]({root}runbook#"))
    for token in tokens:
        for part in (token, *(token.children or ())):
            if part.type in ("code_inline", "fence"):
                part.content = _PLACEHOLDER.sub(lambda found: values[found[0]], part.content)
    return Steps(_anchor(title), Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {})))


@cache
def _entries() -> dict[str, tuple[str, str]]:
    """Each entry's title and steps, by the signal that its first paragraph names."""
    entries: dict[str, tuple[str, str]] = {}
    for section in re.split(r"^#+ ", RUNBOOK.read_text("utf-8"), flags=re.MULTILINE):
        title, _, body = section.partition("\n")
        opening, _, rest = body.strip().partition("\n\n")
        signal = re.search(r"from\s+`(\w+)`", opening)
        if signal:
            entries.setdefault(signal[1], (title, rest))
    return entries


def _anchor(title: str) -> str:
    return title.lower().replace(" ", "-")
