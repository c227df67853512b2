"""When a subject that nobody has acknowledged is paged again, and when it escalates."""

from fermwatch.contract.messages import Priority
from fermwatch.notify.page import Page, PagingRecord
from fermwatch_device.durations import spoken


class Schedule:
    def __init__(self, record: PagingRecord, repeat: float, escalate_after: float | None) -> None:
        self._record, self._repeat, self._escalate_after = record, repeat, escalate_after
        self._last_paged: dict[str, float] = {}
        self.quiet = False  # whether these are quiet hours

    def held(self, priority: Priority) -> bool:
        """Whether a page must wait for the end of quiet hours."""
        return self.quiet and priority != "high"

    def resume(self, subject: str, now: float) -> None:
        """For a subject that was paged, perhaps before this notifier started."""
        self._last_paged.setdefault(subject, now)
        self._record.first_paged[subject] = min(self._record.first_paged.get(subject, now), now)

    def may_repeat(self, subject: str, now: float) -> bool:
        return subject not in self._last_paged or now - self._last_paged[subject] >= self._repeat

    def escalates(self, subject: str, now: float) -> bool:
        """Whether it has now waited too long, and has not been escalated yet."""
        if self._escalate_after is None or subject in self._record.escalated:
            return False
        return now - self._record.first_paged.get(subject, now) >= self._escalate_after

    def page(self, subject: str, priority: Priority, title: str, body: str, now: float) -> Page:
        """Makes a page, and counts it as sent."""
        waited = now - self._record.first_paged.setdefault(subject, now)
        self._last_paged[subject] = now
        if self.escalates(subject, now):
            self._record.escalated.add(subject)
        if escalated := subject in self._record.escalated:
            body = f"Nobody has acknowledged this in {spoken(waited)}.\n{body}"
        return Page(subject, priority, title, body, escalated=escalated)

    def forget(self, subject: str) -> None:
        self._last_paged.pop(subject, None)
        self._record.first_paged.pop(subject, None)
        self._record.escalated.discard(subject)
