"""The login page: a plain form, which password managers know."""

import re
from html import escape
from urllib.parse import parse_qsl, urlencode

from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from fermwatch.dashboard.assets import HEAD
from fermwatch.dashboard.sessions import Sessions
from fermwatch_device.durations import DAY
from fermwatch_device.errors import InputError

COOKIE = "fermwatch"
MAX_BYTES = 4096
OWN_PAGE = r"/(?![/\\])[!-~]*"  # a browser takes "//host" and "/\host" for another site
PAGE = """<!doctype html><html lang="en">{head}
<form class="card form login" method="post">
<h1>Fermwatch</h1><p class="quiet">Log in with your own broker login.</p>
<label>Name
<input name="user" value="{user}" autocomplete="username" autocapitalize="none" required></label>
<label>Password
<input name="password" type="password" autocomplete="current-password" required {focus}></label>
<p class="problem" role="alert">{problem}</p><button class="main">Log in</button>
</form></html>"""


def to_login(visit: HTTPConnection) -> Response:
    """Afterwards the visitor gets the page that they asked for."""
    page = visit.scope.get("raw_path", b"/").decode("latin-1")
    if arguments := visit.scope.get("query_string"):
        page += f"?{arguments.decode('latin-1')}"
    return RedirectResponse("/login" if page == "/" else f"/login?{urlencode({'next': page})}", 303)


async def log_in(request: Request, sessions: Sessions) -> Response:
    if request.method != "POST":
        return _page("", "", 200)
    length = request.headers.get("content-length")
    if length is None or int(length) > MAX_BYTES or "transfer-encoding" in request.headers:
        return Response(None, 413)
    form = dict(parse_qsl((await request.body()).decode(errors="replace")))
    user, address = form.get("user", "").strip(), request.client.host if request.client else ""
    try:
        token = await sessions.log_in(user, form.get("password", ""), address)
    except InputError as error:
        return _page(user, str(error), 401)
    page = request.query_params.get("next", "/")
    response = RedirectResponse(page if re.fullmatch(OWN_PAGE, page) else "/", 303)
    secure = request.scope["scheme"] == "https"
    response.set_cookie(COOKIE, token, int(365 * DAY), secure=secure, httponly=True, samesite="lax")
    return response


def log_out(visit: HTTPConnection, sessions: Sessions) -> Response:
    sessions.log_out(visit.cookies.get(COOKIE))
    response = RedirectResponse("/login", 303)
    response.delete_cookie(COOKIE)
    return response


def _page(user: str, problem: str, status: int) -> Response:
    focus = "autofocus" if user else ""
    return HTMLResponse(
        PAGE.format(head=HEAD, user=escape(user), problem=escape(problem), focus=focus), status
    )
