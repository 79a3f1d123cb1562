"""The tables of a bias audit under New York City's Local Law 144 (6 RCNY 5-301)."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from monitor.auditing.sample import ABOVE_MEDIAN, BELOW_MEDIAN, Sample
from monitor.config.model import Model, intersect
from monitor.counting.breakdown import Scale
from monitor.counting.counts import NO_GROUP, OVERFLOW, UNKNOWN, Facet
from monitor.stats.floor import LEAST_PERCENT
from monitor.stats.rates import Rate, disparate_impact, pooled

RateKind = Literal["selection_rate", "scoring_rate"]
_SEX, _RACE, _AGE = "sex|gender", "race|ethnic[a-z]*", "age"


@dataclass(frozen=True)
class Category:
    category: str
    n: float
    selected: float
    rate: float | None
    impact_ratio: float | None
    """Against the best-off category. None for one that is excluded."""
    small: bool
    """Under 2% of the decisions."""
    excluded: bool


@dataclass(frozen=True)
class ImpactTable:
    measure: RateKind
    counted_if: str
    best_off: str | None
    unknown: float
    total: float
    """All who were assessed, the unknown too. The 2% is of these."""
    categories: list[Category]


def with_required_tables(model: Model) -> Model:
    """The same model, with sex and race intersected if it has both."""
    both = _sex_and_race([attribute.field for attribute in model.attributes])
    if not both or set(both) in map(set, model.intersections):
        return model
    return model.model_copy(update={"intersections": (*model.intersections, both)})


def published_tables(attributes: Sequence[str]) -> tuple[list[str], list[str]]:
    """The attributes whose tables are published, and the required tables that none of them is."""
    singles = [name for name in attributes if intersect("", "") not in name]
    sex, race, both = _named(_SEX, singles), _named(_RACE, singles), _sex_and_race(singles)
    together = [name for name in attributes if set(name.split(intersect("", ""))) == set(both)]
    required = {"sex": sex, "race or ethnicity": race, "sex by race or ethnicity": together}
    # A column whose name does not say what it holds may be a required one.
    shown = [*sex, *race, *together] if both else [n for n in attributes if not _named(_AGE, [n])]
    return shown, [table for table, found in required.items() if not found]


def _sex_and_race(fields: Sequence[str]) -> tuple[str, ...]:
    sex, race = _named(_SEX, fields), _named(_RACE, fields)
    return (sex[0], *race) if sex and race and sex[0] not in race else ()


def _named(words: str, names: Sequence[str]) -> list[str]:
    spaced = {name: re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower() for name in names}
    return [name for name in names if re.search(f"(?<![a-z])({words})(?![a-z])", spaced[name])]


def impact_tables(
    sample: Sample, attribute: str, scale: Scale | None, exclude_small: bool
) -> list[ImpactTable]:
    selected = sample.breakdown(Facet.TOTAL, attribute).totals
    tables = [_table("selection_rate", "the outcome is favourable", selected, exclude_small)]
    if scale:
        rule, scored = _scored(sample, attribute, scale)
        tables.append(_table("scoring_rate", rule, scored, exclude_small))
    return tables


def _scored(sample: Sample, attribute: str, scale: Scale) -> tuple[str, dict[str, Rate]]:
    """Who scores better than the whole sample's median: above it, unless a low score is good."""
    if sample.median_score is not None:
        side, name = ("above", ABOVE_MEDIAN) if scale.higher_is_better else ("below", BELOW_MEDIAN)
        rule = f"the score is {side} the median, {sample.median_score:.12g}"
        return rule, sample.breakdown(name, attribute).totals
    scores = sample.breakdown(Facet.SCORE, attribute).onto(scale.levels)
    granted = scale.granted(scores.everyone)
    # No more than half can be better than the median.
    index = max(int(np.searchsorted(granted.favorable, granted.n[0] / 2, side="right")) - 1, 0)
    rule = f"the score is {scale.rule(index)}, the edge of the score bin that holds the median"
    return rule, {group: scale.granted(scores[group]).at(index) for group in scores.groups}


def _table(
    measure: RateKind, counted_if: str, rates: Mapping[str, Rate], exclude_small: bool
) -> ImpactTable:
    total = pooled(rates.values()).n
    small = {group for group, rate in rates.items() if 100 * rate.n < LEAST_PERCENT * total}
    excluded = small if exclude_small else set()
    compared = [group for group in rates if group not in (*NO_GROUP, *excluded)]
    best = max(compared, key=lambda group: rates[group].value or 0, default=None)
    ratios = {group: disparate_impact(rates[group], rates[best]) for group in compared if best}
    categories = [
        Category(
            category=group,
            n=rate.n,
            selected=rate.favorable,
            rate=rate.value,
            impact_ratio=ratios.get(group),
            small=group in small,
            excluded=group in excluded or group == OVERFLOW,
        )
        for group, rate in rates.items()
        if group != UNKNOWN
    ]
    unknown = rates[UNKNOWN].n if UNKNOWN in rates else 0
    return ImpactTable(measure, counted_if, best, unknown, total, categories)
