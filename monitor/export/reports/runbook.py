"""The runbook as a page, so that an alert's link works with no site to host it."""

from functools import cache
from itertools import pairwise

from markdown_it import MarkdownIt

from monitor.export.deployment import RUNBOOK
from monitor.export.rendering.html import render


@cache
def runbook_page() -> str:
    markdown = MarkdownIt("js-default")
    tokens = markdown.parse(RUNBOOK.read_text("utf-8"))
    for opening, title in pairwise(tokens):
        if opening.type == "heading_open":
            opening.attrSet("id", title.content.lower().replace(" ", "-"))
    return render("runbook.html", body=markdown.renderer.render(tokens, markdown.options, {}))
