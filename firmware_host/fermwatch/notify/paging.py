"""Decides what is worth a page. It does no I/O.

`now` is seconds since 1970, on a clock that never jumps while the notifier runs.
"""

from datetime import datetime

from fermwatch.client.fleet import URGENCY
from fermwatch.contract.messages import Alarm, AlarmState, Priority
from fermwatch.notify.outages import BROKER, Outages
from fermwatch.notify.page import Page, PagingRecord
from fermwatch.notify.schedule import Schedule


class Pager:
    def __init__(
        self,
        record: PagingRecord,
        repeat: float,
        grace: float,
        outage: Priority,
        now: float,
        escalate_after: float | None = None,
    ) -> None:
        """An outage is paged once it has lasted for `grace`, with the priority `outage`."""
        self._record = record
        self._standing: dict[str, Alarm] = {}
        self._missed: dict[str, Alarm] = {}  # that came and went with no page, and wait for one
        self.schedule = Schedule(record, repeat, escalate_after)
        self.outages = Outages(record, self.schedule, grace, outage, now)

    def alarm(self, subject: str, alarm: Alarm | None, now: float) -> list[Page]:
        """Takes an alarm's current state, or None once it has left the node's config."""
        self._standing.pop(subject, None)
        self._missed.pop(subject, None)
        if alarm and alarm.state is AlarmState.UNACK:
            self._standing[subject] = alarm
            return self._page(subject, alarm, now)
        if alarm and alarm.state is AlarmState.RTNUN:
            self._take_cleared(subject, alarm)
            return self._missed_pages()
        self._record.alarms.pop(subject, None)
        self._record.over.pop(subject, None)
        self.schedule.forget(subject)
        return []

    def unacknowledged(self, subject: str) -> bool:
        """Whether this alarm was paged, and nobody has dealt with it since."""
        return subject in self._record.alarms or subject in self._record.over

    def due(self, now: float) -> list[Page]:
        again = [page for item in self._standing.items() for page in self._page(*item, now)]
        return again + self._missed_pages() + self.outages.due(now)

    def _take_cleared(self, subject: str, alarm: Alarm) -> None:
        """It needs no page if it was seen standing, and has been paged at this priority."""
        record = self._record
        seen_standing = subject in record.alarms and subject not in record.over
        if seen_standing and URGENCY[record.alarms[subject][1]] >= URGENCY[alarm.priority]:
            record.over[subject] = alarm.ts
        elif record.over.get(subject) != alarm.ts:
            self._missed[subject] = alarm

    def _missed_pages(self) -> list[Page]:
        """One for each, which never repeats or escalates. Nobody is woken in quiet hours for it."""
        if self.schedule.quiet:
            return []
        missed, self._missed, pages = self._missed, {}, []
        for subject, alarm in missed.items():
            self._record.over[subject] = alarm.ts
            body = f"It came and went before you could be paged.\n{alarm.message}\n"
            title = _title(subject, alarm, "over")
            pages.append(Page(subject, alarm.priority, title, f"{body}Ended {_when(alarm)}"))
        return pages

    def _page(self, subject: str, alarm: Alarm, now: float) -> list[Page]:
        if self.schedule.held(alarm.priority):
            return []
        self._record.over.pop(subject, None)
        if not self._wanted(subject, alarm, now):
            return []
        again = subject in self._record.alarms and self._record.alarms[subject][0] == alarm.ts
        self._record.alarms[subject] = alarm.ts, alarm.priority
        lines = [alarm.message, alarm.action, f"Since {_when(alarm)}"]
        if self._record.outages & _outages_that_hide(subject):
            lines.append("This is the last that was heard: the node cannot be reached.")
        title = _title(subject, alarm, "again" if again else None)
        body = "\n".join(filter(None, lines))
        return [self.schedule.page(subject, alarm.priority, title, body, now)]

    def _wanted(self, subject: str, alarm: Alarm, now: float) -> bool:
        if subject not in self._record.alarms:
            return True
        ts, priority = self._record.alarms[subject]
        if ts == alarm.ts:
            self.schedule.resume(subject, now)
            # Nobody can acknowledge the alarm of a node that is out of reach, only the outage.
            if self._record.acknowledged & _outages_that_hide(subject):
                return False
        if URGENCY[alarm.priority] > URGENCY[priority] or self.schedule.escalates(subject, now):
            return True
        # One that clears and returns unacknowledged waits too, or chatter would flood the phone.
        return (ts != alarm.ts or alarm.priority == "high") and self.schedule.may_repeat(
            subject, now
        )


def _outages_that_hide(subject: str) -> set[str]:
    return {subject.partition("/")[0], BROKER}


def _title(subject: str, alarm: Alarm, mark: str | None) -> str:
    marks = filter(None, ("simulated" if alarm.simulated else None, alarm.priority, mark))
    return f"[{', '.join(marks)}] {subject.replace('/alarm/', ': ').replace('/', ' ')}"


def _when(alarm: Alarm) -> str:
    try:
        when = f"{datetime.fromisoformat(alarm.ts).astimezone():%a %d %b %H:%M %Z}"
    except (ValueError, OverflowError):
        when = alarm.ts
    return when + (f", batch {alarm.batch}" if alarm.batch else "")
