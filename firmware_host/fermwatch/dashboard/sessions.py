"""Who is looking. A login is checked by the broker, and everything then travels under it."""

import asyncio
import re
import secrets
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from fermwatch.client.async_feed import AsyncFeed
from fermwatch.client.feed import USER
from fermwatch.config.broker import BrokerSettings
from fermwatch.dashboard.remembering import RememberingFeed, SeenByLogin
from fermwatch_device.brokers.client import Login
from fermwatch_device.durations import DAY, MINUTE
from fermwatch_device.errors import InputError

IDLE = 14 * DAY
MAX_SESSIONS = 500
MAX_ATTEMPTS = 5  # that fail, from one address in a minute
FIRST_PAGE = 2.0  # seconds for which the first page waits for the fleet to load
SAVE_EVERY = 0.5  # seconds, if the fleet has changed
NO_NODE = "-"  # no node has this name
WRONG = "Wrong name or password."


class Attempt(NamedTuple):
    time: float
    address: str


@dataclass
class Session:
    feed: RememberingFeed
    logged_in: bool = True
    ended: bool = False
    seen: float = field(default_factory=time.monotonic)
    submissions: dict[bytes, asyncio.Task[Any]] = field(default_factory=dict)  # the latest forms

    @property
    def valid(self) -> bool:
        idle = self.logged_in and time.monotonic() - self.seen > IDLE
        return not (self.ended or idle or self.feed.state in ("refused", "closed"))


class Sessions:
    """Kept in memory alone. The sessions of one login share a connection."""

    def __init__(self, broker: BrokerSettings, node: str | None, folder: Path) -> None:
        """`folder` is for the nodes that have been seen."""
        # A node's own login is not a person's, and must not stand in for one.
        self._broker = replace(broker, username=None, password_file=None, password_env=None)
        self._node, self._seen = node, SeenByLogin(folder, broker)
        self._local: Session | None = None
        self._sessions: dict[str, Session] = {}
        self._feeds: dict[Login, RememberingFeed] = {}
        self._attempts: list[Attempt] = []

    async def admit_local(self, user: str, login: Login | None) -> None:
        """Lets visitors in without a login, for as long as the broker accepts this one or none."""
        if not re.fullmatch(USER, user):
            raise InputError(f"{user!r} is unfit for a topic", "--user")
        self._local = Session(self._feed(user, login), logged_in=False)
        if await self._local.feed.settled(FIRST_PAGE) == "refused" and login:
            raise InputError("the broker refused the login", self._broker.url)

    def find(self, token: str | None) -> Session | None:
        known = (self._sessions.get(token or ""), self._local)
        return next((session for session in known if session and session.valid), None)

    async def log_in(self, user: str, password: str, address: str) -> str:
        """The new session's token. Only a wrong name or password counts as an attempt."""
        attempt = self._count_attempt(address)
        if not re.fullmatch(USER, user) or not password:
            raise InputError(WRONG)
        feed = self._feed(user, (user, password))
        if await feed.answered() == "refused":
            raise InputError(WRONG)
        try:
            await self._check_broker(feed)
        except InputError:
            feed.close()
            raise
        finally:
            self._attempts = [other for other in self._attempts if other is not attempt]
        self._tidy()
        shared = self._feeds.setdefault((user, password), feed)
        if shared is not feed:
            feed.close()
        token = secrets.token_urlsafe(32)
        self._sessions[token] = Session(shared)
        await shared.settled(FIRST_PAGE)
        return token

    def log_out(self, token: str | None) -> None:
        if token in self._sessions:
            self._sessions[token].ended = True
        self._tidy()

    async def keep_remembering(self) -> None:
        while True:
            self._remember()
            await asyncio.sleep(SAVE_EVERY)

    def close(self) -> None:
        self._remember()
        for feed in self._all_feeds():
            feed.close()

    def _feed(self, user: str, login: Login | None) -> RememberingFeed:
        return RememberingFeed(self._broker, user, login, self._node, self._seen)

    def _all_feeds(self) -> list[RememberingFeed]:
        return [*self._feeds.values(), self._local.feed] if self._local else [*self._feeds.values()]

    def _remember(self) -> None:
        for feed in self._all_feeds():
            self._seen.note(feed)
        self._seen.save()

    def _count_attempt(self, address: str) -> Attempt:
        now = time.monotonic()
        self._attempts = [attempt for attempt in self._attempts if attempt.time > now - MINUTE]
        if sum(attempt.address == address for attempt in self._attempts) >= MAX_ATTEMPTS:
            raise InputError("Too many attempts. Wait a minute.")
        self._attempts.append(Attempt(now, address))
        return self._attempts[-1]

    async def _check_broker(self, feed: AsyncFeed) -> None:
        """An open broker accepts any password, so a wrong one must be seen to fail."""
        state = feed.state
        if state in ("loading", "live"):
            impostor = AsyncFeed(self._broker, feed.user, (feed.user, secrets.token_hex()), NO_NODE)
            state = await impostor.answered()
            impostor.close()
        if state in ("loading", "live"):
            raise InputError("The broker does not check passwords, so nobody can log in.")
        if state != "refused":
            raise InputError("The broker cannot be reached, so no login can be checked. Try again.")

    def _tidy(self) -> None:
        self._remember()
        for session in sorted(self._sessions.values(), key=lambda s: s.seen)[:-MAX_SESSIONS]:
            session.ended = True
        self._sessions = {token: s for token, s in self._sessions.items() if s.valid}
        used = {session.feed for session in self._sessions.values()}
        for login in [login for login, feed in self._feeds.items() if feed not in used]:
            self._feeds.pop(login).close()
