"""Reports and CSV files, which nodes make from their history."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import wraps
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response, StreamingResponse

from fermwatch.client.fleet import Fleet
from fermwatch.client.place import Place
from fermwatch.contract.messages import Batch, epoch_seconds, timestamp
from fermwatch.contract.queries import CsvResult, PeriodResult
from fermwatch.dashboard.past import MOST_RECORDS, query
from fermwatch.dashboard.tree import Tree, el
from fermwatch.dashboard.visit import Visit
from fermwatch.report.cellar import cellar_report
from fermwatch_device.durations import DAY, HOUR
from fermwatch_device.errors import InputError

SPANS = {"8 hours": 8 * HOUR, "12 hours": 12 * HOUR, "Day": DAY, "Week": 7 * DAY, "Month": 30 * DAY}
WAIT = 60.0  # seconds for a node to read its history
# A batch report is made by a node, and is shown here with no right to run or fetch anything.
INERT = {
    "Content-Security-Policy": "sandbox allow-modals; default-src 'none'; style-src 'unsafe-inline'"
}
Endpoint = Callable[[Request], Awaitable[Response]]


def download_links(fleet: Fleet) -> dict[str, Tree]:
    def row(title: str, note: str, path: str, **args: str) -> Tree:
        links = (_link(text, path, **args, last=text) for text in SPANS)
        return el(".card.download", el("h2", title), el("p.quiet", note), el(".buttons", *links))

    note = "Alarms, time to acknowledge, verdicts, and who changed what, over the last:"
    rows = {"cellar": row("The whole cellar", note, "/report/cellar")}
    for name in sorted(fleet.nodes):
        note = "Every reading, alarm and event, with times in UTC, over the last:"
        rows[f"/{name}"] = row(f"History of {name}, as CSV", note, "/history.csv", node=name)
    rows["batches"] = el("p.quiet", "Each batch's report and CSV file are on its vessel's page.")
    return rows


def batch_links(place: Place, batch: Batch) -> list[Tree]:
    args = {
        "node": place.node.name,
        "vessel": place.name or "",
        "batch": batch.id or batch.batch or "",
    }
    return [_link("Report", "/report/batch", **args), _link("CSV", "/history.csv", **args)]


def _link(text: str, path: str, **args: str) -> Tree:
    return el("a.button", text, href=f"{path}?{urlencode(args)}", zoned=True, target="_blank")


def _explaining(endpoint: Endpoint) -> Endpoint:
    """Waits until the fleet is loaded, and answers an InputError with its cause."""

    @wraps(endpoint)
    async def answer(request: Request) -> Response:
        await Visit(request).feed.settled()
        try:
            return await endpoint(request)
        except InputError as error:
            return PlainTextResponse(error.cause, 409)

    return answer


@_explaining
async def batch_report(request: Request) -> Response:
    given = request.query_params
    args: dict[str, object] = {
        name: given.get(name) or None for name in ("vessel", "batch", "zone")
    }
    if Visit(request).scale.fahrenheit:  # only then: a node of an older version refuses the key
        args["fahrenheit"] = True
    text = await query(Visit(request).feed, given.get("node", ""), "report", str, args, WAIT)
    return HTMLResponse(text, headers=INERT)


@_explaining
async def whole_cellar(request: Request) -> Response:
    feed, (start, end) = Visit(request).feed, _chosen_span(request)
    if feed.state != "live":
        raise InputError("The broker cannot be reached.")

    async def ask(node: str) -> PeriodResult | str:
        try:
            span = {"start": timestamp(start), "end": timestamp(end)}
            return await query(feed, node, "period", PeriodResult, span, WAIT)
        except InputError as error:
            return error.cause

    names, visit = sorted(feed.fleet.nodes), Visit(request)
    nodes = dict(zip(names, await asyncio.gather(*map(ask, names)), strict=True))
    text = await asyncio.to_thread(cellar_report, nodes, start, end, visit.zone, visit.scale)
    return HTMLResponse(text)


@_explaining
async def history_csv(request: Request) -> Response:
    """A failure after the first piece breaks the download off, so it cannot pass for whole."""
    feed, given = Visit(request).feed, request.query_params
    node, vessel = given.get("node", ""), given.get("vessel")
    if "batch" in given:
        batches = await query(
            feed, node, "batches", list[Batch], {"vessel": vessel, "limit": MOST_RECORDS}
        )
        batch = next((b for b in batches[::-1] if given["batch"] in (b.id, b.batch)), None)
        if batch is None or batch.started is None:
            raise InputError(f"{vessel} has no such batch.")
        start, name = epoch_seconds(batch.started), f"{vessel}-{batch.batch}"
        end = epoch_seconds(batch.ended) if batch.ended else time.time()
    else:
        (start, end), name = _chosen_span(request), f"{node}-{timestamp(time.time())[:10]}"

    async def piece(first: str) -> CsvResult:
        args = {"vessel": vessel, "start": first, "end": timestamp(end)}
        return await query(feed, node, "csv", CsvResult, args, WAIT)

    async def pieces(found: CsvResult) -> AsyncIterator[str]:
        yield f"\ufeff{found.header}{found.rows}"  # by that mark, Excel knows UTF-8
        while found.next:
            found = await piece(found.next)
            yield found.rows

    safe = re.sub(r"[^\w.-]+", "_", name, flags=re.ASCII)
    headers = {"Content-Disposition": f'attachment; filename="{safe}.csv"'}
    return StreamingResponse(pieces(await piece(timestamp(start))), 200, headers, "text/csv")


def _chosen_span(request: Request) -> tuple[float, float]:
    if (seconds := SPANS.get(request.query_params.get("last", ""))) is None:
        raise InputError(f"Choose one of these spans: {', '.join(SPANS)}.")
    now = time.time()
    return now - seconds, now
