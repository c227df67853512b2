"""Pages about outages: times when no alarm could arrive. Each is treated like an alarm."""

from typing import NamedTuple

from fermwatch.contract.freshness import SILENCE
from fermwatch.contract.messages import Priority
from fermwatch.notify.page import Page, PagingRecord
from fermwatch.notify.schedule import Schedule
from fermwatch_device.durations import MINUTE, spoken

BROKER = "/broker"  # a subject that is no node's name
BLOCKED = "/blocked"  # after a node's name: it is online, but its alarms may not get through
FIRST_CONTACT = 20.0  # seconds to connect and load at the start, however short the grace
BLOCKED_AFTER = 10.0  # seconds, longer than a node takes to repeat its alarms
UNBLOCKED_AFTER = MINUTE  # a node counts no refusals for a moment each time that it tries again


class Fault(NamedTuple):
    since: float
    cause: str


class Outages:
    """An outage's subject is a node's name, that name and BLOCKED, or BROKER."""

    def __init__(
        self, record: PagingRecord, schedule: Schedule, grace: float, priority: Priority, now: float
    ) -> None:
        self._record, self._schedule = record, schedule
        self._grace, self._priority = grace, priority
        self._faults = {BROKER: Fault(now + max(FIRST_CONTACT - grace, 0), "")}
        self._heard: dict[str, float] = {}
        self._well_from: dict[str, float] = {}  # by subject: when it counts as over
        self._dealt_with: set[str] = set()

    def connected(self, now: float) -> None:
        """The broker's retained messages follow, and say afresh how things stand."""
        self._faults, self._well_from = {}, {BROKER: now}
        self._heard = dict.fromkeys(self._record.nodes, now)

    def disconnected(self, cause: str, now: float) -> None:
        since = min(self._faults[BROKER].since, now) if BROKER in self._faults else now
        self._faults = {BROKER: Fault(since, cause)}
        self._heard, self._well_from = {}, {}

    def status(self, node: str, online: bool, now: float) -> None:
        self._record.nodes.add(node)
        self._heard[node] = now
        if online:
            self._faults.pop(node, None)
        else:
            self._fail(node, "It has stopped, or lost its power or network.", now)

    def alive(self, node: str, now: float) -> None:
        """The node has spoken just now. A retained `online` alone may have outlived it."""
        self.status(node, True, now)
        self._well_from[node] = now

    def blocked(self, node: str, cause: str | None, now: float) -> None:
        """Why a live node's alarms may not get through, or None if they do."""
        if cause:
            self._fail(node + BLOCKED, cause, now)
        else:
            self._faults.pop(node + BLOCKED, None)
            self._well_from.setdefault(node + BLOCKED, now + UNBLOCKED_AFTER)

    def acknowledge(self, node: str | None) -> None:
        """Stops the repeats of a node's outages, or with None of all."""
        outages = self._record.outages
        named = outages & {node, node + BLOCKED} if node else outages
        self._dealt_with |= named - self._record.acknowledged
        self._record.acknowledged |= named

    def dealt_with(self) -> set[str]:
        """The subjects that were acknowledged or retired since the last call."""
        subjects, self._dealt_with = self._dealt_with, set()
        return subjects

    def forget(self, node: str) -> None:
        self._record.nodes.discard(node)
        self._heard.pop(node, None)
        for subject in (node, node + BLOCKED):
            self._faults.pop(subject, None)
            self._dealt_with.add(subject)
            self._end(subject)

    def due(self, now: float) -> list[Page]:
        if self._schedule.held(self._priority):
            return []
        pages = (self._page(*outage, now) for outage in sorted(self._present(now).items()))
        return [page for page in pages if page] + self._recoveries(now)

    def _fail(self, subject: str, cause: str, now: float) -> None:
        self._faults.setdefault(subject, Fault(now, cause))
        self._well_from.pop(subject, None)

    def _present(self, now: float) -> dict[str, str]:
        """The cause of each outage that has lasted long enough for a page."""
        causes = {
            subject: cause
            for subject, (since, cause) in self._faults.items()
            if now - since >= (BLOCKED_AFTER if subject.endswith(BLOCKED) else self._grace)
        }
        for node, heard in self._heard.items():
            if now - heard >= SILENCE:
                self._well_from.pop(node, None)
                causes.setdefault(node, f"Nothing has come from it for {spoken(SILENCE)}.")
        return causes

    def _page(self, subject: str, cause: str, now: float) -> Page | None:
        schedule, marks = self._schedule, str(self._priority)
        if subject in self._record.outages:
            schedule.resume(subject, now)
            repeats = self._priority == "high" and schedule.may_repeat(subject, now)
            wanted = repeats or schedule.escalates(subject, now)
            if not wanted or subject in self._record.acknowledged:
                return None
            marks += ", again"
        self._record.outages.add(subject)
        node = subject.removesuffix(BLOCKED)
        risk = "No new alarm can reach you until it is back."
        how = f"fermwatch ack - offline --node {node}"
        if subject == BROKER:
            what, how = "The broker cannot be reached", "systemctl kill -s USR1 fermwatch-notify"
        elif subject == node:
            what = f"{node} is offline"
        else:
            what, risk = f"Alarms of {node} may not reach you", "Check the broker's access rules."
        body = f"{cause}\n{risk}\nTo acknowledge: {how}".strip()
        return schedule.page(subject, self._priority, f"[{marks}] {what}", body, now)

    def _recoveries(self, now: float) -> list[Page]:
        pages = []
        for subject in sorted(self._record.outages & self._well_from.keys()):
            if now < self._well_from[subject]:
                continue
            title = f"{'The broker' if subject == BROKER else subject} is back"
            body = "It was out of reach, and its alarms reach you again."
            if subject.endswith(BLOCKED):
                title = f"Alarms of {subject.removesuffix(BLOCKED)} reach you again"
                body = "The broker now passes all of its messages."
            escalated = subject in self._record.escalated
            pages.append(Page(subject, self._priority, title, body, True, escalated))
            self._end(subject)
        return pages

    def _end(self, subject: str) -> None:
        self._record.outages.discard(subject)
        self._record.acknowledged.discard(subject)
        self._schedule.forget(subject)
