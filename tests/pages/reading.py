"""Reads the daemon's pages as a person would, and finds where they contradict themselves."""

import re
from html import unescape

import numpy as np

_NUMBER = r"(-?[\d,]*\.?\d+(?:e[-+]\d+)?)%?"
_IN_RANGE = re.compile(
    rf"(?:Now|At its \w+): [^:]*?{_NUMBER} over [^,]*, expected"
    rf" (?:{_NUMBER} to {_NUMBER}|at least {_NUMBER}|at most {_NUMBER})"
)


def text_of(html):
    text = unescape(re.sub(r"(?s)<style.*?</style>|<[^>]+>", " ", html))
    return " ".join(text.split()).replace(" :", ":")


def cards_of(html):
    return re.findall(r"(?s)<article.*?</article>", html)


def charts_of(html):
    return re.findall(r'(?s)<div class="plot">.*?</div>', html)


def _points(path):
    return np.array(re.findall(r"(-?[\d.]+),(-?[\d.]+)", path), float).reshape(-1, 2)


def leaves_its_range(chart):
    """Whether the line is drawn outside its band, under the floor, or far under the usual one."""
    *beside, line = map(_points, re.findall(r'class="value"[^>]* d="([^"]*)"', chart))
    band = _points("".join(re.findall(r'class="band"[^>]* d="([^"]*)"', chart)))
    floors = [float(down) for down in re.findall(r'class="floor"[^>]* y1="([\d.]+)', chart)]
    for across, down in line:
        edges = band[band[:, 0] == across, 1]
        if len(edges) and not edges.min() < down < edges.max():
            return True
    if beside and not len(band):
        return line[:, 1].max() > beside[0][:, 1].min() + 20
    return any(line[:, 1].max() > floor for floor in floors)


def figures_in_range(text):
    for found in _IN_RANGE.finditer(text):
        value, low, high, least, most = (
            None if one is None else float(one.replace(",", "")) for one in found.groups()
        )
        low, high = (low, high) if low is not None else (least, most)
        if (low is None or low < value) and (high is None or value < high):
            yield found[0]


def _outside(status):
    for group in (group for model in status["models"] for group in model["groups"]):
        for window, shown in group["windows"].items():
            low, high = shown["band"] or (None, None)
            if None not in (shown["di"], low, high) and not low <= shown["di"] <= high:
                yield f"{group['group']} over {window}"


def contradictions(daemon, status):
    """Between the overview, the first model's page, the latest incident's, and `/v1/status`."""
    firing = [alert for alert in status["alerts"] if not alert["end"]]
    overview, model = daemon.page(), daemon.page(f"/models/{status['models'][0]['name']}")
    pages = [overview, model, *(daemon.page(f"/incidents/{one['id']}") for one in firing[-1:])]
    if firing and '"dot good"' in overview:
        yield f"{firing[0]['signal']} fires, and the overview is green"
    if "Every group is in its band" in overview:
        yield from (f"every group is in its band, but not {one}" for one in _outside(status))
    for page in pages:
        for figure in figures_in_range(text_of(page)):
            yield f"an alert's figure is inside its range: {figure}"
        if len(set(re.findall(r"Decisions stopped at ([-\d: ]+)", text_of(page)))) > 1:
            yield "one page gives two times for one stop"
    for card in cards_of(overview) + cards_of(model):
        if not any(map(leaves_its_range, charts_of(card)[:1])):
            yield f"no chart shows it outside its range: {text_of(card)[:200]}"
