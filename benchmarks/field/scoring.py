"""Scores a detector's alerts, and the rules in common use when they are allowed as many pages."""

import os
import sys
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.stats import gmean

from benchmarks.field import rules
from benchmarks.field.alerts import Alert, delay, firing_share, interruptions
from benchmarks.field.episodes import FAULTS, HORIZON, Year

Detector = Callable[[Year], list[list[Alert]]]
RATE_FAULTS, VOLUME_FAULTS = FAULTS[:2], FAULTS[2:4]


def score_year(year: Year, found: list[list[Alert]]) -> dict[str, float]:
    plain, alerts = year[0], found[0]
    pages = [alert for alert in alerts if alert.pages]
    tickets = [alert for alert in alerts if not alert.pages and alert.signal != "di_floor"]
    row = {
        "pages": interruptions(pages, plain),
        "drift": interruptions((a for a in pages if a.signal == "di_drift"), plain),
        "volume": interruptions((a for a in pages if a.signal != "di_drift"), plain),
        "tickets": interruptions(tickets, plain),
        "firing %": 100 * firing_share(pages, plain),
    }
    delays = pd.DataFrame(
        (copy.fault, delay(raised, alerts, copy))
        for copy, raised in zip(year[1:], found[1:], strict=True)
    )
    row |= delays.groupby(0)[1].agg(gmean).to_dict()
    row["missed %"] = 100 * (delays[1] == HORIZON).mean()
    return row


def best_rule(
    years: list[Year],
    family: Mapping[str, rules.Rule],
    signal: str,
    faults: tuple[str, ...],
    pages: float,
) -> tuple[str, float]:
    """The quickest rule and its delay, each with its limit set in hindsight to so many pages."""
    delays = {}
    for name, rule in family.items():
        plain = [np.nan_to_num(rule(year[0]), posinf=0) for year in years]
        limit = _lowest_limit(years, plain, signal, pages)
        hours = [
            delay(
                rules.alerts_of(rule(copy), limit, signal),
                rules.alerts_of(scores, limit, signal),
                copy,
            )
            for year, scores in zip(years, plain, strict=True)
            for copy in year[1:]
            if copy.fault in faults
        ]
        delays[name] = float(gmean(hours))
    return min(delays.items(), key=lambda item: item[1])


def _pages(years: list[Year], scores: list[np.ndarray], limit: float, signal: str) -> float:
    raised = (rules.alerts_of(score, limit, signal) for score in scores)
    return float(np.mean([interruptions(a, y[0]) for a, y in zip(raised, years, strict=True)]))


def _lowest_limit(years: list[Year], scores: list[np.ndarray], signal: str, pages: float) -> float:
    """Found from above, since a rule that always fires seldom starts."""
    values = np.concatenate([score.ravel() for score in scores])
    limits = np.quantile(values, 1 - np.geomspace(1e-6, 0.3, 120))
    for high, low in pairwise(limits):
        if _pages(years, scores, low, signal) > pages:
            return float(high)
    return float(limits[-1])


def report(years: list[Year], detector: Detector) -> bool:
    """Prints the tables, and says whether the detector meets the bar."""
    warnings.simplefilter("ignore", RuntimeWarning)
    rows = {}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for year, found in zip(years, pool.map(detector, years), strict=True):
            print(f"scored {year[0].name}", file=sys.stderr)
            rows[year[0].name] = score_year(year, found)
    table = pd.DataFrame(rows).T
    mean = pd.Series({c: gmean(table[c]) if c in FAULTS else table[c].mean() for c in table})
    summary = pd.DataFrame({"mean": mean, "median": table.median()}).T
    print(pd.concat([table, summary]).round(1).to_string())
    _print_rules_as_shipped(years)
    sooner = {}
    for kind, family, signal, faults in (
        ("drift", rules.OF_RATES, "di_drift", RATE_FAULTS),
        ("volume", rules.OF_VOLUME, "sample_size", VOLUME_FAULTS),
    ):
        name, hours = best_rule(years, family, signal, faults, max(mean[kind], 1))
        ours = gmean(mean[list(faults)])
        sooner[kind] = hours / ours
        print(
            f"{kind}: {mean[kind]:.1f} pages a year, {ours:.0f} h to page;"
            f" at as many pages, {name} takes {hours:.0f} h"
        )
    pages = table["pages"]
    print(
        f"a year: {pages.mean():.1f} pages (median {pages.median():.1f}, worst {pages.max():.0f}),"
        f" {mean['tickets']:.1f} tickets, firing {mean['firing %']:.0f}%;"
        f" sooner than the best rule: drift {sooner['drift']:.2f}x, volume {sooner['volume']:.2f}x;"
        f" missed {mean['missed %']:.0f}%"
    )
    return meets_bar(mean, pages.max(), sooner)


def meets_bar(mean: pd.Series, worst_pages: float, sooner: Mapping[str, float]) -> bool:
    quiet = max(mean["pages"], mean["tickets"]) <= 2.5 and worst_pages <= 10
    quick = sooner["drift"] >= 1.3 and sooner["volume"] >= 1.5 and mean["recoded"] <= 150
    return bool(quiet and quick)


def _print_rules_as_shipped(years: list[Year]) -> None:
    for name, rule, limit, signal in (
        ("four-fifths", rules.four_fifths, 0.2, "di_drift"),
        ("daily 3-sigma chart", rules.sigma_chart, 3, "di_drift"),
        ("daily Laney chart", rules.laney_chart, 3, "di_drift"),
        ("half of the usual volume", rules.week_on_week, 0.5, "sample_size"),
    ):
        scores = [rule(year[0]) for year in years]
        firing = [
            firing_share(rules.alerts_of(score, limit, signal), year[0])
            for score, year in zip(scores, years, strict=True)
        ]
        pages = _pages(years, scores, limit, signal)
        print(f"{name}, as shipped: {pages:.1f} pages a year, firing {np.mean(firing):.0%}")
