"""Who asks for which page, and the choices that their browser has made."""

from contextlib import suppress
from typing import NamedTuple

from starlette.requests import HTTPConnection

from fermwatch.client.async_feed import AsyncFeed
from fermwatch.dashboard.sessions import Session
from fermwatch.report.times import Zone, find_zone
from fermwatch.scale import Scale
from fermwatch_device.errors import InputError

SCALE_COOKIE = "fermwatch-scale"


class Visit(NamedTuple):
    """The guard has let its request or websocket through."""

    request: HTTPConnection

    @property
    def session(self) -> Session:
        session: Session = self.request.state.session
        return session

    @property
    def feed(self) -> AsyncFeed:
        return self.session.feed

    @property
    def scale(self) -> Scale:
        return Scale(fahrenheit=self.request.cookies.get(SCALE_COOKIE) == "F")

    @property
    def zone(self) -> Zone:
        """The browser's, or this machine's if it does not know that one."""
        with suppress(InputError):
            return find_zone(self.request.query_params.get("zone"))
        return None
