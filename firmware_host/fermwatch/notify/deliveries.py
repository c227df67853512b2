"""Holds each page until each of its destinations has taken it."""

import logging
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from fermwatch.notify.destinations import Destination
from fermwatch.notify.page import Page
from fermwatch.notify.routing import recipients
from fermwatch_device.durations import MINUTE, spoken

FIRST_RETRY, LONGEST_RETRY = 2.0, 2 * MINUTE
Waiting = dict[str, dict[str, Page]]  # by destination and subject

log = logging.getLogger(__name__)


class Deliveries:
    """Each destination sends on a thread of its own, so that one which hangs holds up no other."""

    def __init__(self, destinations: Sequence[Destination], left_over: Waiting) -> None:
        self._destinations = destinations
        self.waiting = {each.key: left_over.get(each.key, {}) for each in destinations}
        # A URL that was mended or replaced has a new key, and must still get what failed to go.
        new = [each for each in destinations if each.key not in left_over]
        for key in left_over.keys() - self.waiting.keys():
            for page in left_over[key].values():
                self._offer(page, new)
        self._pool = ThreadPoolExecutor(len(destinations))
        self._sending: dict[str, tuple[list[Page], Future[bool]]] = {}
        self._retry: dict[str, tuple[float, float]] = {}  # when, and after how long a pause
        self._taken: set[str] = set()  # subjects whose latest page some destination has taken

    @property
    def failing(self) -> bool:
        """Whether a page has failed to go, and has reached nobody by another way."""
        failing = {key for key in self._retry if self.waiting[key]}
        stuck = {subject for key in failing for subject in self.waiting[key]}
        return bool(stuck - self._taken)

    def add(self, page: Page) -> None:
        log.info("Paging: %s", page.title)
        self._taken.discard(page.subject)
        for pages in self.waiting.values():  # "it is back" is untrue now, whoever gets this page
            if page.subject in pages and pages[page.subject].good_news:
                del pages[page.subject]
        self._offer(page, self._destinations)

    def withdraw(self, subject: str) -> None:
        for pages in self.waiting.values():
            pages.pop(subject, None)

    def step(self, now: float) -> None:
        self._collect(now)
        for destination in self._destinations:
            waiting = list(self.waiting[destination.key].values())
            resting = now < self._retry.get(destination.key, (now, 0))[0]
            if waiting and not resting and destination.key not in self._sending:
                pages = destination.fitting(waiting)
                self._sending[destination.key] = pages, self._pool.submit(destination.send, pages)

    def close(self, now: float) -> None:
        self._pool.shutdown()
        self._collect(now)

    def _offer(self, page: Page, destinations: Sequence[Destination]) -> None:
        for key in recipients(page, {each.key: each.listings for each in destinations}):
            self.waiting[key][page.subject] = page

    def _collect(self, now: float) -> None:
        for destination in self._destinations:
            if destination.key not in self._sending or not self._sending[destination.key][1].done():
                continue
            pages, sent = self._sending.pop(destination.key)
            waiting = self.waiting[destination.key]
            pause = self._retry.pop(destination.key, (now, FIRST_RETRY / 2))[1]
            if sent.exception() or not sent.result():
                pause = min(2 * pause, LONGEST_RETRY)
                self._retry[destination.key] = now + pause, pause
                log.warning("Not sent to %s: trying again in %s", destination.label, spoken(pause))
                continue
            log.info("Sent to %s", destination.label)
            for page in pages:
                if waiting.get(page.subject) is page:
                    del waiting[page.subject]
                    self._taken.add(page.subject)
