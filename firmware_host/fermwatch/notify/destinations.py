"""Where pages go, through Apprise."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from apprise import Apprise, NotifyBase, NotifyFormat, NotifyType

from fermwatch.client.fleet import URGENCY
from fermwatch.contract.alarms import PRIORITIES
from fermwatch.contract.messages import Priority
from fermwatch.notify.page import Page
from fermwatch.notify.routing import Listing
from fermwatch.notify.settings import NotifySettings, Recipients
from fermwatch_device.errors import InputError

MAX_BODY = 1000  # characters; more does not fit a phone's screen, or some services' byte limits


@dataclass(frozen=True)
class Destination:
    key: str  # stands for the URL in the state file
    label: str  # stands for it in the log
    listings: list[Listing]
    service: NotifyBase

    @property
    def least(self) -> Priority:
        return min((listing.least for listing in self.listings), key=PRIORITIES.index)

    def fitting(self, waiting: Sequence[Page]) -> list[Page]:
        """The most urgent pages that fit one message, so that a flood does not ring for each."""
        room = min(self.service.body_maxlen, MAX_BODY)
        chosen: list[Page] = []
        for page in sorted(waiting, key=lambda page: (page.good_news, -URGENCY[page.priority])):
            room -= len(page.title) + len(page.body) + 3
            if chosen and room < 0:
                break
            chosen.append(page)
        return chosen

    def send(self, pages: Sequence[Page]) -> bool:
        first, *others = pages
        title = f"{first.title} (and {len(others)} more)" if others else first.title
        body = "\n\n".join([first.body, *(f"{page.title}\n{page.body}" for page in others)])
        kind = NotifyType.FAILURE if first.priority == "high" else NotifyType.WARNING
        return bool(
            Apprise(self.service).notify(
                body[: self.service.body_maxlen] or title,
                title,
                notify_type=NotifyType.SUCCESS if first.good_news else kind,
                body_format=NotifyFormat.TEXT,
            )
        )


def open_destinations(settings: NotifySettings, path: Path) -> list[Destination]:
    for name in ("apprise", "urllib3"):  # their messages quote URLs, tokens and topics
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    destinations: dict[str, Destination] = {}
    for place, url, listing in _listed(settings):
        service = Apprise.instantiate(url)
        if service is None:
            raise InputError("Apprise does not accept this URL", path, place)
        key = hashlib.sha256(url.encode()).hexdigest()[:8]
        label = f"{place} ({service.service_name})"
        destinations.setdefault(key, Destination(key, label, [], service)).listings.append(listing)
    return list(destinations.values())


def _listed(settings: NotifySettings) -> Iterator[tuple[str, str, Listing]]:
    """Each URL, after its place in the file."""
    tables: dict[str, tuple[Recipients, Listing]] = {"": (settings, Listing("low"))}
    for number, route in enumerate(settings.route, 1):
        tables[f"route {number}, "] = route, Listing("low", route.vessels)
    if settings.escalation:
        tables["escalation, "] = settings.escalation, Listing("low", escalation=True)
    for name, (table, listing) in tables.items():
        for priority in PRIORITIES:
            for number, url in enumerate(getattr(table, priority), 1):
                yield f"{name}{priority}, number {number}", url, listing._replace(least=priority)
