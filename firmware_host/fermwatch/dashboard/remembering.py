"""Gives each login's feed the nodes that the dashboard has seen, as far as the login may know."""

import hashlib
from functools import partial
from pathlib import Path

from fermwatch.client.async_feed import AsyncFeed
from fermwatch.client.known import KnownNode, KnownNodes
from fermwatch.config.broker import BrokerSettings
from fermwatch.contract.topics import QUERY
from fermwatch_device.brokers.client import Login


class SeenByLogin:
    """What each login has seen on one broker, in a file of its own."""

    def __init__(self, folder: Path, broker: BrokerSettings) -> None:
        self._folder, self._prefix = folder, _digest(f"{broker.host}:{broker.port}")
        try:
            paths = list(folder.glob(f"{self._prefix}-*.json"))
        except OSError:  # the first attempt to write will say why
            paths = []
        self.logins = {path: KnownNodes(path) for path in paths}

    def of(self, login: Login | None) -> KnownNodes:
        path = self._folder / f"{self._prefix}-{_digest(login[0] if login else '')}.json"
        return self.logins.get(path) or self.logins.setdefault(path, KnownNodes(path))

    def note(self, feed: "RememberingFeed") -> None:
        if feed.state == "live":
            for known in self.logins.values():
                known.forget({*feed.fleet.retired, *feed.erased})
        feed.known.note(feed)

    def save(self) -> None:
        for known in self.logins.values():
            known.save()


class RememberingFeed(AsyncFeed):
    """A login that may query a node may read its whole history, and so what others saw of it."""

    def __init__(
        self,
        broker: BrokerSettings,
        user: str,
        login: Login | None,
        node: str | None,
        seen_by_login: SeenByLogin,
    ) -> None:
        self.known, self._seen = seen_by_login.of(login), seen_by_login
        self._undecided: set[str] = set()
        super().__init__(broker, user, login, node)

    def connected(self) -> None:
        super().connected()
        seen = {name for known in self._seen.logins.values() for name in known.nodes}
        self._undecided = seen & {self.only} if self.only else seen
        for name in list(self._undecided):
            if self.connection.tells_refusals:
                self.requests.probe(name, QUERY, partial(self._recall, name))
            else:
                self._recall(name, None)
        if self.only:
            self.follow(self.only)

    def _recall(self, name: str, may_query: bool | None) -> None:
        self._undecided.discard(name)
        own, records = self.known.nodes.get(name), list[KnownNode]()
        if may_query:
            everyone = self._seen.logins.values()
            records = [known.nodes[name] for known in everyone if name in known.nodes]
        elif own and own.queryable and may_query is False:  # the right has been taken away
            self.known.forget({name})
        elif own:
            records = [own]
        for record in records:
            record.recall(self, name)

    def _has_loaded(self, now: float) -> bool:
        return not self._undecided and super()._has_loaded(now)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
