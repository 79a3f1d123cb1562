"""On real traffic, how often does fairmon interrupt someone, and how soon does it see a fault?

    .venv/bin/python -m benchmarks.field FOLDER [--seed 1] [--only NAME ...]

FOLDER holds index.json, a list of {"name", "resolution": "hour" or "day", "country"}, and for each
name a file NAME.csv.gz with the columns time, group, n and favorable. The first and the last year
of each log are replayed by `fairmon backtest`, with default settings and the country's holidays.
The first eight weeks are not scored.

Real logs hold real changes, so nobody can say which page is false. All pages are counted, faults
are injected, and each rule in common use is allowed as many pages. The exit status is 1 if fairmon
misses the bar that `scoring.meets_bar` states.

  pages, drift, volume     Starts of paging alerts in a year; those within a day count once.
                           Then those of di_drift alone, and those of the other signals.
  tickets                  The same for tickets, but for di_floor, which states a fact.
  firing %                 The share of the time in which something pages.
  large fall, small fall   Hours to a new di_drift page for a group whose rate falls by five
                           times its daily, or its weekly, noise.
  volume -70%, outage      Hours to a new page when a group loses 70% of its decisions, or all stop.
  recoded                  Hours to any new alert when half of a group turns `unknown`.
  missed %                 Faults that raise nothing within four weeks. They count as four weeks.

Hours are geometric means. An alert that was firing already catches nothing.
"""

import argparse
import shlex
import sys
from functools import partial
from pathlib import Path

from benchmarks.field import product, scoring
from benchmarks.field.episodes import years_with_faults
from benchmarks.measuring import FAIRMON


def main():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.field",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--command", default=shlex.join(FAIRMON), help="how to start fairmon")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--dates", type=int, default=2, help="on how many days each fault is tried")
    parser.add_argument("--only", nargs="+", help="names of logs")
    options = parser.parse_args()
    years = years_with_faults(options.folder, options.only, options.dates, options.seed)
    if not years:
        parser.error("index.json lists no such log")
    sys.exit(not scoring.report(years, partial(product.alerts_in, options.command)))


main()
