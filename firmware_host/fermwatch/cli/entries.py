"""`fermwatch entries`, `mend` and `withdraw`: notes and lab results after they were entered."""

from datetime import datetime
from typing import Annotated

import msgspec
import typer

from fermwatch.cli.arguments import WHEN, VesselArgument, amount_argument, time_argument
from fermwatch.cli.remote import remote
from fermwatch.client.link import Link
from fermwatch.contract.messages import Event
from fermwatch.spelling import printable

MAX_EVENTS = 1000  # in one answer of a node
EntryId = Annotated[str, typer.Argument(metavar="ID", help="As `fermwatch entries` shows it.")]


@remote
def entries(
    link: Link,
    vessel: VesselArgument,
    since: Annotated[str, typer.Option(help=WHEN)] = "14d",
) -> None:
    """List the notes and lab results that stand, with their ids."""
    args = {"vessel": vessel, "start": time_argument(since, "--since"), "limit": MAX_EVENTS}
    events = msgspec.convert(link.ask("events", args, "query").result, list[Event])
    for event in (event for event in events if event.id):
        when = f"{datetime.fromisoformat(event.ts).astimezone():%Y-%m-%d %H:%M}"
        who = f"{event.user}, mended by {event.mended_by}" if event.mended_by else event.user
        print(printable(f"{event.id}  {when}  {event.message}  ({who})"))
    if len(events) == MAX_EVENTS:
        print(f"Only the last {MAX_EVENTS} events were searched. `fermwatch report` has them all")
    elif not any(event.id for event in events):
        print(f"{vessel} has no note or lab result from that time")


@remote
def mend(
    link: Link,
    vessel: VesselArgument,
    entry: EntryId,
    value: Annotated[str | None, typer.Option(help="Of a lab result.")] = None,
    quantity: Annotated[str | None, typer.Option(help="Of a lab result.")] = None,
    text: Annotated[str | None, typer.Option(help="Of a note.")] = None,
    at: Annotated[str | None, typer.Option(help=WHEN)] = None,
) -> None:
    """Correct a note or a lab result. Who did so, and what it was before, stay on record."""
    args = {
        "vessel": vessel,
        "entry": entry,
        **amount_argument(value, "--value"),
        "quantity": quantity and quantity.lower(),
        "text": text,
        "at": time_argument(at, "--at"),
    }
    print(link.ask("mend", args).message)


@remote
def withdraw(link: Link, vessel: VesselArgument, entry: EntryId) -> None:
    """Strike out a note or a lab result, so that nothing uses it any more."""
    print(link.ask("withdraw", {"vessel": vessel, "entry": entry}).message)
