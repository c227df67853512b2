"""Stands before every request: it keeps other web pages out, and strangers at the login."""

from dataclasses import dataclass
from ipaddress import ip_address

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection, Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from fermwatch.dashboard.assets import ICON, STYLE
from fermwatch.dashboard.login import COOKIE, log_in, log_out, to_login
from fermwatch.dashboard.sessions import Sessions
from fermwatch_device.brokers.logins import is_loopback

HEADERS = {
    # Reports and charts carry their own styles.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "frame-ancestors 'none'; form-action 'self'; base-uri 'none'",
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
}


@dataclass(frozen=True)
class Reach:
    """From where the dashboard may be used. Beyond this machine, everyone must log in."""

    public: bool
    names: frozenset[str] = frozenset()
    cleartext: bool = False


@dataclass(frozen=True)
class Guard:
    app: ASGIApp
    reach: Reach
    sessions: Sessions

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.append(name, value)  # beside a stricter policy, both hold
            await send(message)

        answer = await self._route(scope, receive)
        await answer(scope, receive, send_with_headers)

    async def _route(self, scope: Scope, receive: Receive) -> ASGIApp:
        visit = HTTPConnection(scope)
        refusal = _refusal(visit, self.reach)
        session = self.sessions.find(visit.cookies.get(COOKIE))
        scope.setdefault("state", {})["session"] = session
        if scope["type"] == "websocket":
            return self.app if session and not refusal else WebSocketClose()
        if refusal:
            return PlainTextResponse(refusal, 403)
        if scope["path"] == "/login":
            return await log_in(Request(scope, receive), self.sessions)
        if scope["path"] == "/logout" and scope["method"] == "POST":
            return log_out(visit, self.sessions)
        if session or scope["path"] in (STYLE, ICON):
            return self.app
        return to_login(visit) if scope["method"] == "GET" else Response(None, 401)


def _refusal(visit: HTTPConnection, reach: Reach) -> str | None:
    headers = visit.headers
    host = headers.get("host", "").lower()
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    secure = visit.scope["scheme"] in ("https", "wss")
    # Another site can point a name of its own at this address, but cannot pose as an address.
    if not (is_loopback(name) or name in reach.names or (reach.public and _is_address(name))):
        return "The dashboard does not answer to this name. Start it with --name to add one."
    if not reach.public and ("x-forwarded-for" in headers or "forwarded" in headers):
        return "Behind a proxy, start the dashboard with --name, so that it asks for a login."
    if not (secure or is_loopback(name) or reach.cleartext):
        return "Use https://, so that passwords do not travel in the clear."
    reads = visit.scope.get("method") in ("GET", "HEAD")
    origin, own = headers.get("origin"), f"{'https' if secure else 'http'}://{host}"
    linked = reads and headers.get("sec-fetch-dest") == "document"
    foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") and not linked
    if foreign or (origin != own and (origin or not reads)):
        return "Other web pages may not use the dashboard."
    return None


def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True
