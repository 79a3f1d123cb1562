"""The audit's report as its reader meets it."""

import numpy as np
import pytest

from monitor import audit
from monitor.export.charts import Axis, Estimate, Line, Mark, forest, plot
from monitor.export.document import software
from tests.audit.test_beyond_yes_or_no import released
from tests.audit.test_cases import table

LONG = "Native Hawaiian or Other Pacific Islander, not Hispanic or Latino, number"
ASKED = {"group": "group", "outcome": "approved", "favorable": 1}
A4_TEXT_WIDTH = 695


def test_berkeley_is_said_plainly(shared_data):
    counts = {"favorable_count": "admitted", "unfavorable_count": "rejected"}
    said = repr(audit(shared_data / "berkeley_1973.csv", group="gender", strata="dept", **counts))
    assert "But among cases with the same dept, little or none of the gap remains." in said
    assert "as often as Male, or more often, in 4 of the 6 values of dept" in said
    assert "more often in those where fewer get one: 93% of its cases, against 49%" in said


def test_the_chart_has_every_group_whole_with_the_worst_first():
    groups = {f"{LONG} {number}": (500, 1000) for number in range(40)} | {"Last": (10, 60)}
    html = audit(table(**groups), **ASKED, count="n").to_html()
    chart = html[html.index('<div class="forest">') : html.index("</figure>")]
    assert (chart.count(LONG), chart.count('class="point"')) == (40, 40)  # the key names one
    assert chart.index("Last") < chart.index(LONG)
    assert "The floor, 0.8" in chart
    assert software() in html


def test_local_law_tables_name_their_category_and_warn_of_a_tiny_comparator():
    frame = table(F=(266, 500), M=(322, 500), X=(2, 2)).assign(age="40+")
    result = audit(frame, **ASKED | {"group": ["group", "age"]}, count="n")
    html = result.to_html(local_law_144=True)
    assert html.count("<h3>Selection rate by") == html.count("<h3>Selection rate by group<") == 1
    assert "against X, which has only 2 applicants" in html
    assert "Local Law" not in result.to_html()


@pytest.mark.parametrize("scale", [0, 1e-15, 1, 1e12])
def test_a_chart_of_intervals_takes_any_scale(scale):
    chart = forest([Estimate("a", scale, (scale / 2, np.inf))], [Mark(0, "No gap")])
    assert ('class="point"' in chart, "beyond" in chart) == (True, True)


def test_a_line_chart_places_its_points_and_lets_a_high_one_leave():
    line = Line([300, 550, 800], [0, 1, 4], [0, 0, 0], [1, 2, np.inf], "accent")
    chart = plot([line], Axis(300, 800, "<b>"), Axis(0, 2), dots=[(550, 1, "ink")])
    assert 'd="M0.0,100.0 50.0,50.0 100.0,-100.0' in chart
    assert '<circle cx="50.0%" cy="50.0%"' in chart
    assert ("<b>" in chart, "inf" in chart) == (False, False)


def test_the_calibration_chart_has_the_worst_off_group_however_small():
    rng, sizes = np.random.default_rng(0), {"R": 900, "A": 800, "B": 700, "C": 600, "small": 200}
    group = np.repeat(list(sizes), list(sizes.values()))
    score = rng.random(len(group)) * np.where(group == "small", 0.6, 1)
    people = {"group": group, "score": score, "repaid": rng.random(len(group)) < score}
    asked = {"outcome": "score", "threshold": 0.5, "truth": "repaid", "merited": True}
    html = audit(people, group="group", reference="R", **asked).to_html()
    chart = html[html.index("The share who merited it") :].partition("</figure>")[0]
    assert "</i>small</span>" in chart


def test_the_strata_do_not_answer_no_for_the_controls():
    rng = np.random.default_rng(0)
    group = rng.choice(["R", "A"], 8000)
    income = rng.normal(group == "R")
    people = {"group": group, "income": income, "region": rng.choice(["n", "s"], 8000)}
    people["approved"] = rng.logistic(2 * income) > 0
    asked = {"group": "group", "outcome": "approved", "favorable": True, "strata": "region"}
    alone, both = (audit(people, **asked, control=control) for control in ([], ["income"]))
    assert alone.findings.models[0].answers.accounted_for.startswith("No. Among")
    assert both.findings.models[0].answers.accounted_for.startswith("Among")


@pytest.mark.parametrize("local_law_144", [False, True])
@pytest.mark.parametrize(("media", "width"), [("screen", 390), ("print", A4_TEXT_WIDTH)])
def test_nothing_runs_off_a_phone_or_a_page(page, media, width, local_law_144):
    frame, rng = released(days=3), np.random.default_rng(0)
    frame["group"] = frame.group.replace({"A": LONG, "B": "x" * 90, "R": f"{LONG} 2"})
    frame["income"], frame["score"] = rng.normal(5e4, 1e4, len(frame)), rng.random(len(frame))
    frame["limit"], frame["repaid"] = 20 * frame.income, rng.integers(0, 2, len(frame))
    parts = {"strata": "income", "control": "income", "score": "score", "truth": "repaid"}
    parts |= {"merited": 1, "measure": "limit", "better": "higher", "versions": ("1.1", "1.10")}
    page.set_viewport_size({"width": width, "height": 900})
    page.emulate_media(media=media)
    page.set_content(audit(frame, **ASKED, **parts).to_html(local_law_144))
    beyond = """width => [...document.querySelectorAll('main *')]
        .filter(element => element.getBoundingClientRect().right > width + 1)
        .map(element => element.outerHTML.slice(0, 200))"""
    assert page.evaluate(beyond, width) == []
