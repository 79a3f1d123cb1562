"""Lives a life on a real daemon with a stepped clock, through public interfaces alone."""

import asyncio
import tempfile
import traceback
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import pandas as pd

from monitor.config.durations import DAY, HOUR, MINUTE, parse_duration
from monitor.counting.counts import FEWEST
from tests.cases import product
from tests.cases.logs import during
from tests.simulator.checks import Judge
from tests.simulator.lives import REFERENCES
from tests.simulator.screens import miscounts
from tests.simulator.truth import Truth

ALIASES = {"alias_group": ("group", "segment"), "alias_outcome": ("decision", "verdict")}
WHO = "--by", "on-call"


class Notification(NamedTuple):
    incident: str
    severity: str
    escalation: str


def stamp(time):
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%S")


def alert_of(shown):
    times = {
        name: shown[name] and datetime.fromisoformat(shown[name]).timestamp()
        for name in ("start", "end", "onset")
    }
    alert = SimpleNamespace(**{"follows": None} | shown | times)
    alert.incident = alert.part_of or alert.id
    alert.window = parse_duration(alert.evidence["window"])
    alert.name = f"{alert.signal} {alert.group or 'all'} ({alert.severity} {alert.id})"
    return alert


def model_of(life, versions, edits=()):
    attributes = [{"field": name, "reference": REFERENCES[name]} for name in REFERENCES]
    outcome = {"order": ["decline", "refer", "approve"]} if life.steps else {"favorable": "approve"}
    model = product.model_with(
        fields={"version": "version"} if versions else {},
        outcome={"field": "decision"} | outcome,
        attributes=attributes[: 1 + life.regions],
        measures=[{"field": "price", "better": "lower"}] * life.measure,
        aliases={old: [new] for name, (old, new) in ALIASES.items() if name in edits},
    )
    group, *others = model["attributes"]
    changes = {
        "owner": {"owner": "credit"},
        "budget": {"false_pages_per_year": 0.5},
        "named_groups": {"attributes": [group | {"groups": [*life.groups]}, *others]},
        "name": {"name": "laons"},
        "attribute": {"attributes": ["gruop", *others]},
        "reference": {"attributes": [group | {"reference": [*life.groups][-1]}, *others]},
        "floor": {"floor": 0.08},
        "favorable": {"outcome": {"field": "decision", "favorable": "decline"}},
        "measure": {"measures": []},
    }
    for name in edits:
        model |= changes.get(name, {})
    return model


def live(life):
    """The failures, as (check, time, text), and the timeline, as (time, text)."""
    sleep = asyncio.sleep
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        # The server's naps would make each stop last a fifth of a second.
        running.enter_context(mock.patch("asyncio.sleep", lambda seconds: sleep(seconds / 10)))
        living = Living(life, Path(folder), running)
        try:
            living.run()
        except Exception:
            living.judge.fail("nothing_fails", traceback.format_exc(-3))
    return living.judge.failures, living.judge.timeline


class Living:
    def __init__(self, life, folder, running):
        self.life, self.folder, self.running = life, folder, running
        self.truth = Truth(life)
        self.judge = Judge(life, self.truth)
        self.log, self.arrives = self.truth.log.drop(columns="arrives"), self.truth.log.arrives
        self.sent = self.arrives.searchsorted(life.start)
        """How many of the log's rows were delivered."""
        self.now, self.edits, self.deleted, self.strays = life.start, [], [], []
        self.alerts, self.shown = [], None

    def run(self):
        self.daemon = self.new_daemon("daemon")
        self.look()
        for time, what, details in self.life.events:
            if time >= self.now:  # or else the daemon was down
                self.now = self.daemon.now = time
                self.look()
                if what != "look":
                    self.judge.note(f"{what} {' '.join(map(str, details))}")
                    getattr(self, what)(*details)
        self.recount()
        self.daemon.stop()
        if self.judge.is_comparable():
            self.compare()

    def model(self, *slips):
        return model_of(self.life, "version" in self.log, [*self.edits, *slips])

    def new_daemon(self, name):
        (self.folder / name).mkdir()
        daemon = product.ClockedDaemon(self.folder / name, [self.model()], self.now)
        self.running.callback(daemon.stop)
        if self.sent:
            daemon.backfill(self.log[: self.sent])
        return daemon.start()

    def post(self, rows):
        renamed = dict(ALIASES[name] for name in self.edits if name in ALIASES)
        self.daemon.post(rows.rename(columns=renamed))

    def look(self):
        sent, self.sent = self.sent, self.arrives.searchsorted(self.now)
        rows = self.log[sent : self.sent]
        self.post(rows)
        self.daemon.evaluate(self.now)
        seen = self.observe()
        seen.complete = min(self.now, self.log.ts[self.sent :].min())
        seen.waited = self.now - rows.ts.min() if len(rows) else 0
        seen.ahead, seen.posted = rows.n[rows.ts > self.now + HOUR].sum(), rows.n.sum()
        self.judge.look(seen)

    def glance(self, clock):
        """An evaluation under a wrong clock or wrong settings, which need not see the truth."""
        self.daemon.evaluate(clock)
        self.judge.glance(self.observe())

    def observe(self):
        daemon = self.daemon
        status, samples = daemon.status(), daemon.samples()
        shown = [(a["id"], a["end"], a["part_of"], a["severity"]) for a in status["alerts"]]
        is_news, self.shown = shown != self.shown, shown
        if is_news or self.now >= self.life.end:
            self.alerts = self.listed(daemon)
        labels = [sample.labels for sample in samples if sample.name == "fairmon_incident_open"]
        return SimpleNamespace(
            now=self.now,
            daemon=daemon,
            is_news=is_news,
            status=status,
            samples=samples,
            alerts=self.alerts,
            notifying={Notification(*map(one.get, Notification._fields)): one for one in labels},
        )

    def listed(self, daemon):
        return [alert_of(alert) for alert in daemon.command("incident", "list")["incidents"]]

    def soon(self):
        """Looks again, once a new minute has begun."""
        self.now += MINUTE
        self.daemon.now, self.shown = self.now, None
        self.look()

    def restart(self):
        self.daemon.restart()
        self.soon()

    def go_down(self, until):
        self.judge.is_prompt = False
        self.now = self.judge.back_at = until
        self.daemon.restart(until)
        self.judge.glance(self.observe())
        self.soon()

    def jump(self, by):
        self.judge.disturbed("clock_corrected")
        for later in (0, 15):  # counts are summed up one round behind
            self.glance(self.now + by + later)
        self.soon()

    def post_strays(self, by):
        rows = self.log[: self.sent].tail(3).assign(ts=self.now + by, n=1)
        self.post(rows)
        self.strays += [rows] * (by < 0)  # those from the future are rejected
        self.soon()

    def act(self, action):
        """On the newest incident that notifies. Without one, closes the last that has ended."""
        notifying = [notification.incident for notification in self.judge.seen.notifying]
        leaders = [a for a in self.alerts if not a.part_of and a.signal != "data_quality"]
        leaders.sort(key=lambda alert: (alert.id in notifying, alert.end is None, alert.start))
        alerts = [alert for alert in self.alerts if leaders and alert.incident == leaders[-1].id]
        if not alerts or (action == "ack" and all(alert.end for alert in alerts)):
            return
        words = ["ack"] if action == "ack" else ["close", "--as", action]
        self.daemon.command("incident", *words, leaders[-1].id, *WHO, "--text", "Seen")
        self.judge.acted(action, alerts)
        self.soon()

    def plan(self, start, end, limit):
        sent = self.log[: self.sent].groupby("group", observed=False).n.sum()
        if any(f"group={group}" in limit for group in sent.index[sent < FEWEST]):
            return  # a group that has not come yet is refused as a slip
        self.daemon.command("plan", *self.period(start, end), *limit)
        self.judge.plans.append((start, end, limit))

    def period(self, start, end):
        why = *WHO, "--reason", "So"
        return "--model", "loans", "--from", stamp(start), "--to", stamp(end), *why

    def reload(self, *slips):
        self.daemon.configure(models=[self.model(*slips)])
        self.daemon.reload()
        self.shown = None

    def edit(self, name, is_made):
        self.edits = [other for other in self.edits if other != name] + [name] * is_made
        before = self.judge.seen
        self.reload()
        self.soon()
        self.judge.edited(before)

    def slip(self, name):
        self.judge.disturbed("edit_undone")
        self.reload(name)
        self.now += MINUTE
        self.glance(self.now)
        self.judge.slipped(name)
        self.reload()
        self.soon()

    def delete(self, start, end, is_loaded_again):
        rows = self.log[during(self.log, start, end)]
        if not len(rows) or end > self.judge.seen.complete or (start, end) in self.deleted:
            return
        self.daemon.command("counts", "delete", *self.period(start, end))
        self.judge.disturbed("counts_corrected")
        if is_loaded_again:
            self.glance(self.now)
            self.daemon.backfill(rows)
        else:
            self.deleted.append((start, end))
            self.truth.delete(start, end)
            self.judge.deleted(end)
        self.soon()

    def recount(self):
        rows = pd.concat([self.log[: self.sent], *self.strays])
        for start, end in self.deleted:
            rows = rows[~during(rows, start, end)]
        if len(rows):
            path = self.folder / "counts.parquet"
            self.daemon.command("counts", "export", "-o", path)
            period = "--from", stamp(self.life.first // DAY * DAY), "--to", stamp(self.now)
            stored, report = pd.read_parquet(path), self.daemon.command("report", *period)
            for failure in miscounts(rows, stored, report, self.life.first, self.now):
                self.judge.fail(*failure)

    def compare(self):
        self.judge.agrees("fresh_daemon_agrees", self.listed(self.new_daemon("fresh")))
        self.log[: self.sent].to_parquet(path := self.folder / "log.parquet")
        every = f"{self.life.grain}s"  # it sees what the daemon does only at the same pace
        replayed = self.daemon.command("backtest", path, "--every", every)["alerts"]
        self.judge.agrees("backtest_agrees", [*map(alert_of, replayed)])
