"""Draws a life from a seed: a model, its faults, their delivery, and what people do.

To draw something new, add it to one of the tables: KINDS, STORIES, MISHAPS or DEEDS.
"""

import math
import random
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from monitor.config.durations import DAY, HOUR, MINUTE, WEEK
from tests.cases.logs import day

REFERENCES = {"group": "r", "region": "south"}


class Kind(NamedTuple):
    moves: str
    """The favourable `rate`, the `step` below it, the `price` or the `volume`."""
    signal: str
    sizes: tuple
    """The part that is lost, or a price's rise in standard deviations. All pass the least
    change of their signal by far, so that only the noise can hide them."""
    of_a_group: bool = True
    weeks: int = 1
    """Of healthy history, with less of which the product's bands may rightly be too wide."""


KINDS = {
    "fall": Kind("rate", "di_drift", (0.3, 0.9)),
    "step": Kind("step", "di_drift", (0.7, 1)),
    "overcharge": Kind("price", "measure_gap", (0.4, 2)),
    "everybody": Kind("rate", "outcome_rate", (0.75, 0.95), of_a_group=False),
    "odds": Kind("rate", "outcome_rate", (0.48, 0.5), of_a_group=False),
    "canary": Kind("rate", "version_gap", (0.4, 0.9)),
    "canary_price": Kind("price", "version_gap", (0.5, 2)),
    "canary_step": Kind("step", "version_gap", (0.7, 1)),
    "vanishing": Kind("volume", "sample_size", (0.85, 1.15), weeks=2),  # half the time, all of it
    "lower_volume": Kind("volume", "sample_size", (0.65, 0.85), of_a_group=False, weeks=5),
    "outage": Kind("volume", "no_data", (1, 1), of_a_group=False, weeks=2),
}


@dataclass(eq=False)
class Fault:
    kind: str
    group: str | None
    size: float
    start: float
    end: float
    deepens: "Fault | None" = None
    """For a second fall, the first."""
    share: float = 0
    """Of the decisions, for a canary."""
    takes_over: float = math.inf

    def __post_init__(self):
        self.moves, self.signal = KINDS[self.kind][:2]
        self.attribute = self.group and ("region" if self.group in ("north", "south") else "group")

    def shifts(self, other):
        """Whether it moves the figure that shows the other. A second fall is held apart anyway."""
        if self is other or other.deepens is self or self.deepens is other or other.share:
            return False
        is_alike = self.moves == other.moves or {self.moves, other.moves} == {"rate", "step"}
        return is_alike and (
            self.group == other.group or (not self.group and other.moves == "step")
        )


class Event(NamedTuple):
    time: float
    what: str
    """The method of `Living` that does it."""
    details: tuple = ()


@dataclass
class Life:
    seed: int
    first: float
    """The first decision of its history."""
    start: float
    """The daemon's first start."""
    end: float
    per_day: int
    rhythm: str
    groups: dict
    """Each one's share of the decisions, and its favourable rate."""
    regions: bool
    measure: bool
    steps: bool
    grain: int = HOUR
    """How finely the truth is kept, from shortly before the daemon's start."""
    delivery: str = "live"
    delay: float = 0
    """The time between batches, or how late decisions come."""
    release: tuple = ()
    """When a harmless version begins as a canary, and when it takes over."""
    wrong_clock: tuple = ()
    """From when to when half of the records are dated ahead, and by how much."""
    faults: list = field(default_factory=list)
    events: list = field(default_factory=list)

    @property
    def length(self):
        return self.end - self.start

    def at(self, part):
        return self.rounded(self.start + part * self.length)

    def rounded(self, time):
        grain = self.grain if time >= self.start - 2 * DAY else HOUR
        return time // grain * grain if math.isfinite(time) else time

    def add(self, time, what, *details):
        if self.start < time < self.end:
            self.events.append(Event(int(time), what, details))


def draw(seed):
    rng = random.Random(seed)
    life = draw_model(rng, seed)
    life.faults = pick(rng, STORIES)(rng, life)
    if not any(fault.share for fault in life.faults) and rng.random() < 0.25:
        life.release = life.at(rng.uniform(0, 0.5)), life.at(rng.uniform(0.5, 1.5))
    life.delivery = pick(rng, {"live": 6, "batches": 2, "late": 1, "stragglers": 1})
    if life.delivery != "live":
        life.delay = rng.choice([d for d in (5 * MINUTE, HOUR, 6 * HOUR, DAY) if d < life.length])
    for _ in range(pick(rng, {0: 5, 1: 4, 2: 1})):
        pick(rng, MISHAPS)(rng, life)
    for _ in range(pick(rng, {0: 3, 1: 4, 2: 3, 3: 2})):
        pick(rng, DEEDS)(rng, life)
    draw_looks(rng, life)
    life.events.sort(key=lambda event: event.time)
    return life


def pick(rng, weights):
    return rng.choices(list(weights), list(weights.values()))[0]


def between(rng, low, high):
    """Evenly over the orders of magnitude."""
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def draw_model(rng, seed):
    lengths = {(20 * MINUTE, DAY): 2, (DAY, WEEK): 3, (WEEK, 5 * WEEK): 3, (5 * WEEK, 130 * DAY): 2}
    length = between(rng, *pick(rng, lengths))
    # Most models are busy enough for their faults to become clear within their lives.
    busy = min(max(3000, 50_000 * DAY / length), 90_000)
    per_day = round(between(rng, busy if rng.random() < 0.85 else 30, 100_000))
    days = between(rng, *pick(rng, {(0.5, 14): 2, (15, 45): 20, (45, 365): 1}))
    start = day(366 + rng.randrange(7), rng.randrange(24))
    rhythms = {"round the clock": 6, "office hours": 2, "nightly": 1}
    rate, names = rng.uniform(0.3, 0.8), "rabc"[: rng.choice([2, 3, 3, 4])]
    sizes = [rng.uniform(1, 2), *(rng.uniform(0.3, 1) for _ in names[1:])]
    life = Life(
        seed,
        first=start - round(days * 24) * HOUR if rng.random() < 0.93 else start,
        start=start,
        end=start + length // MINUTE * MINUTE,
        per_day=per_day,
        rhythm=pick(rng, rhythms) if length > 3 * DAY else "round the clock",
        groups={
            name: (round(size / sum(sizes), 3), round(rate * rng.uniform(0.97, 1.03), 3))
            for name, size in zip(names, sizes, strict=True)
        },
        regions=rng.random() < 0.25,
        measure=rng.random() < 0.25,
        steps=rng.random() < 0.2,
    )
    if min(per_day, 10_000) * (length / DAY + 2) < 50_000 and length < 3 * WEEK:
        life.grain = MINUTE
    return life


def draw_fault(rng, life, start, kinds=None, group=None, lasting=False):
    kinds = kinds or [*KINDS, "fall", "fall", "fall"]
    kind = rng.choice(kinds)
    moves, signal, sizes, of_a_group, weeks = KINDS[kind]
    if moves == "volume" and life.start - life.first > 2 * WEEK:
        life.first = min(life.first, life.start - (weeks + 1) * WEEK)
    life.measure |= moves == "price"
    life.steps |= moves == "step"
    group = group or rng.choice([*life.groups][1:] + ["north"] * life.regions)
    end = math.inf
    if not lasting and rng.random() < 0.5:
        end = life.rounded(start + HOUR + (life.end - start) * between(rng, 0.05, 0.7))
    size = round(rng.uniform(*sizes), 2)
    size = size if moves == "price" else min(size, 1)
    if kind == "odds":  # from 50%, a third of the odds is neither half nor double of a rate
        life.groups = {name: (share, 0.5) for name, (share, _) in life.groups.items()}
    share = rng.choice([0.1, 0.25, 0.5]) if signal == "version_gap" else 0
    return Fault(kind, group if of_a_group else None, size, start, end, share=share)


def no_fault(rng, life):
    return []


def one_fault(rng, life):
    fault = draw_fault(rng, life, life.at(rng.uniform(0.02, 0.4)))
    if fault.share and fault.end == math.inf and rng.random() < 0.5:
        fault.takes_over = life.at(rng.uniform(0.5, 0.8))
    return [fault]


def the_reference_loses(rng, life):
    kinds = ["fall", "fall", "overcharge", "vanishing"]
    return [draw_fault(rng, life, life.at(rng.uniform(0.02, 0.4)), kinds, "r")]


def before_the_start(rng, life):
    """It began in the history that is loaded, or has always been so."""
    if rng.random() < 0.3:
        life.first = life.start - 30 * WEEK
        return [draw_fault(rng, life, life.start - 15 * WEEK, ["fall", "overcharge"], lasting=True)]
    if rng.random() < 0.4:
        return [draw_fault(rng, life, life.first, ["fall"], lasting=True)]
    ago = min((life.start - life.first) * rng.uniform(0, 0.5), 80 * DAY)
    return [draw_fault(rng, life, life.rounded(life.start - ago))]


def a_second_fall(rng, life):
    start = life.at(rng.uniform(0.02, 0.2)) if rng.random() < 0.8 else life.first
    first = draw_fault(rng, life, start, ["fall"], lasting=True)
    second = draw_fault(rng, life, life.at(rng.uniform(0.45, 0.7)), ["fall"], first.group)
    first.size, second.size = round(rng.uniform(0.25, 0.4), 2), round(rng.uniform(0.7, 0.95), 2)
    return [first, replace(second, deepens=first)]


def a_relapse(rng, life):
    first = draw_fault(rng, life, life.at(rng.uniform(0.02, 0.1)))
    first.end = life.at(rng.uniform(0.25, 0.4))
    return [first, replace(first, start=life.at(rng.uniform(0.6, 0.75)), end=math.inf)]


def two_faults(rng, life):
    """At once, or apart. Only one is of volume, since two such would hide each other."""
    others = [kind for kind in KINDS if KINDS[kind].moves != "volume" and kind != "odds"]
    first = draw_fault(rng, life, life.at(rng.uniform(0.02, 0.3)), others)
    start = rng.choice([first.start, life.at(rng.uniform(0.4, 0.7))])
    kinds = [kind for kind in KINDS if KINDS[kind].signal != first.signal and kind != "odds"]
    second = draw_fault(rng, life, start, kinds)
    if rest := [name for name in life.groups if name not in ("r", first.group)]:
        second = rng.choice([second, draw_fault(rng, life, start, ["fall"], rng.choice(rest))])
    return [first, second]


def harm_then_silence(rng, life):
    if rng.random() < 0.6:
        life.end, life.grain = life.start + rng.randrange(45, 70) * DAY, HOUR
    harm = draw_fault(rng, life, life.at(0.03), ["fall", "overcharge", "canary"], lasting=True)
    start = life.at(rng.uniform(0.15, 0.3))
    return [
        harm,
        replace(draw_fault(rng, life, start, ["outage", "vanishing"], harm.group), size=1),
    ]


STORIES = {
    no_fault: 2,
    one_fault: 8,
    the_reference_loses: 1,
    before_the_start: 2,
    a_second_fall: 3,
    a_relapse: 2,
    two_faults: 4,
    harm_then_silence: 1,
}


def moment(rng, life):
    """Mostly a while after a fault began, where it matters."""
    if life.faults and rng.random() < 0.85:
        start = max(rng.choice(life.faults).start, life.start)
        return start + (life.end - start) * rng.uniform(0.1, 0.85) ** 2
    return life.start + life.length * rng.random()


def restart(rng, life):
    life.add(moment(rng, life), "restart")


def downtime(rng, life):
    time = moment(rng, life)
    life.add(time, "go_down", int(time + (life.end - time) * between(rng, 0.02, 0.6)))


def clock_jumps(rng, life):
    ahead = between(rng, HOUR, 400 * DAY)
    by = rng.choice([ahead, ahead, -between(rng, MINUTE, 6 * HOUR)])
    life.add(moment(rng, life), "jump", int(by))


def wrong_record_clock(rng, life):
    start = life.at(rng.uniform(0.05, 0.6))
    life.wrong_clock = start, start + life.length / 4, rng.randrange(3, 20) * HOUR
    for minutes in (30, 60, 90):
        life.add(start + minutes * MINUTE, "look")


def stray_dates(rng, life):
    life.add(moment(rng, life), "post_strays", rng.choice([-3, 3]) * 365 * DAY)


MISHAPS = {restart: 3, downtime: 3, clock_jumps: 3, wrong_record_clock: 2, stray_dates: 1}


def acknowledge(rng, life):
    life.add(moment(rng, life), "act", "ack")


def close(rng, life):
    time, ends = moment(rng, life), [f.end for f in life.faults if f.end < life.end]
    if ends and rng.random() < 0.3:
        time = rng.choice(ends) + MINUTE
    for _ in range(rng.choice([1, 1, 2])):
        life.add(time, "act", rng.choice(["fixed", "false_alarm", "intended", "intended"]))
        time += rng.choice([MINUTE, life.length * between(rng, 0.01, 0.3)])


def plan(rng, life):
    start = max(rng.choice(life.faults).start, life.start) if life.faults else life.at(0.3)
    start = max(start - life.length * rng.uniform(0, 0.1), life.start + MINUTE)
    end = start + min(life.length * between(rng, 0.05, 0.6), 30 * DAY)
    limits = [(), ("--group", f"group={rng.choice([*life.groups])}"), ("--signal", "sample_size")]
    life.add(start - 1, "plan", int(start), int(end), rng.choice(limits))


def edit(rng, life):
    """One that leaves every subject watched. It may be undone later."""
    time = moment(rng, life)
    name = rng.choice(["owner", "budget", "named_groups", "alias_group", "alias_outcome"])
    life.add(time, "edit", name, True)
    life.add(time + life.length * between(rng, 0.01, 1), "edit", name, False)


def slip(rng, life):
    """A wrong edit, which is undone within minutes."""
    names = ["name", "attribute", "reference", "floor", "favorable"] + ["measure"] * life.measure
    life.add(moment(rng, life), "slip", rng.choice(names))


def delete(rng, life):
    """A day of counts, which may be loaded again."""
    time = moment(rng, life)
    start = (time - between(rng, DAY, 20 * DAY)) // DAY * DAY
    life.add(time, "delete", int(start), int(start + DAY), rng.random() < 0.5)


DEEDS = {acknowledge: 4, close: 7, plan: 2, edit: 2, slip: 2, delete: 2}


def draw_looks(rng, life):
    """Few, but close together after each change, and just past a week and four weeks."""
    for part in range(6):
        life.add(life.start + life.length * (part + rng.random()) / 6, "look")
    changes = {time for fault in life.faults for time in (fault.start, fault.end)}
    for change in sorted(changes):
        for part in (0.005, 0.04):
            life.add(change + MINUTE + life.length * part * rng.uniform(0.5, 1.5), "look")
        life.add(change + 10 * DAY, "look")
        life.add(change + 31 * DAY, "look")
    life.events.append(Event(int(life.end), "look"))
