"""A vessel's past, as its node tells it."""

from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from fermwatch.client.async_feed import AsyncFeed
from fermwatch.client.feed import TIMEOUT
from fermwatch.client.place import Place
from fermwatch.client.requests import NotAllowedError, UnansweredError
from fermwatch.contract.messages import Batch, Event, timestamp
from fermwatch.contract.queries import LogResult, TrendResult
from fermwatch.contract.topics import QUERY
from fermwatch_device.errors import InputError

T = TypeVar("T")
POINTS = 500  # of a trend
MOST_RECORDS = 1000  # that one query gives
RETRY = 2.0  # seconds after a query has failed


async def query(
    feed: AsyncFeed,
    node: str,
    name: str,
    kind: type[T],
    args: dict[str, Any],
    wait: float = TIMEOUT,
) -> T:
    """Raises InputError with a sentence for the operator."""
    view = feed.fleet.nodes.get(node)
    if view is None or not view.online:
        raise InputError(f"The history is on {node}, which cannot be reached.")
    try:
        return msgspec.convert((await feed.ask(node, name, args, QUERY, wait)).result, kind)
    except NotAllowedError:
        raise InputError(f"Your login may not read the history of {node}.") from None
    except UnansweredError:
        raise InputError(f"{node} does not answer.") from None
    except msgspec.ValidationError:
        raise InputError(f"The answer of {node} cannot be read: is it another version?") from None


@dataclass(frozen=True)
class VesselPast:
    feed: AsyncFeed
    node: str
    vessel: str

    @property
    def place(self) -> Place | None:
        return self.feed.fleet.vessel(self.node, self.vessel)

    async def trend(self, quantity: str, start: float, end: float) -> TrendResult:
        span = {"start": timestamp(start), "end": timestamp(end)}
        return await self._query("trend", TrendResult, quantity=quantity, points=POINTS, **span)

    async def lab_results(self, start: float) -> list[Event]:
        args = {"start": timestamp(start), "kind": "lab", "limit": MOST_RECORDS}
        return await self._query("events", list[Event], **args)

    async def log(self, skip: int, limit: int) -> LogResult:
        return await self._query("log", LogResult, skip=skip, limit=limit)

    async def batches(self) -> list[Batch]:
        return await self._query("batches", list[Batch], limit=MOST_RECORDS)

    async def _query(self, name: str, result: type[T], **args: Any) -> T:
        return await query(self.feed, self.node, name, result, {"vessel": self.vessel, **args})
