"""Holds what the product shows against the truth. Only clear cases are judged.

Chance raises about a page a year, so no check fails on one alert that chance could have raised.
"""

import math
from dataclasses import dataclass, field

from monitor.config.durations import DAY, HOUR, MINUTE, WEEK, parse_duration
from tests.simulator.lives import REFERENCES
from tests.simulator.screens import contradictions, is_inside, labels_of, still_open
from tests.simulator.truth import CLEAR

CHECKS = {
    "harm_is_open": "Clear harm has an open alert, unless a person accepted it.",
    "raised_again": "So it has after it was closed as fixed or as a false alarm.",
    "edit_undone": "So it has after a wrong edit was undone.",
    "clock_corrected": "So it has after the daemon's clock was corrected.",
    "counts_corrected": "So it has after a day's counts were deleted or loaded again.",
    "floor_is_open": "A DI that is clearly under the floor has its alert, history or none.",
    "page_below": "One that is clearly under a half pages.",
    "wrong_clock_is_open": "Records that are dated ahead raise a ticket.",
    "harm_notifies": "Clear harm notifies, unless it is acknowledged or planned.",
    "names_the_loser": "Its notification names the group that lost.",
    "two_notify_twice": "A separate fault has a notification of its own.",
    "notifies_once": "One fault pages once.",
    "ack_holds": "Acknowledged harm that is unchanged does not get worse.",
    "intended_holds": "Harm that was closed as intended does not page again.",
    "plan_holds": "What begins within a plan does not notify during it.",
    "quiet_when_healthy": "A healthy model does not page far beyond its budget.",
    "no_false_recovery": "Nothing ends as recovered while clear harm is unchanged.",
    "mended_ends": "The alerts of mended harm end.",
    "floor_ends": "So does the floor's.",
    "follows": "An alert that is raised again follows the old one, and both pages say so.",
    "steps_down": "After a week, the page for a lower volume steps down to a ticket.",
    "unjudged": "A gap ends as unjudged after four weeks without decisions, and no sooner.",
    "ending_is_named": "An alert that has ended says how.",
    "edit_goes_on": "An edit ends an alert only if its subject is no longer watched.",
    "fresh_daemon_agrees": "A fresh daemon finds the same clear faults open.",
    "backtest_agrees": "So does the backtest.",
    "range_excludes_figure": "An expected range excludes the figure that fires.",
    "never_green": "Nothing is green while its subject fires, or outside its band.",
    "screens_agree": "The status, the metrics and the list have the same open alerts.",
    "pages_agree": "No page contradicts itself, and whatever fires is drawn outside its range.",
    "nothing_fails": "No evaluation, reload, request or command fails.",
    "counts_equal": "The stored and the reported counts equal a plain recount.",
}

OF_TRAFFIC = ("no_data", "sample_size", "group_mix", "data_quality")
OF_RATES = ("di_drift", "di_trend", "di_floor", "outcome_rate")


def is_about(alert, fault):
    """Whether the alert tells of the fault, by any signal that may see it first."""
    if fault.kind == "outage":
        return alert.signal in ("no_data", "sample_size") and not alert.group
    signals = {fault.signal, "measure_gap" if fault.moves == "price" else None}
    if fault.moves in ("rate", "step") and fault.group:
        signals |= {"di_drift", "di_trend", "di_floor"}
    # The reference's loss shows in the others' gaps too. Whom it names is another check.
    is_in_gap = (fault.group, alert.attribute) == ("r", "group") and fault.moves != "volume"
    return alert.signal in signals and (alert.group == fault.group or is_in_gap)


def is_own(alert, fault):
    """Whether it is of the very signal that is there for such faults."""
    return (alert.signal, alert.group) == (fault.signal, fault.group)


def may_cause(fault, alert):
    if fault.moves == "volume":
        return alert.signal in OF_TRAFFIC
    signals = ("measure_gap",) if fault.moves == "price" else OF_RATES
    is_near = None in (alert.group, fault.group) or fault.group in (alert.group, "r")
    return is_near and alert.signal in (*signals, fault.signal)


@dataclass
class Harm:
    """What the product owes for one fault."""

    fault: object
    since: float
    """Evidence counts from here: the onset, or the last closing."""
    until: float = -math.inf
    """And up to here, which the product has had time to judge."""
    clear_at: float = math.inf
    check: str = "harm_is_open"
    accepted_at: float = math.inf
    was_clear: bool = False
    """When it was last closed."""
    closed: list = field(default_factory=list)
    pages: set = field(default_factory=set)
    """The notifications that it may have caused since it became clear."""

    @property
    def is_clear(self):
        return self.clear_at < math.inf

    @property
    def is_accepted(self):
        return self.accepted_at < math.inf


class Judge:
    def __init__(self, life, truth):
        self.life, self.truth = life, truth
        self.harms = [Harm(fault, fault.start) for fault in life.faults]
        self.failures, self.timeline, self.plans = [], [], []
        self.notified, self.acks, self.known = {}, [], {}
        self.now, self.waited, self.wrong_posts = life.start, 0, 0
        self.has_jumped = False
        self.back_at = -math.inf
        """When the daemon's downtime ended. A backlog then has a day to arrive."""
        self.is_prompt = life.delivery == "live" and not life.wrong_clock
        """Decisions that come late may rightly raise alerts about the traffic."""

    def note(self, text):
        self.timeline.append((self.now, text))

    def fail(self, check, text):
        assert check in CHECKS
        if all(check != known for known, *_ in self.failures):
            self.failures.append((check, self.now, text))
            self.note(f"FAILED {check}: {text}")

    def expect(self, holds, check, harm, text):
        if not holds:
            self.fail(check, f"{harm.fault.kind} of {harm.fault.group or 'all'}: {text}")

    def about(self, harm, test=is_about):
        return [alert for alert in self.seen.alerts if test(alert, harm.fault)]

    def members(self, incident):
        return [alert for alert in self.seen.alerts if incident in (alert.id, alert.part_of)]

    def others(self, harm):
        return [o for o in self.harms if o is not harm and o.fault.start <= self.now]

    def is_firing(self, harm):
        return harm.is_clear and not harm.is_accepted and self.now < harm.fault.end

    # What people and machines did

    def acted(self, action, alerts):
        self.note(f"  on {', '.join(alert.name for alert in alerts)}")
        if action == "ack":
            windows = [a["present"]["window"] for a in self.seen.status["alerts"] if a["present"]]
            window = min((parse_duration(one) for one in windows), default=0)
            self.acks.append((self.now, {alert.id: alert.severity for alert in alerts}, window))
            return
        for harm in self.harms:
            fault = harm.fault
            if not any(may_cause(fault, alert) for alert in alerts):
                continue
            if fault.start > self.now:
                # A relapse is at the level that was accepted, unless it is another version's.
                is_same = fault.moves == "volume" or any(is_about(a, fault) for a in alerts)
                if action == "intended" and is_same and not (fault.deepens or fault.share):
                    harm.accepted_at = self.now
                continue
            own = [alert for alert in still_open(alerts) if is_own(alert, fault)]
            is_whole = 0 < len(own) == len(still_open(self.about(harm, is_own)))
            harm.was_clear = is_whole and self.is_firing(harm)
            harm.closed, harm.pages = alerts, set()
            harm.since, harm.clear_at, harm.check = self.now, math.inf, "raised_again"
            if action == "intended":
                harm.accepted_at = self.now

    def disturbed(self, check):
        """Alerts may end and come back now, and notify again."""
        self.is_prompt = False
        self.has_jumped |= check == "clock_corrected"
        for harm in self.harms:
            harm.pages, harm.was_clear = set(), False
            if harm.fault.start <= self.now or check == "clock_corrected":
                harm.check = check

    def deleted(self, end):
        for harm in self.harms:
            if harm.fault.start < end:
                harm.since, harm.clear_at = max(self.now, harm.since), math.inf

    def edited(self, before):
        for harm in filter(self.is_firing, self.harms):
            was = {a.id for a in still_open(before.alerts) if is_own(a, harm.fault)}
            now = {alert.id for alert in still_open(self.seen.alerts)}
            if harm.clear_at <= before.now:
                self.expect(not was or was & now, "edit_goes_on", harm, "its alert ended")

    def slipped(self, name):
        for alert in still_open(self.seen.alerts):
            is_unwatched = {
                "name": alert.model == "loans",
                "attribute": alert.attribute == "group",
                "measure": alert.signal == "measure_gap",
            }
            if is_unwatched.get(name):
                self.fail("edit_goes_on", f"{alert.name} is open, but no longer watched")

    # What holds at every evaluation, whatever the truth

    def glance(self, seen):
        self.seen, self.now = seen, seen.now
        for alert in seen.alerts:
            state = alert.severity, alert.end and (alert.ended_as or "?"), alert.part_of
            if self.known.get(alert.id) != state:
                self.known[alert.id] = state
                self.timeline.append((self.now, alert))
        for notification, labels in seen.notifying.items():
            if notification not in self.notified:
                self.notified[notification] = self.now, labels
                self.note(
                    f"notifies: {' '.join(notification)} {labels['signal']} {labels['group']}"
                )
                self.check_plans(notification)
        for check, text in contradictions(seen):
            self.fail(check, text)

    def check_plans(self, notification):
        alerts = self.members(notification.incident)
        for start, end, limit in self.plans:
            # No plan holds back a DI that is under `page_below`.
            within = [start <= (a.onset or a.start) and a.signal != "di_floor" for a in alerts]
            if within and all(within) and not limit and self.seen.daemon.now < end > self.now:
                self.fail("plan_holds", alerts[0].name)

    # What the truth demands

    def look(self, seen):
        self.glance(seen)
        self.waited = max(self.waited, seen.waited)
        for harm in self.harms:
            if harm.fault.start < self.now:
                self.weigh(harm)
                self.check_open(harm)
                self.check_notified(harm)
                self.check_once(harm)
                self.check_endings(harm)
                self.check_floor(harm)
        self.check_model()

    def weigh(self, harm):
        fault, until = harm.fault, self.seen.complete
        if fault.moves == "volume":
            # The product waits for decisions that usually come late, and a day for the first.
            until = min(until, self.now - 1.5 * self.waited - DAY * (self.life.rhythm == "nightly"))
            if fault.kind == "outage" and fault.start < self.life.start + DAY:
                harm.since = max(harm.since, self.life.start + DAY)
        is_short = until - harm.since < 3 * HOUR and self.life.grain == MINUTE and not fault.share
        step = MINUTE if is_short and self.now - harm.since < DAY else HOUR
        harm.until = max(harm.until, until // step * step)
        for other in self.life.faults:  # as another fault ends, this one's figure may move too
            if other.shifts(fault) and harm.since < other.end <= self.now:
                harm.since, harm.clear_at = other.end, math.inf
        if self.silence(harm) > 27 * DAY:
            harm.since, harm.clear_at, harm.pages = self.now, math.inf, set()
        elif not harm.is_clear and self.truth.harm(fault, harm.since, harm.until) >= CLEAR:
            harm.clear_at = min(harm.until, fault.end)
            self.note(f"clear: {fault.kind} of {fault.group or 'all'}")

    def silence(self, harm):
        """At most, how long its group has had no decisions since its evidence began."""
        for other in self.others(harm):
            fault = other.fault
            hides = fault.moves == "volume" and fault.group in (None, harm.fault.group)
            if (
                hides
                and fault.size == 1
                and harm.fault.moves != "volume"
                and harm.since < fault.end
            ):
                # The last decision may have come a weekend before, and the next may come late.
                return min(self.now, fault.end + self.waited + 3 * DAY) - fault.start + 3 * DAY
        return 0

    def check_open(self, harm):
        if not self.is_firing(harm):
            return
        fault, firing = harm.fault, still_open(self.about(harm))
        self.expect(firing, harm.check, harm, "no alert is open")
        own = still_open(self.about(harm, is_own))
        for shown in self.seen.status["alerts"]:
            if shown["id"] in [alert.id for alert in own] and is_inside(shown["present"]):
                window = parse_duration(shown["present"]["window"])
                is_clear = self.truth.harm(fault, self.now - window, harm.until) >= CLEAR
                # A clock that ran ahead has had the last minutes summed into hours.
                is_alone = len(own) == 1 and not self.others(harm) and not self.has_jumped
                self.expect(
                    not (is_clear and is_alone), "range_excludes_figure", harm, shown["present"]
                )
        if own and harm.was_clear and not self.others(harm):
            old = {alert.id for alert in harm.closed}
            since = [alert for alert in self.about(harm) if alert.follows in old]
            self.expect(since, "follows", harm, f"{own[0].name} follows none of {old}")
            for new in since[:1] if self.seen.is_news else []:
                pages = [
                    self.seen.daemon.page(f"/incidents/{one}") for one in (new.id, new.follows)
                ]
                linked = any(one in pages[0] for one in old)
                linked &= new.id in pages[1] or new.incident in pages[1]
                self.expect(linked, "follows", harm, "the pages do not name each other")

    def is_planned(self, harm):
        fault = harm.fault
        # An alert notifies "well after" its plan, once it has had a window's time to recover.
        grace = DAY + max((alert.window for alert in self.about(harm)), default=0)
        last = self.now if self.now < fault.end else fault.start
        scope = ("", f"group={fault.group}", fault.signal, "group=r")
        scope += ("sample_size",) * (fault.moves == "volume")
        return any(
            start <= self.now and last < end + grace
            for start, end, limit in self.plans
            if "".join(limit[1:]) in scope
        )

    def check_notified(self, harm):
        fault = harm.fault
        if not harm.is_clear or harm.is_accepted or self.is_planned(harm):
            return
        about = self.about(harm)
        if self.is_firing(harm) and still_open(about):
            acked = {one["incident"] for one in labels_of(self.seen, "incident_acknowledged")}
            seen = {name for time, names, _ in self.acks if time >= fault.start for name in names}
            incidents = {alert.incident for alert in still_open(about)} - (acked - seen)
            incidents &= {notification.incident for notification in self.seen.notifying}
            self.expect(incidents, "harm_notifies", harm, "its incident is silent")
        if fault.end <= self.life.start + DAY and fault.start < self.life.start:
            return  # what was over before the first start notifies nobody
        earlier = [a for a in about if a.start < fault.start <= (a.end or math.inf)]
        if harm.closed or (earlier and not fault.deepens) or harm.check != "harm_is_open":
            return
        incidents = {name for alert in about for name in (alert.id, alert.incident)}
        told = [
            labels["group"] or None
            for notification, (time, labels) in self.notified.items()
            if time >= fault.start and notification.incident in incidents
        ]
        if not self.others(harm):
            self.expect(told, "harm_notifies", harm, "nobody was told")
        if fault.moves == "volume" and not self.is_prompt:
            return  # it may be taken for a part of the delay
        if not self.others(harm):
            self.expect(not told or fault.group in told, "names_the_loser", harm, f"named {told}")
        elif all(self.is_separate(harm, other) for other in self.others(harm)):
            self.expect(fault.group in told, "two_notify_twice", harm, f"named {told}")

    def is_separate(self, harm, other):
        """Whether nobody could take the two for one event."""
        one, two = harm.fault, other.fault
        if one.deepens:
            return other.clear_at <= one.start
        if one.group and two.group and one.group != two.group and one.attribute == two.attribute:
            return True
        return one.start > two.end and not any(
            alert.start < one.start <= (alert.end or math.inf) for alert in self.seen.alerts
        )

    def check_once(self, harm):
        fault = harm.fault
        if not (harm.is_clear or (harm.is_accepted and harm.was_clear)):
            return
        if fault.moves == "volume" and not self.is_prompt:
            return
        if fault.takes_over <= self.now or (harm.is_accepted and self.now >= fault.end):
            return  # the harm has changed, or the accepted level has
        # In order of time, since it is the later page that chance must explain.
        starts = {alert.id: alert.start for alert in self.seen.alerts}
        new = [one for one in self.seen.notifying if one not in harm.pages]
        for notification in sorted(new, key=lambda one: starts.get(one.incident, 0)):
            members = self.members(notification.incident)
            # A page of the floor is for the level, and comes whatever was said of the change.
            pages = [a for a in members if a.severity == "page" and a.signal != "di_floor"]
            alert = min(still_open(pages), key=lambda alert: alert.start, default=None)
            is_shared = any(may_cause(o.fault, a) for o in self.others(harm) for a in members)
            if not alert or is_shared or not may_cause(fault, alert):
                continue
            if fault.start <= alert.start < fault.end + alert.window:
                self.count_page(harm, notification, alert)

    def count_page(self, harm, notification, alert):
        fault, text = harm.fault, f"{alert.name} pages after {[n.incident for n in harm.pages]}"
        # Chance may have moved its window, or any level that it was held against.
        periods = [(start, alert.start) for start in (alert.start - alert.window, harm.since)]
        periods += [(fault.start, min(harm.accepted_at, alert.start))]
        periods += [(fault.start - 8 * WEEK, fault.start)] * (alert.start > fault.end)
        is_lucky = any(self.truth.is_lucky(fault.moves, alert.group, one) for one in periods)
        if harm.is_accepted:
            is_old = alert.start < harm.accepted_at - HOUR or not harm.was_clear
            self.expect(is_lucky or is_old, "intended_holds", harm, alert.name)
        elif notification.escalation != "0":
            self.check_escalation(harm, notification)
        else:
            self.expect(is_lucky or not harm.pages, "notifies_once", harm, text)
        if is_about(alert, fault) or not is_lucky:
            harm.pages.add(notification)

    def check_escalation(self, harm, notification):
        """A figure that was noisy when it was acknowledged may rightly seem to get worse."""
        told, alerts = self.notified[notification][0], self.members(notification.incident)
        acks = [ack for ack in self.acks if notification.incident in ack[1] and ack[0] < told]
        for time, severities, window in acks[-1:]:
            until = min(time - self.life.delay, harm.until) // HOUR * HOUR
            was_plain = self.truth.harm(harm.fault, time - window, until) >= 2 * CLEAR
            is_same = all(a.severity == "ticket" or severities.get(a.id) == "page" for a in alerts)
            self.expect(not (was_plain and is_same), "ack_holds", harm, "it got worse")

    def check_endings(self, harm):
        fault, own = harm.fault, self.about(harm, is_own)
        for alert in [alert for alert in own if alert.end and not harm.is_accepted]:
            # Of two alerts about one figure, the lesser may rightly end.
            is_last = not any(o.start <= alert.end < (o.end or math.inf) for o in own)
            if is_last and harm.clear_at <= alert.end < min(fault.end, self.now + HOUR):
                self.expect(alert.ended_as != "recovered", "no_false_recovery", harm, alert.name)
            if alert.ended_as == "unjudged" and not self.has_jumped:
                self.expect(alert.end - alert.start > 3 * WEEK, "unjudged", harm, "ended too soon")
        left = self.unmended(harm, self.seen.alerts)
        self.expect(not left, "mended_ends", harm, [alert.name for alert in left])
        if fault.kind == "lower_volume" and self.is_firing(harm):
            old = [a for a in own if a.severity == "page" and a.start >= fault.start]
            for page in [a for a in old if harm.until > a.start + 9 * DAY and not harm.closed][-1:]:
                tickets = [a for a in own if (a.follows, a.severity) == (page.id, "ticket")]
                is_right = page.ended_as == "stepped_down" and tickets
                is_excused = harm.check != "harm_is_open" or page.ended_as == "recovered"
                self.expect(is_right or is_excused, "steps_down", harm, page.name)
        for other in self.others(harm) if self.silence(harm) > 33 * DAY else []:
            if self.back_at + DAY <= self.now < other.fault.end and fault.group:
                stale = [a.name for a in still_open(own) if a.start < other.fault.start]
                self.expect(not stale, "unjudged", harm, f"{stale} is still open")

    def is_mended(self, harm):
        return self.now > harm.fault.end and not any(o.is_accepted for o in self.harms)

    def unmended(self, harm, alerts):
        """The fault's alerts that are open, although it is clearly over."""
        fault = harm.fault
        if not self.is_mended(harm) or harm.until < fault.end + 3 * HOUR:
            return []
        if self.truth.mending(fault, harm.until) < CLEAR:
            return []
        return [
            alert
            for alert in still_open(alerts)
            if is_own(alert, fault)
            and fault.start <= alert.start <= fault.end
            and not alert.evidence["slow"]
            and not any(may_cause(other.fault, alert) for other in self.others(harm))
        ]

    def check_floor(self, harm):
        fault, hour = harm.fault, harm.until // HOUR * HOUR
        if fault.kind != "fall" or fault.group in REFERENCES.values() or harm.is_accepted:
            return
        firing = [a for a in still_open(self.about(harm)) if a.signal == "di_floor"]
        check = "floor_is_open" if harm.check == "harm_is_open" else harm.check
        for start in (hour - DAY, hour - WEEK, hour - 4 * WEEK):
            periods = (start, hour), (max(start, harm.since), hour)
            if self.now < fault.end:
                if min(self.truth.under(0.8, fault, period) for period in periods) >= CLEAR:
                    self.expect(firing, check, harm, "no alert of the floor is open")
                if min(self.truth.under(0.5, fault, period) for period in periods) >= CLEAR:
                    paging = [alert for alert in firing if alert.severity == "page"]
                    self.expect(
                        paging or harm.closed, "page_below", harm, "the floor does not page"
                    )
                    is_told = any(one.severity == "page" for one in self.seen.notifying)
                    self.expect(
                        is_told or not paging or self.acks, "page_below", harm, "it is silent"
                    )
            elif start >= fault.end and self.truth.under(0.8, fault, periods[0]) <= -CLEAR:
                of_di = [alert for alert in firing if alert.evidence["measure"] != "adverse_ratio"]
                old = [alert.name for alert in of_di if alert.start <= start]
                is_alone = all(other.fault.group != fault.group for other in self.others(harm))
                self.expect(not (old and is_alone), "floor_ends", harm, old)

    def check_model(self):
        seen = self.seen
        is_wrong = seen.ahead >= max(200, seen.posted / 4)
        self.wrong_posts = (self.wrong_posts + 1) * is_wrong
        if self.wrong_posts >= 3 and all(alert.group != "clock" for alert in seen.alerts):
            self.fail("wrong_clock_is_open", f"{seen.ahead} of {seen.posted} are dated ahead")
        pages = {
            notification.incident
            for notification, (_, labels) in self.notified.items()
            if notification.severity == "page"
        }
        is_left_alone = self.is_prompt and all(event.what != "act" for event in self.life.events)
        if is_left_alone and not self.harms and len(pages) > 3 + self.life.length / (3 * WEEK):
            self.fail("quiet_when_healthy", f"{len(pages)} pages")

    # At the end of a life

    def comparable(self):
        for harm in self.harms:  # a log cannot show that it has stopped
            if harm.fault.kind == "outage" and harm.fault.end > harm.until:
                return []
        return [harm for harm in self.harms if harm.is_clear]

    def is_comparable(self):
        deeds = ("act", "plan", "edit", "slip", "delete")
        return self.comparable() and all(event.what not in deeds for event in self.life.events)

    def agrees(self, check, alerts):
        """Near a limit the three may differ, so only clear faults are compared."""
        for harm in self.comparable():
            if self.is_firing(harm):
                mine, theirs = (
                    any(is_own(alert, harm.fault) for alert in still_open(found))
                    for found in (self.seen.alerts, alerts)
                )
            else:
                mine, theirs = (
                    bool(self.unmended(harm, one)) for one in (self.seen.alerts, alerts)
                )
            self.expect(mine == theirs, check, harm, f"open in the daemon: {mine}; here: {theirs}")
