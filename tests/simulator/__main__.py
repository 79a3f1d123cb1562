"""Runs the real daemon through seeded random lives, and checks it against the truth."""

import argparse
import gc
import logging
import math
import sys
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor

from tests.simulator.checks import CHECKS
from tests.simulator.lives import draw
from tests.simulator.living import live, stamp


def failures_of(seed):
    logging.disable()
    return live(draw(seed))[0]


def run_range(seeds, jobs):
    began, failing = time.monotonic(), defaultdict(list)
    with ProcessPoolExecutor(jobs) as pool:
        results = pool.map(failures_of, seeds)
        for seed, failures in zip(seeds, results, strict=True):
            for check, when, text in failures:
                failing[check].append(seed)
                print(f"seed {seed}, {stamp(when)}, {check}: {text}", flush=True)
    each, failed = (time.monotonic() - began) * jobs / len(seeds), set().union(*failing.values())
    print(f"\n{len(failed)} of {len(seeds)} lives failed. A life took {each:.2f} s.")
    for check, found in sorted(failing.items(), key=lambda item: -len(item[1])):
        print(f"{len(found):5}  {check:22} {' '.join(map(str, found[:5])):26} {CHECKS[check]}")
    return failed


def replay(seed):
    logging.disable(logging.WARNING)
    life = draw(seed)
    failures, timeline = live(life)
    print({name: value for name, value in vars(life).items() if name not in ("faults", "events")})
    truth = [(life.first, "the first decision"), (life.start, "the daemon starts")]
    for fault in life.faults:
        name = f"{fault.kind} of {fault.group or 'all'} by {fault.size}"
        truth += [(fault.start, f"BEGINS: {name}"), (fault.end, f"ENDS: {name}")]
        truth += [(fault.takes_over, "the canary takes over")]
    for when, what in sorted([*truth, *timeline], key=lambda entry: entry[0]):
        if when < math.inf:
            print(stamp(when), what if isinstance(what, str) else described(what))
    print(f"Seed {seed} failed: {', '.join(check for check, *_ in failures) or 'nothing'}")
    return failures


def described(alert):
    text = f"  {alert.name} from {stamp(alert.start)} over {alert.evidence['window']}"
    text += f", part of {alert.part_of}" if alert.part_of else ""
    text += f", follows {alert.follows}" if alert.follows else ""
    return text + (f", ended {stamp(alert.end)} as {alert.ended_as}" if alert.end else "")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulator", description=__doc__)
    parser.add_argument("--seeds", default="0:100", help="a range, whose end is left out")
    parser.add_argument("--seed", type=int, help="replay this one, and print its timeline")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    gc.set_threshold(200_000)  # as the `fairmon` command does
    if arguments.seed is not None:
        return replay(arguments.seed)
    return run_range(range(*map(int, arguments.seeds.split(":"))), arguments.jobs)


if __name__ == "__main__":
    sys.exit(bool(main()))
